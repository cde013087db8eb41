package prober

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/probe"
)

// A Host is the machine that probes look at.
type Host struct {
	// Root is where its files are. Empty means that they are muster's own.
	Root string
	// Past is what the probe that is running has noted of it, if it keeps notes.
	Past probe.Past
}

var errNotMounted = errors.New("is not mounted")

func lacksAccess(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errNotMounted)
}

// withAdvice says how to get the access that err lacks, if that is its cause.
func withAdvice(err error) error {
	if lacksAccess(err) {
		return fmt.Errorf("%w; muster needs host access (manifests/host-access in a pod, host-access.conf under systemd)", err)
	}
	return err
}

// separate reports whether the host's tree is not the one that muster runs in.
func (h Host) separate() bool { return h.Root != "" && filepath.Clean(h.Root) != "/" }

// locate returns where muster finds the host's path, which need not exist. It
// fails if muster cannot see that part of the host.
func (h Host) locate(path string) (string, error) {
	if !h.separate() {
		return path, nil
	}
	root, err := filepath.Abs(h.Root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return "", fmt.Errorf("the host's root %w: %v", errNotMounted, err) //nolint:errorlint // it must not pass for the path's absence
	}
	resolved, err := hostfs.Resolve(root, path)
	// The image links /host/proc to its own /proc, which from the host's side is a loop.
	if err != nil && !errors.Is(err, syscall.ELOOP) {
		return "", err
	}
	if err != nil || !shows(root, resolved) {
		return "", fmt.Errorf("the host's %s %w under %s", path, errNotMounted, h.Root)
	}
	return filepath.Join(root, resolved), nil
}

// shows reports whether what is at path under root, or missing there, is the
// host's doing. Without host access, a pod's root is put together from a few
// mounts. The directories between those are the container's own, and a file is
// missing from them whatever the host has.
func shows(root, path string) bool {
	if device(root) != device(filepath.Dir(root)) {
		return true // the whole root is mounted
	}
	nearest := filepath.Join(root, path)
	for nearest != root {
		if _, err := os.Lstat(nearest); err == nil {
			break
		}
		nearest = filepath.Dir(nearest)
	}
	var mounts []mountEntry
	_ = eachMount("/proc/self/mountinfo", func(m mountEntry) { // where there is no table, there is no pod
		if contains(root, m.point) {
			mounts = append(mounts, m)
		}
	})
	if len(mounts) > 0 {
		return slices.ContainsFunc(mounts, func(m mountEntry) bool { return m.showsHost(root, nearest) })
	}
	// The root is a plain directory. It speaks for the top-level directories that it has.
	return nearest != root || filepath.Dir(path) == "/"
}

func (m mountEntry) showsHost(root, path string) bool {
	// The DaemonSet keeps its copies of a few files in these.
	copies := m.fsType == "tmpfs" && (m.point == filepath.Join(root, "etc") || m.point == filepath.Join(root, "boot"))
	return !copies && contains(m.point, path)
}

func device(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Lstat(path, &stat)
	return uint64(stat.Dev) //nolint:unconvert // its type depends on the platform
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// contains reports whether path is dir or is under it.
func contains(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// hostPath is where the host's programs are looked for. The last two are NixOS's and Flatcar's.
const hostPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin:/opt/bin"

// findProgram returns the path, as the host spells it, of one of its programs.
func (h Host) findProgram(name string) (string, error) {
	if strings.Contains(name, "/") {
		_, err := h.locate(name)
		return name, err
	}
	for _, dir := range filepath.SplitList(hostPath) {
		path, err := h.locate(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return filepath.Join(dir, name), nil
		}
	}
	if _, err := h.locate("/usr/bin"); err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	return "", fmt.Errorf("the host has no program %q", name)
}
