package prober

import (
	"bufio"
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

	"github.com/muster/muster/internal/model/probe"
)

type mountProber probe.Mount

func (p mountProber) Run(_ context.Context, host Host) probe.Outcome {
	// muster's own mounts will not do: its pod and its unit both make the host's read-only.
	table, err := host.locate("/proc/1/mountinfo")
	if err != nil {
		return unknown(withAdvice(err))
	}
	// A stale or dead mount is still listed. Asking it also triggers an automount.
	var answer error
	if path, err := host.locate(p.Path); err == nil {
		answer = syscall.Statfs(path, new(syscall.Statfs_t))
	}
	path, _ := followLinks(host.Root, p.Path)
	var holder mountEntry
	err = eachMount(table, func(m mountEntry) {
		if contains(m.point, path) && len(m.point) >= len(holder.point) {
			holder = m
		}
	})
	switch {
	case err != nil:
		return unknown(withAdvice(fmt.Errorf("read the host's mounts: %w", err)))
	case holder.point == "" || holder.fsType == "autofs":
		return judge(false, "nothing is mounted at %s", p.Path)
	case holder.point != path && !p.AnyDirectory:
		return judge(false, "nothing is mounted at %s, which is on %s", p.Path, holder.point)
	case answer != nil && !errors.Is(answer, fs.ErrPermission) && (holder.point != path || !errors.Is(answer, fs.ErrNotExist)):
		return judge(false, "%s (%s) does not answer: %v", p.Path, holder.fsType, answer)
	case holder.readOnly():
		return judge(!p.Writable, "%s (%s) is mounted read-only", holder.point, holder.fsType)
	case p.Writable && holder.stoppedByError(host):
		return judge(false, "%s (%s) went read-only after an error in this boot, and needs fsck", holder.point, holder.fsType)
	}
	return judge(true, "%s (%s) is mounted read-write", holder.point, holder.fsType)
}

// A mountEntry is a line of a mountinfo file. Its options are the mount's and the file system's.
type mountEntry struct{ device, point, fsType, options string }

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
	disk, _ := followLinks(host.Root, "/sys/dev/block/"+m.device)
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
			visit(mountEntry{device: mount[2], point: unescape.Replace(mount[4]), fsType: system[0], options: mount[5] + "," + system[2]})
		}
	}
	return lines.Err()
}
