package prober

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// pollInterval finds what inotify does not report: a write over NFS, or a link or a directory that has moved.
	pollInterval = time.Second
	// rotationTime is how long a log may be missing before it counts as gone.
	rotationTime = 5 * time.Second
	// stuckTime is how long a read may take, as on a dead mount, before the log counts as unreadable.
	stuckTime = 20 * time.Second
	// fingerprint is how many bytes are compared to tell that a file was rewritten.
	fingerprint = 256
)

// A tail follows the lines at one of the host's paths. It keeps its place from
// one call of follow to the next.
type tail struct {
	host Host
	path string
	// skipBacklog starts at the end of the file, if it is there at the first try.
	skipBacklog bool
	// These are optional. afterRead is called before the lines are passed on.
	beforeRead, afterRead func(openLog)

	// offset is in the file that identity describes. lastBytes come just before it.
	identity  fs.FileInfo
	offset    int64
	lastBytes []byte
	lines     splitter
	// edited is when the file was last found to be an edited copy.
	edited time.Time

	// readAt and readSinceBoot are when the latest data came. Asking for each line would be slow.
	readAt        time.Time
	readSinceBoot time.Duration
	// live is set once the backlog has been read.
	live  bool
	out   *dispatcher
	stuck *time.Timer
}

// An openLog is an open file, and what it was when it was opened.
type openLog struct {
	*os.File
	info fs.FileInfo
}

// follow calls visit with each line, until it fails or ctx ends.
func (t *tail) follow(ctx context.Context, out *dispatcher, visit func(line []byte)) error {
	t.out, t.lines.line, t.lines.cut = out, visit, func() { out.lost(1) }
	t.stuck = time.AfterFunc(stuckTime, func() { out.tell(fmt.Errorf("%s has not answered for %v", t.path, stuckTime)) })
	defer t.stuck.Stop()
	for {
		file, err := t.open()
		if errors.Is(err, fs.ErrNotExist) {
			t.skipBacklog = false // all that is in it when it comes is new
		}
		if err != nil {
			return err
		}
		if file.info.Mode().IsRegular() {
			err = t.followFile(ctx, file)
		} else {
			err = t.followDevice(ctx, file)
		}
		_ = file.Close()
		if err != nil {
			return err
		}
	}
}

// locate returns where muster finds one of the host's paths, with no link left in it.
func (t *tail) locate(path string) (string, error) {
	path, err := t.host.locate(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func (t *tail) open() (openLog, error) {
	path, err := t.locate(t.path)
	if err != nil {
		return openLog{}, err
	}
	mode := os.O_RDONLY
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
		mode = os.O_RDWR // or it would end each time its last writer closes it
	}
	file, err := os.OpenFile(path, mode|syscall.O_NONBLOCK, 0)
	if err != nil {
		return openLog{}, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
	}
	return openLog{file, info}, err
}

func (t *tail) noteTime() { t.readAt, t.readSinceBoot = time.Now(), SinceBoot() }

func (t *tail) caughtUp() {
	t.live = true
	t.out.caughtUp()
}

// followDevice reads the kernel log's device, or a pipe. It returns nil when it
// is time to open the path again, which for a pipe may by then lead to another.
func (t *tail) followDevice(ctx context.Context, file openLog) error {
	t.stuck.Stop() // these reads do not block
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	// No kernel's backlog takes this long, but a storm may never let up.
	backlogEnds := time.Now().Add(5 * time.Second)
	buffer := make([]byte, readSize)
	for ctx.Err() == nil {
		if file.info.Mode().Type() == fs.ModeNamedPipe {
			_ = file.SetReadDeadline(time.Now().Add(pollInterval)) // if it is closed, the read says so
		}
		var n int
		var readErr error
		err := raw.Read(func(fd uintptr) (done bool) {
			n, readErr = syscall.Read(int(fd), buffer)
			drained := errors.Is(readErr, syscall.EAGAIN)
			if drained || !t.live && time.Now().After(backlogEnds) {
				t.caughtUp()
			}
			return !drained
		})
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			if current, err := os.Stat(file.Name()); err != nil || !os.SameFile(current, file.info) {
				return nil
			}
		case err != nil:
			return err
		case errors.Is(readErr, syscall.EPIPE), errors.Is(readErr, syscall.EINTR):
			// After EPIPE records have been overwritten. The next one's number says how many.
		case readErr != nil:
			return &fs.PathError{Op: "read", Path: file.Name(), Err: readErr}
		case n == 0:
			return fmt.Errorf("%s is not a log: it has ended", file.Name())
		default:
			t.noteTime()
			t.lines.write(buffer[:n])
		}
	}
	return ctx.Err()
}

// followFile reads a regular file, and returns nil when another has taken its place.
func (t *tail) followFile(ctx context.Context, file openLog) error {
	linkDir, _ := t.locate(filepath.Dir(t.path)) // only the file itself may be mounted
	changes := watchLog(file.Name(), filepath.Join(linkDir, filepath.Base(t.path)))
	defer changes.close()
	if t.skipBacklog {
		t.skipBacklog = false
		t.seek(file, file.info.Size())
	} else if !os.SameFile(t.identity, file.info) {
		t.seek(file, 0)
	}
	buffer := make([]byte, readSize)
	for lastSeen := time.Now(); ; changes.wait(ctx, pollInterval) {
		// Looking before reading gets the old file's very end. An open also makes NFS ask its server.
		current, missing := t.open()
		err := t.drain(ctx, file, buffer)
		if missing != nil {
			if err != nil || time.Since(lastSeen) > rotationTime {
				return cmp.Or(err, missing)
			}
			continue
		}
		lastSeen = time.Now()
		replaced := err == nil && isReplacedBy(file, current)
		if replaced && changes.wasRenamedTo(ctx, current.Name()) {
			t.lines.partial, t.edited = nil, time.Now() // the copy has that part too
			t.seek(current, endOfCopiedLines(file, t.offset, current))
		}
		_ = current.Close()
		if err != nil || replaced {
			return err
		}
	}
}

// isReplacedBy reports whether it is time to move on to a new file. A program
// writes to its rotated log until it is told to reopen it, so that is when the
// new file has something in it, or the old one is deleted.
func isReplacedBy(old, current openLog) bool {
	if os.SameFile(old.info, current.info) {
		return false
	}
	info, err := old.Stat()
	return err != nil || current.info.Size() > 0 || info.Sys().(*syscall.Stat_t).Nlink == 0
}

// drain reads to the end of the file. What it held when it was opened is its backlog.
func (t *tail) drain(ctx context.Context, file openLog, buffer []byte) error {
	for ctx.Err() == nil {
		t.stuck.Reset(stuckTime)
		// The size would not show a truncation once the file has grown back.
		if !bytes.Equal(t.lastBytes, bytesBefore(file, t.offset, fingerprint)) {
			t.seek(file, 0)
		}
		if t.beforeRead != nil {
			t.beforeRead(file)
		}
		n, err := file.ReadAt(buffer, t.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		t.offset += int64(n)
		t.lastBytes = append(t.lastBytes, buffer[max(n-fingerprint, 0):n]...)
		t.lastBytes = t.lastBytes[max(len(t.lastBytes)-fingerprint, 0):]
		t.noteTime()
		if t.afterRead != nil {
			t.afterRead(file)
		}
		t.lines.write(buffer[:n])
		if err != nil || t.offset >= file.info.Size() {
			t.caughtUp()
		}
		if err != nil {
			return nil
		}
	}
	return ctx.Err()
}

func (t *tail) seek(file openLog, offset int64) {
	t.lines.flush()
	t.identity, t.offset, t.lastBytes = file.info, offset, bytesBefore(file, offset, fingerprint)
}

func bytesBefore(file io.ReaderAt, offset, most int64) []byte {
	data := make([]byte, min(offset, most))
	n, _ := file.ReadAt(data, offset-int64(len(data))) // the read that follows reports any error
	return data[:n]
}

// endOfCopiedLines returns where the new lines start in an edited copy of a log,
// such as sed -i leaves. The edit may have added, changed or deleted any line, so
// that is after the last of the old log's recent lines to be found in the copy.
// They are counted, since a new line may well repeat an old one.
func endOfCopiedLines(old io.ReaderAt, size int64, edited openLog) (end int64) {
	counts := map[string]int{}
	for line := range bytes.Lines(bytesBefore(old, size, 4*readSize)) {
		counts[string(line)] = 0
	}
	eachWholeLine(old, size, func(line []byte, _ int64) {
		if _, recent := counts[string(line)]; recent {
			counts[string(line)]++
		}
	})
	eachWholeLine(edited, edited.info.Size(), func(line []byte, lineEnd int64) {
		if counts[string(line)] > 0 {
			counts[string(line)]--
			end = lineEnd
		}
	})
	return end
}

func eachWholeLine(file io.ReaderAt, size int64, visit func(line []byte, end int64)) {
	input := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), readSize)
	for end := int64(0); ; {
		line, err := input.ReadSlice('\n')
		end += int64(len(line))
		if err == nil {
			visit(line, end)
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
