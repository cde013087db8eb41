// Package follow keeps parsers from ever seeing half a file. It knows files, and
// nothing of their meaning.
//
// A parser reads through an [Input], which notes the paths that it opens and
// says when they are worth reading again. A file that is renamed into place, or
// arrives as a ConfigMap, is whole at once. One that is written in place or
// removed is whole when it has stayed the same for [SettleTime].
package follow

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/host/stall"
)

const (
	// SettleTime is how long a file must stay the same if nothing shows that it is whole.
	SettleTime = 2 * time.Second
	// pollEvery is for file systems that give no events, and for reads that failed.
	pollEvery = time.Minute
)

// ErrSettling is the error for a file that is not whole yet.
var ErrSettling = errors.New("it may still be being written")

// An Input is the file system as one parser sees it. It takes the paths that
// [hostfs.OS] does. One goroutine uses it.
type Input struct {
	// IgnoreComments lets a file settle while only its lines that start with '#' change.
	IgnoreComments bool

	ctx     context.Context
	watcher *Watcher
	alarm   *alarm
	files   map[string]*fileState

	// The rest is about the read since the last Wait. opened has the version of
	// each path, and err the first reason to distrust the result.
	opened map[string]version
	err    error
	failed bool
	// expiresAt is when the same files will give another result, if ever.
	expiresAt time.Time
}

// NewInput returns an Input that lasts as long as ctx.
func (w *Watcher) NewInput(ctx context.Context) *Input {
	return &Input{ctx: ctx, watcher: w, alarm: w.newAlarm(ctx), files: map[string]*fileState{}, opened: map[string]version{}}
}

// Open implements [fs.FS]. It fails with [ErrSettling] for a file that is not
// whole, and with [stall.ErrStuck] for one that gives no answer.
func (in *Input) Open(path string) (fs.File, error) {
	state := in.observe(path)
	if _, again := in.opened[path]; !again {
		in.opened[path] = state.version
	}
	if err := in.verify(path, state); err != nil {
		return nil, err
	}
	file, err := guarded(in, path, func() (fs.File, error) { return hostfs.OS.Open(path) })
	if err != nil {
		return nil, err
	}
	return openFile{file, in, path}, nil
}

// ReadDir implements [fs.ReadDirFS]. It still lists a file that has only just
// gone, since that may be the first half of writing it anew.
func (in *Input) ReadDir(dir string) ([]fs.DirEntry, error) {
	if _, err := fs.Stat(in, dir); err != nil {
		return nil, err
	}
	entries, err := guarded(in, dir, func() ([]fs.DirEntry, error) { return os.ReadDir(dir) })
	if err != nil {
		return nil, err
	}
	for path, state := range in.files {
		if state.lastInfo == nil || filepath.Dir(path) != filepath.Clean(dir) {
			continue
		}
		at, listed := slices.BinarySearchFunc(entries, filepath.Base(path), func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
		if !listed && in.observe(path).settling {
			entries = slices.Insert(entries, at, fs.FileInfoToDirEntry(state.lastInfo))
		}
	}
	return entries, nil
}

// verify fails unless path is whole, and has not changed since it was opened.
func (in *Input) verify(path string, state *fileState) error {
	switch changed := state.version != in.opened[path] && in.watcher.settleTime > 0; {
	case state.stuck:
		return in.distrust(path, stall.ErrStuck)
	case state.settling || changed:
		return in.distrust(path, ErrSettling)
	}
	return nil
}

func (in *Input) distrust(path string, why error) error {
	err := &fs.PathError{Op: "read", Path: path, Err: why}
	in.err = cmp.Or(in.err, error(err))
	return err
}

// Err returns nil if the files that were opened since the last Wait were all
// whole at one moment. A parser whose result depends on several asks it last.
func (in *Input) Err() error {
	for path := range in.opened {
		if err := in.verify(path, in.observe(path)); err != nil {
			break
		}
	}
	return in.err
}

// ExpireAt makes the next Wait return by t, although no file has changed.
func (in *Input) ExpireAt(t time.Time) {
	if in.expiresAt.IsZero() || t.Before(in.expiresAt) {
		in.expiresAt = t
	}
}

// Wait returns true when the parser should run again, or false when the Input has ended.
func (in *Input) Wait() bool {
	// A parser that gave up early has not shown which of the other files it needs.
	maps.DeleteFunc(in.files, func(path string, state *fileState) bool {
		_, opened := in.opened[path]
		return !opened && (in.err == nil || state.missing && !state.settling)
	})
	for !in.hasChanged() {
		var entries []dirEntry
		for _, state := range in.files {
			entries = append(entries, state.entries...)
		}
		in.watcher.listenOnly(in.alarm, entries)
		reload := in.alarm.wait(in.ctx)
		if reload { // a dead mount may have been replaced
			for _, state := range in.files {
				state.guard = stall.NewGuard()
			}
		}
		if in.ctx.Err() != nil || reload || in.failed {
			break
		}
	}
	clear(in.opened)
	in.err, in.failed, in.expiresAt = nil, false, time.Time{}
	return in.ctx.Err() == nil
}

// hasChanged observes every file, so that they settle side by side.
func (in *Input) hasChanged() (changed bool) {
	for path := range in.files {
		now := in.observe(path).version
		before, opened := in.opened[path]
		changed = changed || opened && now != before
	}
	if !in.expiresAt.IsZero() {
		in.alarm.ringBy(in.expiresAt)
		return changed || !time.Now().Before(in.expiresAt)
	}
	return changed
}

// guarded makes a call on a path, and gives up if the disk does not answer. A
// dead disk costs one wait and one goroutine, however often it is asked.
func guarded[T any](in *Input, path string, call func() (T, error)) (T, error) {
	result, err := attempt(in.ctx, in.files[path], call)
	if errors.Is(err, stall.ErrStuck) {
		err = in.distrust(path, err)
	}
	// The fault may be a passing one, such as a lack of file descriptors.
	in.failed = in.failed || err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist)
	return result, err
}

// An openFile fails at its end if it changed while it was read.
type openFile struct {
	file fs.File
	in   *Input
	path string
}

func (f openFile) Stat() (fs.FileInfo, error) { return guarded(f.in, f.path, f.file.Stat) }

func (f openFile) Read(p []byte) (int, error) {
	own := make([]byte, len(p)) // a call that is given up on must not keep p
	n, err := guarded(f.in, f.path, func() (int, error) { return f.file.Read(own) })
	if errors.Is(err, io.EOF) {
		err = cmp.Or(f.in.verify(f.path, f.in.observe(f.path)), err)
	}
	return copy(p, own[:n]), err
}

func (f openFile) Close() error {
	go f.file.Close() // on a dead disk, that hangs too
	return nil
}
