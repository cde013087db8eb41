#!/bin/sh
# dist.sh VERSION packs each bin/OS/ARCH/muster into dist/.
set -eu
version=$1
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p dist

# A Debian version starts with a digit. Untagged builds sort before any release.
case $version in
v[0-9]*) deb_version=${version#v} ;;
*) deb_version=0~$version ;;
esac

for binary in bin/*/*/muster; do
	platform=$(dirname "${binary#bin/}")
	os=${platform%/*} arch=${platform#*/}
	name=muster_${version}_${os}_$arch
	mkdir "$work/$name"
	cp -R "$binary" README.md docs examples manifests "$work/$name"
	tar -czf "dist/$name.tar.gz" --owner=0 --group=0 -C "$work" "$name"

	[ "$os" = linux ] || continue
	root=$work/deb-$arch
	hack/install.sh "$binary" "$root" /usr
	install -d -m 755 "$root/DEBIAN"
	install -m 755 hack/debian/postinst hack/debian/prerm "$root/DEBIAN"
	echo /etc/muster/config.yaml >"$root/DEBIAN/conffiles"
	printf 'Version: %s\nArchitecture: %s\n' "$deb_version" "$arch" | cat hack/debian/control - >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/muster_${version}_$arch.deb" >/dev/null
done

cd dist
sha256sum muster_* | tee SHA256SUMS
