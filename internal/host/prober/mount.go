package prober

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/model/sorting"
)

type mountProber probe.Mount

func (p mountProber) Run(_ context.Context, host Host) probe.Outcome {
	// muster's own mounts will not do: its pod and its unit both make the host's read-only.
	table, err := host.locate("/proc/1/mountinfo")
	if err != nil {
		return unknown(withAdvice(err))
	}
	answer := askFileSystem(host, p.Path) // first, since asking triggers an automount
	path, err := hostfs.Resolve(host.Root, p.Path)
	if err != nil {
		path = p.Path // the table may still list it
	}
	holder, err := mountHolding(table, path)
	if lacksAccess(answer) || holder.point == path && errors.Is(answer, fs.ErrNotExist) {
		answer = nil // muster cannot see it, so the table decides
	}
	switch {
	case err != nil:
		return unknown(withAdvice(fmt.Errorf("read the host's mounts: %w", err)))
	case holder.point == "" || holder.fsType == "autofs":
		return judge(false, "nothing is mounted at %s", p.Path)
	case holder.point != path && !p.AnyDirectory:
		return judge(false, "nothing is mounted at %s, which is on %s", p.Path, holder.point)
	case holder.lostDisk(host):
		return judge(false, "%s (%s) has lost its disk, device %s", holder.point, holder.fsType, holder.device)
	case answer != nil:
		return judge(false, "%s (%s) does not answer: %v", p.Path, holder.fsType, answer)
	case holder.readOnly():
		return judge(!p.Writable, "%s (%s) is mounted read-only", holder.point, holder.fsType)
	case p.Writable && holder.stoppedByError(host):
		return judge(false, "%s (%s) went read-only after an error in this boot, and needs fsck", holder.point, holder.fsType)
	}
	return judge(true, "%s (%s) is mounted read-write", holder.point, holder.fsType)
}

// askFileSystem returns the error, if any, with which the file system at path
// shows that it is stale or dead. Such a one is still in the mount table.
func askFileSystem(host Host, path string) error {
	path, err := host.locate(path)
	if err != nil {
		return err
	}
	if err := syscall.Statfs(path, new(syscall.Statfs_t)); err != nil {
		return err
	}
	// An XFS or ext4 that has shut down still answers statfs, from memory, but
	// refuses to look for an attribute. Anyone may ask for one of this class.
	if _, err := unix.Getxattr(path, "security.muster", nil); errors.Is(err, syscall.EIO) {
		return err
	}
	return nil
}

// mountHolding returns the mount that path is on. The table also lists mounts
// that a later one has covered, so this goes down the tree as the kernel does:
// of a mount's children, the first along the path hides the others.
func mountHolding(table, path string) (holder mountEntry, err error) {
	var along []mountEntry
	listed := map[string]bool{}
	err = eachMount(table, func(m mountEntry) {
		if contains(m.point, path) {
			along, listed[m.id] = append(along, m), true
		}
	})
	sorting.Sort(along, func(a, b mountEntry) int { return cmp.Compare(len(a.point), len(b.point)) })
	next := slices.IndexFunc(along, func(m mountEntry) bool { return !listed[m.parent] || m.parent == m.id })
	for next >= 0 {
		holder = along[next]
		along = slices.Delete(along, next, next+1)
		next = slices.IndexFunc(along, func(m mountEntry) bool { return m.parent == holder.id })
	}
	return holder, err
}

// A mountEntry is a line of a mountinfo file. Its options are the mount's and the file system's.
type mountEntry struct{ id, parent, device, point, fsType, options string }

// lostDisk reports whether the block device under the mount has gone, or is
// offline. A file system notices that only when it next writes, if then.
func (m mountEntry) lostDisk(host Host) bool {
	devices, err := host.locate("/sys/dev/block")
	if err != nil || strings.HasPrefix(m.device, "0:") || !exists(devices) { // major 0 has no one device
		return false
	}
	disk := filepath.Join(devices, m.device)
	if _, err := os.Lstat(disk); err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	// A partition's directory is inside its disk's.
	return slices.ContainsFunc([]string{"/device/state", "/../device/state"}, func(file string) bool {
		state, _ := os.ReadFile(disk + file) // most kinds of disk have none
		return string(state) == "offline\n" || string(state) == "dead\n"
	})
}

func (m mountEntry) readOnly() bool {
	// After an error, a recent ext4 refuses writes and still says "rw".
	return slices.ContainsFunc(strings.Split(m.options, ","), func(option string) bool {
		return option == "ro" || option == "emergency_ro" || option == "shutdown"
	})
}

// stoppedByError finds an ext4 that refuses writes and has no option to say so,
// as in Linux 6.12 to 6.14 and the updates of older series. All that shows is
// that it is set to stop at an error, and when it last had one.
func (m mountEntry) stoppedByError(host Host) bool {
	if m.fsType != "ext4" {
		return false
	}
	read := func(path string) string {
		path, _ = host.locate(path)
		text, _ := os.ReadFile(path) // what cannot be read shows no error
		return strings.TrimSpace(string(text))
	}
	disk, _ := hostfs.Resolve(host.Root, "/sys/dev/block/"+m.device)
	name := filepath.Base(disk)
	lastError, _ := strconv.ParseInt(read("/sys/fs/ext4/"+name+"/last_error_time"), 10, 64)
	booted := time.Now().Add(-SinceBoot())
	// The mount table leaves this option out where it is the disk's default.
	return lastError >= booted.Unix() && strings.Contains(read("/proc/fs/ext4/"+name+"/options"), "errors=remount-ro")
}

func eachMount(table string, visit func(mountEntry)) error {
	file, err := os.Open(table)
	if err != nil {
		return err
	}
	defer file.Close()
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 1<<20) // an overlay lists all its layers
	for lines.Scan() {
		before, after, _ := strings.Cut(lines.Text(), " - ")
		mount, system := strings.Split(before, " "), strings.Split(after, " ")
		if len(mount) >= 6 && len(system) >= 3 {
			visit(mountEntry{
				id: mount[0], parent: mount[1], device: mount[2],
				point: unescape.Replace(mount[4]), fsType: system[0], options: mount[5] + "," + system[2],
			})
		}
	}
	return lines.Err()
}
