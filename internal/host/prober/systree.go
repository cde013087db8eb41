package prober

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/model/facts"
)

// A sysTree is the host's /sys, held open for one run. A run reads hundreds of
// tiny files, so it uses bare system calls, which cost half of what os.File does.
type sysTree struct {
	fd     int
	buffer []byte
}

func (h Host) openSys() (*sysTree, error) {
	dir := filepath.Join(h.Root, "/sys") // every pod has it, so this spares reading the mount table
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	s := &sysTree{fd: fd, buffer: make([]byte, 4096)} // the most that an attribute holds
	if names, _ := s.list("."); len(names) == 0 {     // or all hardware would seem to be gone
		s.close()
		return nil, fmt.Errorf("%s is empty: sysfs %w", dir, errNotMounted)
	}
	return s, nil
}

func (s *sysTree) close() { _ = unix.Close(s.fd) }

func sysError(name string, err error) error {
	return &fs.PathError{Op: "read", Path: "/sys/" + name, Err: err}
}

// absent reports whether err means that there is no such file, or no longer.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENODEV)
}

// head returns a file's first bytes, which are good until the next call.
func (s *sysTree) head(name string, size int) ([]byte, error) {
	for {
		n := 0
		fd, err := unix.Openat(s.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			n, err = unix.Read(fd, s.buffer[:size])
			_ = unix.Close(fd)
		}
		if err == nil {
			return s.buffer[:n], nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, sysError(name, err)
		}
	}
}

func (s *sysTree) read(name string) (string, error) {
	data, err := s.head(name, len(s.buffer))
	return strings.TrimSpace(string(data)), err
}

// try is read, for a file that may be missing or that refuses when it has no value.
func (s *sysTree) try(name string) string {
	text, _ := s.read(name)
	return text
}

// number is try, for a decimal number. It returns 0 for anything else.
func (s *sysTree) number(name string) int {
	n, err := strconv.ParseInt(s.try(name), 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// link returns a link's target, or "".
func (s *sysTree) link(name string) string {
	n, err := unix.Readlinkat(s.fd, name, s.buffer)
	if err != nil {
		return ""
	}
	return string(s.buffer[:n])
}

func (s *sysTree) has(name string) bool {
	var stat unix.Stat_t
	return !absent(unix.Fstatat(s.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW))
}

// list returns a directory's names in order. A missing directory has none.
func (s *sysTree) list(dir string) ([]string, error) {
	fd, err := unix.Openat(s.fd, dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, sysError(dir, err)
	}
	defer unix.Close(fd) //nolint:errcheck // it was only read
	var names []string
	for {
		n, err := unix.ReadDirent(fd, s.buffer)
		if err != nil && !absent(err) {
			return nil, sysError(dir, err)
		}
		if n <= 0 {
			slices.Sort(names)
			return names, nil
		}
		_, _, names = unix.ParseDirent(s.buffer[:n], -1, names)
	}
}

// maxGlobbed bounds a glob. The links in /sys form loops, so a few stars can match millions.
const maxGlobbed = 10_000

// glob returns the paths that may match a pattern. Those need not exist past
// the last wildcard: reading them tells that at no extra cost.
func (s *sysTree) glob(pattern string) ([]string, error) {
	paths := []string{""} // each ends in a slash until the last part
	parts := strings.Split(pattern, "/")
	for i, part := range parts {
		slash := "/"
		if i == len(parts)-1 {
			slash = ""
		}
		longer := make([]string, 0, len(paths))
		for _, dir := range paths {
			if !facts.IsGlob(part) {
				longer = append(longer, dir+part+slash)
				continue
			}
			names, err := s.list(cmp.Or(dir, "."))
			if err != nil {
				return nil, err
			}
			for _, name := range names {
				if ok, _ := path.Match(part, name); ok { // the config has checked the pattern
					longer = append(longer, dir+name+slash)
				}
			}
			if len(longer) > maxGlobbed {
				return nil, fmt.Errorf("/sys/%s matches more than the limit of %d paths", pattern, maxGlobbed)
			}
		}
		paths = longer
	}
	return paths, nil
}

// asleep reports whether a device is suspended, so that reading from it could wake it.
func (s *sysTree) asleep(device string) bool {
	return strings.HasPrefix(s.try(device+"/power/runtime_status"), "suspend")
}

func (s *sysTree) isVirtualFunction(device string) bool { return s.has(device + "/physfn") }

// representor matches the port name of an interface that stands for a virtual
// function in a card's switch. Its link follows whichever pod has that function.
var representor = regexp.MustCompile(`^(c\d+)?pf\d`)

// portIsActive reports whether an InfiniBand port carries traffic.
func (s *sysTree) portIsActive(port string) bool {
	return strings.Contains(s.try(port+"/state"), "ACTIVE")
}

// procFile returns the start of a file in /proc that reads the same in a
// container, or "".
func (h Host) procFile(name string) string {
	file, err := os.Open(filepath.Join(h.Root, "/proc", name))
	if err != nil {
		return ""
	}
	defer file.Close()
	text := make([]byte, 4096)
	n, _ := file.Read(text)
	return string(text[:n])
}

// settleTime is how long after a boot links and fabrics may still be coming up.
const settleTime = 5 * time.Minute

func (h Host) bootedWithin(d time.Duration) bool {
	seconds, _, _ := strings.Cut(h.procFile("uptime"), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	return err == nil && uptime < d
}

// valueOf returns the rest of the first line whose first word is field, with or without a colon.
func valueOf(text, field string) (string, bool) {
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), strings.TrimSuffix(field, ":"))
		if ok && (rest == "" || strings.ContainsAny(rest[:1], " \t:=")) {
			return strings.TrimLeft(rest, " \t:="), true
		}
	}
	return "", false
}
