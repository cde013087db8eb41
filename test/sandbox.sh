#!/bin/bash
# sandbox.sh COMMAND... runs a command as root in namespaces of its own, where a
# kubelet, containerd or systemd can run without touching this machine. When it
# ends, the kernel ends every process and drops every mount that it made.
set -euo pipefail

# Prints "<directory> <our path> <mount options>" for each cgroup hierarchy.
hierarchies() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		case $controllers in
		'') echo "$unified $path -t cgroup2" ;;
		name=*) echo "/sys/fs/cgroup/${controllers#name=} $path -t cgroup -o none,$controllers" ;;
		*) echo "/sys/fs/cgroup/$controllers $path -t cgroup -o $controllers" ;;
		esac
	done </proc/self/cgroup
}

# outside puts the sandbox in a child of each cgroup that we are in.
outside() {
	[ "$(id -u)" = 0 ] || { echo "sandbox.sh needs root" >&2 && exit 1; }
	scratch=$(mktemp -d)
	groups=()
	trap 'clean_up' EXIT
	while read -r dir path _; do
		# In cgroup v2 a group that has processes cannot hand controllers down.
		[ "$dir" != /sys/fs/cgroup ] || path=
		group=$dir${path%/}/muster-sandbox-$$
		mkdir "$group"
		groups+=("$group")
		[[ $dir != */cpuset ]] || for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
	done < <(hierarchies)
	(
		for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
		MUSTER_SANDBOX=$scratch exec unshare --cgroup --ipc --mount --net --pid --uts --kill-child --mount-proc "$0" "$@"
	) &
	sandbox=$!
	wait "$sandbox"
}

clean_up() {
	[ -z "$(jobs -rp)" ] || kill -KILL "$sandbox"
	for group in "${groups[@]}"; do
		# A group can be removed only once its last process has gone.
		for _ in {1..100}; do
			find "$group" -depth -type d -delete 2>/dev/null && break
			sleep 0.1
		done
	done
	rm -rf --one-file-system "$scratch"
}

# shadow PATH TEXT hides a file behind one of ours.
shadow() {
	printf '%b\n' "$2" >"$MUSTER_SANDBOX/${1##*/}"
	mount --bind "$MUSTER_SANDBOX/${1##*/}" "$1"
}

inside() {
	mounts=$(hierarchies)
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r dir _ options; do
		mkdir -p "$dir"
		# shellcheck disable=SC2086 # several words
		mount $options cgroup "$dir"
	done <<<"$mounts"
	if [ "$unified" = /sys/fs/cgroup ]; then
		mkdir "$unified/init"
		echo $$ >"$unified/init/cgroup.procs"
		sed 's/\</+/g' "$unified/cgroup.controllers" >"$unified/cgroup.subtree_control"
	fi

	# The kubelet, containerd and buildah have these paths built in.
	for dir in /var/lib /var/log /var/tmp; do
		mkdir -p "$MUSTER_SANDBOX$dir"
		mount --bind "$MUSTER_SANDBOX$dir" "$dir"
	done
	mount -t tmpfs tmpfs /run
	# A private /etc, which a container may have no machine ID in.
	cp -a /etc "$MUSTER_SANDBOX/etc"
	mount --bind "$MUSTER_SANDBOX/etc" /etc
	rm -f /etc/machine-id /etc/resolv.conf
	echo 0123456789abcdef0123456789abcdef >/etc/machine-id
	: >/etc/resolv.conf
	# The kubelet sets these for the whole machine, unless they already read so.
	shadow /proc/sys/kernel/keys/root_maxbytes 25000000
	shadow /proc/sys/kernel/keys/root_maxkeys 1000000
	shadow /proc/sys/kernel/panic 10
	shadow /proc/sys/kernel/panic_on_oops 1
	shadow /proc/sys/vm/overcommit_memory 1
	shadow /proc/sys/vm/panic_on_oom 0
	ip link set lo up
	# Not exec: as PID 1 the shell reaps the containers' orphans.
	"$@"
}

unified=/sys/fs/cgroup/unified
[ "$(stat -f -c %T /sys/fs/cgroup)" != cgroup2fs ] || unified=/sys/fs/cgroup
if [ -n "${MUSTER_SANDBOX:-}" ]; then inside "$@"; else outside "$@"; fi
