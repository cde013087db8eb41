package follow

import (
	"context"
	"encoding/binary"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// An inotify is the kernel's. fsnotify would not do: it reports a rename and a
// creation alike, and cannot be asked for all that has happened so far. Once it
// is closed, its methods do nothing.
type inotify struct{ conn syscall.RawConn }

const (
	edits  = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM
	others = unix.IN_MOVED_TO | unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

func newInotify(ctx context.Context) (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	file := os.NewFile(uintptr(fd), "inotify")
	context.AfterFunc(ctx, func() { _ = file.Close() })
	conn, err := file.SyscallConn()
	return &inotify{conn}, err
}

// whenReady calls take whenever an event arrives.
func (n *inotify) whenReady(take func()) {
	_ = n.conn.Read(func(uintptr) bool {
		take()
		return false
	})
}

// add returns the number of the watch on whatever path now leads to.
func (n *inotify) add(path string) (id int, err error) {
	_ = n.conn.Control(func(fd uintptr) { id, err = unix.InotifyAddWatch(int(fd), path, edits|others|unix.IN_EXCL_UNLINK) })
	if err != nil {
		return 0, &fs.PathError{Op: "watch", Path: path, Err: err}
	}
	return id, nil
}

func (n *inotify) remove(id int) {
	_ = n.conn.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(id)) }) // it goes by itself with its file
}

// read visits the events so far, without waiting.
func (n *inotify) read(visit func(dirEntry, op)) {
	_ = n.conn.Control(func(fd uintptr) {
		var buffer [4096]byte
		for {
			size, err := unix.Read(int(fd), buffer[:])
			if err != nil {
				return
			}
			for rest := buffer[:size]; len(rest) > 0; {
				id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
				end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
				visit(dirEntry{int(id), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])}, opOf(mask))
				rest = rest[end:]
			}
		}
	})
}

func opOf(mask uint32) op {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return overflowed
	case mask&unix.IN_IGNORED != 0:
		return watchEnded
	case mask&unix.IN_MOVED_TO != 0:
		return renamedIn
	case mask&unix.IN_MODIFY != 0:
		return written
	case mask&edits != 0:
		return addedOrRemoved
	}
	return touched
}
