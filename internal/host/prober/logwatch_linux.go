package prober

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/sleep"
)

// A logWatch wakes a tail before its next poll. Where inotify fails, the poll is enough.
type logWatch struct {
	inotify *os.File
	// events has, for each path of the log, all that has happened to that name in its directory.
	events map[watchedName]uint32
	names  map[string]watchedName
}

type watchedName struct {
	directory int32
	name      string
}

// watchLog watches a file, its name, and that of the link by which it was found.
func watchLog(file, link string) *logWatch {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return &logWatch{}
	}
	w := &logWatch{os.NewFile(uintptr(fd), "inotify"), map[watchedName]uint32{}, map[string]watchedName{}}
	_, _ = unix.InotifyAddWatch(fd, file, unix.IN_MODIFY|unix.IN_ATTRIB)
	for _, path := range []string{file, link} {
		directory, _ := unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVED_TO)
		w.names[path] = watchedName{int32(directory), filepath.Base(path)}
		w.events[w.names[path]] = 0
	}
	return w
}

func (w *logWatch) close() { _ = w.inotify.Close() }

// wait returns when the log may have changed, or after the timeout.
func (w *logWatch) wait(ctx context.Context, timeout time.Duration) {
	if w.inotify.SetReadDeadline(time.Now().Add(timeout)) != nil {
		sleep.For(ctx, timeout)
		return
	}
	defer context.AfterFunc(ctx, w.close)()
	var buffer [4096]byte
	n, _ := w.inotify.Read(buffer[:])
	for data := buffer[:n]; len(data) > 0; {
		directory, mask, length := binary.NativeEndian.Uint32(data), binary.NativeEndian.Uint32(data[4:]), binary.NativeEndian.Uint32(data[12:])
		data = data[unix.SizeofInotifyEvent:]
		name := watchedName{int32(directory), unix.ByteSliceToString(data[:length])}
		if _, ours := w.events[name]; ours {
			w.events[name] |= mask
		}
		data = data[length:]
	}
}

// wasRenamedTo reports whether the file at path was written elsewhere and then
// put in the log's place. An edit does that, while a rotation starts a file in place.
func (w *logWatch) wasRenamedTo(ctx context.Context, path string) bool {
	name, watched := w.names[path]
	const eventDelay = 100 * time.Millisecond // the event may come after the file
	for began := time.Now(); watched && w.events[name] == 0 && time.Since(began) < eventDelay; {
		w.wait(ctx, eventDelay)
	}
	return w.events[name] == unix.IN_MOVED_TO
}
