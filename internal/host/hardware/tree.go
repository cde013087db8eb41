package hardware

import (
	"cmp"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func (h *Host) path(parts ...string) string { return filepath.Join(h.root, filepath.Join(parts...)) }

// open is os.Open without its attempt to poll the file, which doubles the cost
// of reading one of the thousands in sysfs.
func (h *Host) open(parts ...string) (*os.File, error) {
	path := h.path(parts...)
	for {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func (h *Host) text(parts ...string) (string, error) {
	file, err := h.open(parts...)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return strings.TrimSpace(validText(string(data))), err
}

// validText replaces bytes that are not UTF-8, which JSON cannot carry.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// optional is text, for a file that a machine may well not have.
func (h *Host) optional(parts ...string) (string, error) {
	text, err := h.text(parts...)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// try is text, for a file that the kernel refuses to read when it has no value.
func (h *Host) try(parts ...string) string {
	text, _ := h.text(parts...)
	return text
}

// mounted fails without a directory that every sysfs has. Only under such a
// directory does a missing file mean "no".
func (h *Host) mounted(dir string) error {
	_, err := os.Stat(h.path(dir))
	return err
}

// exists reports whether path exists under dir, which must itself be there.
func (h *Host) exists(dir, path string) (bool, error) {
	_, err := os.Stat(h.path(dir, path))
	if errors.Is(err, fs.ErrNotExist) {
		return false, h.mounted(dir)
	}
	return err == nil, err
}

// list returns the names in a directory of sysfs. A kernel without the
// subsystem has no such directory, and that is an answer. An unmounted or
// empty /sys is not.
func (h *Host) list(dir string) ([]string, error) {
	entries, err := os.ReadDir(h.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		subsystem := strings.TrimSuffix(dir, "/devices")
		siblings, _ := os.ReadDir(h.path(filepath.Dir(subsystem)))
		if _, statErr := os.Lstat(h.path(subsystem)); len(siblings) > 0 && errors.Is(statErr, fs.ErrNotExist) {
			return nil, nil
		}
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// numbered returns the names in dir that are prefix and a number, such as "node0".
// A missing directory has none.
func (h *Host) numbered(dir, prefix string) ([]string, error) {
	entries, err := os.ReadDir(h.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if isNumbered(entry.Name(), prefix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func isNumbered(name, prefix string) bool {
	number, ok := strings.CutPrefix(name, prefix)
	return ok && number != "" && strings.Trim(number, digits) == ""
}

// listingStamp hashes a directory's raw entries. They include inode numbers, so
// the stamp changes even when one device takes another's place.
func (h *Host) listingStamp(dir string) string {
	file, err := h.open(dir)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := fnv.New64a()
	for buffer := make([]byte, 8<<10); ; clear(buffer) { // the kernel does not write the padding
		n, err := syscall.ReadDirent(int(file.Fd()), buffer)
		if err != nil {
			return ""
		}
		if n == 0 {
			return strconv.FormatUint(hash.Sum64(), 16)
		}
		hash.Write(buffer[:n])
	}
}

// fields calls visit with each "name<separator>value" line of text.
func fields(text, separator string, visit func(name, value string)) {
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, separator); ok {
			visit(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
}

// A device is a directory in sysfs. It remembers the first read that failed.
type device struct {
	host *Host
	dir  string
	name string
	err  error
}

func (d *device) need(file string) string {
	text, err := d.host.text(d.dir, d.name, file)
	d.err = cmp.Or(d.err, err)
	return text
}

func (d *device) may(file string) string {
	text, err := d.host.optional(d.dir, d.name, file)
	if d.err == nil && !errors.Is(err, syscall.ENOTDIR) {
		d.err = err
	}
	return text
}

func (d *device) try(file string) string { return d.host.try(d.dir, d.name, file) }

// devices returns the instances that visit makes of each device in dir, less
// their empty attributes. A device that cannot be read fails the source, since
// it may be the very one that a rule asks about.
func (h *Host) devices(dir string, visit func(*device) []instance) ([]instance, error) {
	names, err := h.list(dir)
	if err != nil {
		return nil, err
	}
	var all []instance
	for _, name := range names {
		d := &device{host: h, dir: dir, name: name}
		// These are links, which lead nowhere if only a part of /sys is mounted.
		info, err := os.Stat(h.path(dir, name))
		var instances []instance
		if err == nil && info.IsDir() { // bonding_masters is a file among the interfaces
			instances = visit(d)
			err = d.err
		}
		if err != nil {
			if _, err := os.Lstat(h.path(dir, name)); errors.Is(err, fs.ErrNotExist) {
				continue // it was just unplugged
			}
			return nil, err
		}
		for _, attributes := range instances {
			maps.DeleteFunc(attributes, func(_, value string) bool { return value == "" })
		}
		all = append(all, instances...)
	}
	return all, nil
}

// An instance is one device's attributes.
type instance = map[string]string

func positive(number string) bool { return strings.Trim(number, "0") != "" }

const digits = "0123456789"
