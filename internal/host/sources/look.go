package sources

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/parse/textfile"
)

// maxDigested is the largest file whose text is compared. A larger one counts
// as changed whenever it is written.
const maxDigested = 1 << 20

// A look is what the file system said of one path at one moment.
type look struct {
	stat    unix.Stat_t
	missing bool
	// names are a directory's entries, without the hidden ones.
	names []string
	// spots are where a change to the path would show.
	spots []spot
	mount mountState

	// stamp differs after anything that calls for another read.
	stamp string
	// content differs after a change that starts the wait to settle again.
	content string
}

func (l look) isDir() bool     { return l.stat.Mode&unix.S_IFMT == unix.S_IFDIR }
func (l look) isRegular() bool { return l.stat.Mode&unix.S_IFMT == unix.S_IFREG }

// lookAt looks at path. It reads the file only if it differs from last.
func lookAt(path string, last look, skipComments bool) look {
	var l look
	resolved, links := resolve(path)
	l.spots = links
	if err := unix.Stat(path, &l.stat); err != nil {
		l.missing, l.mount = true, mountOfFile(path)
		l.stamp = fmt.Sprintln(err, l.mount)
		l.content = l.stamp
		return l
	}
	// The file is watched too: its directory hears nothing of a write that
	// comes through a bind mount or another hard link.
	l.spots = append(l.spots, spot{dir: resolved})
	if l.isDir() {
		l.names = visibleNames(path)
		l.mount = mountOfDir(path, l.names)
		l.stamp = fmt.Sprintf("%d %d %o %q", l.stat.Dev, l.stat.Ino, l.stat.Mode, l.names)
		l.content = fmt.Sprintln("directory", l.mount)
		return l
	}
	l.mount = mountOfFile(path)
	l.stamp = fmt.Sprintln(l.stat.Dev, l.stat.Ino, l.stat.Size, l.stat.Ctim)
	if l.stamp == last.stamp {
		l.content = last.content
	} else if file, err := textfile.Read(path, maxDigested); err == nil {
		l.content = digest(file.Text, skipComments)
	} else {
		l.content = l.stamp
	}
	return l
}

func digest(text []byte, skipComments bool) string {
	hash := fnv.New64a()
	for line := range bytes.Lines(text) {
		if !skipComments || line[0] != '#' {
			hash.Write(line)
		}
	}
	return string(hash.Sum(nil))
}

func visibleNames(dir string) []string {
	entries, _ := os.ReadDir(dir) // the read itself reports an error
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// resolve returns where path leads, and every name that decides it: each
// symlink on the way, and the last name or the first missing one.
func resolve(path string) (resolved string, deciding []spot) {
	const maxLinks = 40
	path, _ = filepath.Abs(path) // a failure leaves nothing to watch
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		name, next := rest[0], filepath.Join(dir, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		isLink, missing := err == nil, errors.Is(err, fs.ErrNotExist)
		if isLink || missing || len(rest) == 0 {
			deciding = append(deciding, spot{dir, name})
		}
		switch {
		case missing:
			return next, deciding
		case isLink:
			links++
			rest = append(strings.Split(target, "/"), rest...)
			if filepath.IsAbs(target) {
				dir = "/"
			}
		default:
			dir = next
		}
	}
	return dir, deciding
}

// A mountState says whether a path is part of a ConfigMap volume. The kubelet
// writes all the files out of sight and switches the link "..data" to them.
// Only then does it add and remove the visible names, which link into "..data".
type mountState int

const (
	notMounted mountState = iota
	mountUpdating
	mountWhole
)

const mountData = "..data"

func mountOfFile(path string) mountState {
	data := filepath.Join(filepath.Dir(path), mountData)
	if _, err := os.Lstat(data); err != nil {
		return notMounted
	}
	info, visibleErr := os.Lstat(path)
	_, dataErr := os.Lstat(filepath.Join(data, filepath.Base(path)))
	switch {
	case visibleErr == nil && info.Mode()&fs.ModeSymlink == 0:
		return notMounted // someone else put it there
	case (visibleErr == nil) != (dataErr == nil):
		return mountUpdating
	}
	return mountWhole
}

func mountOfDir(dir string, visible []string) mountState {
	data := filepath.Join(dir, mountData)
	if _, err := os.Lstat(data); err != nil {
		return notMounted
	}
	for _, name := range slices.Concat(visible, visibleNames(data)) {
		if mountOfFile(filepath.Join(dir, name)) == mountUpdating {
			return mountUpdating
		}
	}
	return mountWhole
}
