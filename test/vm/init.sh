#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It runs each line that comes on the second serial
# port, and answers with the output and then "== STATUS".
/bin/busybox --install -s /bin
export PATH=/bin NO_COLOR=1
mkdir -p /proc /sys /dev /run /data /lib/modules
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup

mv /modules "/lib/modules/$(uname -r)"
depmod
for module in virtio_pci virtio_net virtio_blk; do
	modprobe -q $module # it may be built in
done
hostname "${name:?the kernel passes it on from its command line}"
ip link set lo up
ip link set eth0 up
ip address add 10.96.0.15/24 dev eth0
ip route add default via 10.96.0.2
mount -t ext4 -o errors=remount-ro /dev/vda /data

exec <>/dev/ttyS1 >&0 2>&0
stty raw -echo
echo "== 0"
# The shell's own read loses half a line when a child stops or continues.
while line=$(head -n 1); do
	eval "$line" </dev/null
	printf '\n== %d\n' $?
done
