package prober

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

// rotationTime is how long a log may be missing before it counts as gone.
const rotationTime = 5 * time.Second

// A tail follows the lines at one of the host's paths. It keeps its place from
// one call of follow to the next.
type tail struct {
	host Host
	path string
	// skipBacklog starts at the end of the file, if it is there at the first try.
	skipBacklog bool

	// place is in the file that identity describes. lastBytes come just before it.
	identity  fs.FileInfo
	place     int64
	lastBytes []byte
	lines     splitter
}

// follow reads until it fails or ctx ends.
func (t *tail) follow(ctx context.Context, sink lineSink) error {
	file, info, err := t.open()
	if errors.Is(err, fs.ErrNotExist) {
		t.skipBacklog = false // all that is in it when it comes is new
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		defer file.Close()
		return t.followDevice(ctx, file, sink)
	}
	if t.skipBacklog {
		t.skipBacklog, t.identity, t.place = false, info, info.Size()
		t.lastBytes = bytesBefore(file, t.place)
	}
	for {
		err := t.followFile(ctx, file, info, sink)
		_ = file.Close()
		if err != nil {
			return err
		}
		if file, info, err = t.open(); err != nil {
			return err
		}
	}
}

func (t *tail) open() (*os.File, fs.FileInfo, error) {
	path, err := t.host.locate(t.path)
	if err != nil {
		return nil, nil, err
	}
	mode := os.O_RDONLY
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
		mode = os.O_RDWR // or it would end each time its last writer closes it
	}
	file, err := os.OpenFile(path, mode|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// followDevice reads the kernel log's device, or a pipe.
func (t *tail) followDevice(ctx context.Context, file *os.File, sink lineSink) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	// No kernel's backlog takes this long, but a storm may never let up.
	backlogEnds := time.Now().Add(5 * time.Second)
	buffer := make([]byte, readSize)
	for ctx.Err() == nil {
		var n int
		var readErr error
		err := raw.Read(func(fd uintptr) (done bool) {
			n, readErr = syscall.Read(int(fd), buffer)
			drained := errors.Is(readErr, syscall.EAGAIN)
			if drained || !sink.out.live && time.Now().After(backlogEnds) {
				sink.out.caughtUp()
			}
			return !drained
		})
		switch {
		case err != nil:
			return err
		case errors.Is(readErr, syscall.EPIPE), errors.Is(readErr, syscall.EINTR):
			// After EPIPE records have been overwritten. The next one's number says how many.
		case readErr != nil:
			return &fs.PathError{Op: "read", Path: file.Name(), Err: readErr}
		case n == 0:
			return fmt.Errorf("%s is not a log: it has ended", file.Name())
		default:
			t.lines.write(buffer[:n], sink)
		}
	}
	return ctx.Err()
}

// followFile reads a regular file, and returns nil when another has taken its place.
func (t *tail) followFile(ctx context.Context, file *os.File, info fs.FileInfo, sink lineSink) error {
	changes, err := t.watch(file.Name())
	if err != nil {
		return fmt.Errorf("watch %s: %w", t.path, err)
	}
	defer changes.Close()
	if !os.SameFile(t.identity, info) {
		t.identity = info
		t.rewind(sink)
	}
	buffer := make([]byte, readSize)
	var gone <-chan time.Time
	for overdue := false; ; {
		// Look before reading, so that the old file is read to its very end.
		replaced, missing := t.replaced(file)
		if err := t.drain(ctx, file, buffer, info.Size(), sink); err != nil {
			return err
		}
		switch {
		case replaced:
			return nil
		case missing == nil:
			gone = nil
		case overdue:
			return missing
		case gone == nil:
			gone = time.After(rotationTime)
		}
		overdue = changes.await(ctx, gone)
	}
}

// replaced reports whether it is time to move on to a new file at the path. A
// program writes to its rotated log until it is told to reopen it, so that is
// when the new file has something in it, or the old one is deleted.
func (t *tail) replaced(file *os.File) (bool, error) {
	path, err := t.host.locate(t.path)
	if err != nil {
		return false, err
	}
	current, err := os.Stat(path)
	if err != nil || os.SameFile(current, t.identity) {
		return false, err
	}
	old, err := file.Stat()
	return err != nil || current.Size() > 0 || old.Sys().(*syscall.Stat_t).Nlink == 0, nil
}

// drain reads to the end of the file, whose backlog ends at the given offset.
func (t *tail) drain(ctx context.Context, file *os.File, buffer []byte, backlog int64, sink lineSink) error {
	for ctx.Err() == nil {
		// The size would not show a truncation once the file has grown back.
		if !bytes.Equal(t.lastBytes, bytesBefore(file, t.place)) {
			t.rewind(sink)
		}
		n, err := file.ReadAt(buffer, t.place)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		t.place += int64(n)
		t.lastBytes = append(t.lastBytes, buffer[max(n-fingerprint, 0):n]...)
		t.lastBytes = t.lastBytes[max(len(t.lastBytes)-fingerprint, 0):]
		t.lines.write(buffer[:n], sink)
		if err != nil || t.place >= backlog {
			sink.out.caughtUp()
		}
		if err != nil {
			return nil
		}
	}
	return ctx.Err()
}

func (t *tail) rewind(sink lineSink) {
	t.lines.flush(sink)
	t.place, t.lastBytes = 0, nil
}

// fingerprint is how many bytes are compared to tell that a file was rewritten.
const fingerprint = 256

func bytesBefore(file *os.File, offset int64) []byte {
	data := make([]byte, min(offset, fingerprint))
	n, _ := file.ReadAt(data, offset-int64(len(data))) // the read that follows reports any error
	return data[:n]
}

// fileChanges wakes a tail when its file may have changed.
type fileChanges struct {
	*fsnotify.Watcher
	name string
}

// watch watches the directory of the open file and, since the path may be a
// link that is pointed elsewhere, that of the path.
func (t *tail) watch(opened string) (fileChanges, error) {
	target, err := filepath.EvalSymlinks(opened)
	if err != nil {
		return fileChanges{}, err
	}
	linkDir, err := t.host.locate(filepath.Dir(t.path))
	if err != nil {
		linkDir = filepath.Dir(target) // only the file itself is mounted
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fileChanges{}, err
	}
	// The file too, since a directory hears nothing of a file that is mounted into it.
	if err := errors.Join(watcher.Add(target), watcher.Add(filepath.Dir(target)), watcher.Add(linkDir)); err != nil {
		_ = watcher.Close()
		return fileChanges{}, err
	}
	name := filepath.Base(target)
	return fileChanges{watcher, strings.TrimSuffix(name, filepath.Ext(name))}, nil
}

// await returns at the next change, or with true at the deadline.
func (c fileChanges) await(ctx context.Context, deadline <-chan time.Time) bool {
	for {
		select {
		case event := <-c.Events:
			// Other logs share the directory. A rotated one keeps the start of its name.
			if event.Op != fsnotify.Write || strings.HasPrefix(filepath.Base(event.Name), c.name) {
				return false
			}
		case <-c.Errors: // events were dropped, and one may have been ours
			return false
		case <-ctx.Done():
			return false
		case <-deadline:
			return true
		}
	}
}
