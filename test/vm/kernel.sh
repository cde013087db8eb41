#!/bin/bash
# Unpacks the distribution's kernel for virtual machines into the directory $1,
# as vmlinuz and the few modules that the guest needs. It installs nothing.
set -euo pipefail

# shellcheck source=/dev/null
case $(. /etc/os-release && echo "$ID") in
ubuntu) flavour=linux-image-virtual ;;
*) flavour=linux-image-cloud-amd64 ;;
esac
dependencies() { apt-cache depends "$1" | sed -n "s/^ *Depends: \($2-[0-9].*\)/\1/p"; }
image=$(dependencies "$flavour" linux-image)
[ -n "$image" ] || { echo "apt knows no $flavour; run apt-get update" >&2 && exit 1; }
# Ubuntu keeps the modules in a package of their own.
mapfile -t packages < <(echo "$image" && dependencies "$image" linux-modules)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(cd "$work" && apt-get download -qq "${packages[@]}")
for package in "$work"/*.deb; do
	dpkg-deb --extract "$package" "$work/root"
done
mkdir -p "$1/modules"
cp "$work"/root/boot/vmlinuz-* "$1/vmlinuz"
find "$work/root" -regextype posix-extended -regex '.*/(virtio(_ring|_pci.*|_net|_blk)?|(net_)?failover|dimlib|md-mod|raid1|bonding|tls)\.ko.*' -exec cp -t "$1/modules" {} +
