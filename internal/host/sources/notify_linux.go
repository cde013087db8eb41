package sources

import (
	"encoding/binary"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A notifier is an inotify instance. fsnotify would not do: it reports a rename
// and a creation alike, and cannot be asked for all that has happened so far.
type notifier struct {
	fd   int
	file *os.File
	// ready is signalled when there is something to read.
	ready chan struct{}
}

const (
	edits  = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM
	others = unix.IN_MOVED_TO | unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

func newNotifier() (*notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	n := &notifier{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), ready: make(chan struct{}, 1)}
	conn, err := n.file.SyscallConn()
	if err != nil {
		n.close()
		return nil, err
	}
	go func() {
		// The function runs whenever an event arrives, until the file is closed.
		_ = conn.Read(func(uintptr) bool {
			select {
			case n.ready <- struct{}{}:
			default:
			}
			return false
		})
	}()
	return n, nil
}

func (n *notifier) close() { _ = n.file.Close() }

// add returns the number of the watch on whatever path now leads to.
func (n *notifier) add(path string) (int, error) {
	id, err := unix.InotifyAddWatch(n.fd, path, edits|others|unix.IN_EXCL_UNLINK)
	if err != nil {
		return 0, &fs.PathError{Op: "watch", Path: path, Err: err}
	}
	return id, nil
}

func (n *notifier) remove(id int) {
	_, _ = unix.InotifyRmWatch(n.fd, uint32(id)) // it goes by itself with its file
}

// read returns the events so far, without waiting.
func (n *notifier) read() []event {
	var events []event
	var buffer [4096]byte
	for {
		size, err := unix.Read(n.fd, buffer[:])
		if err != nil {
			return events
		}
		for rest := buffer[:size]; len(rest) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			events = append(events, event{watch: int(id), name: unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]), op: opOf(mask)})
			rest = rest[end:]
		}
	}
}

func opOf(mask uint32) op {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return overflowed
	case mask&unix.IN_MOVED_TO != 0:
		return renamedIn
	case mask&unix.IN_MODIFY != 0:
		return written
	case mask&edits != 0:
		return addedOrRemoved
	}
	return touched
}
