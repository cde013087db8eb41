package sources

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/host/hardware"
)

const (
	// settleTime is how long a file that is written in place must stay the same
	// before it counts as whole.
	settleTime = 2 * time.Second
	// complainAfter is how long a file may keep changing before the log says so.
	complainAfter = 10 * time.Second
)

// A tracker follows paths, and knows whether each is whole or may be half
// written. It forgets a path that a round of reading did not ask about.
type tracker struct {
	watcher watcher
	stalls  stalls
	// trusting takes every file for whole, for a command that must not wait.
	trusting bool

	files, lastRound map[string]*file
	// due is when the first path that this round found settling will be whole.
	due time.Time
}

// A file is what is known of one path, which may be a directory or missing.
type file struct {
	look
	stuck bool
	// wholeAt is when it will count as whole, if it stays as it is.
	wholeAt time.Time
	whole   bool
	// entries are a directory's, with those that went too recently to be sure.
	entries []string

	serial     int       // of the last edit that is accounted for
	lastWhole  time.Time // or when it was first seen
	complained bool
}

// version differs after anything that calls for another read.
func (f *file) version() string { return fmt.Sprintf("%v %s %q\n", f.stuck, f.stamp, f.content) }

// A state sums up some paths.
type state struct {
	// stamp differs if any of them has changed.
	stamp string
	// settling and stuck each name one such path, if there is one.
	settling, stuck string
}

func (s *state) add(path string, f *file) {
	s.stamp += path + "\n" + f.version()
	if f.stuck {
		s.stuck = path
	} else if !f.whole {
		s.settling = path
	}
}

func (t *tracker) newRound() {
	t.lastRound, t.files, t.due = t.files, map[string]*file{}, time.Time{}
}

// check looks at path again. With skipComments, a change to lines that start
// with '#' does not start the wait again.
func (t *tracker) check(ctx context.Context, path string, skipComments bool) *file {
	last := t.files[path]
	if last == nil {
		last = t.lastRound[path]
	}
	next := t.observe(ctx, path, last, skipComments)
	now := time.Now()
	next.whole = t.trusting || !now.Before(next.wholeAt)
	if !next.whole && !next.stuck {
		t.due = earlier(t.due, next.wholeAt)
	}
	switch {
	case next.whole || last == nil || last.whole:
		next.lastWhole, next.complained = now, false
	case !next.complained && now.Sub(next.lastWhole) > complainAfter:
		next.complained = true
		klog.FromContext(ctx).Info("A file keeps changing in place, so it is not read; write it under another name and rename it", "path", path)
	}
	t.files[path] = next
	return next
}

// observe decides when the path, as it is now, will count as whole.
//
// Events are taken in on both sides of the look. Those from before it are then
// accounted for. Those from after it may or may not have shown in it, so they
// count now, and again the next time.
func (t *tracker) observe(ctx context.Context, path string, last *file, skipComments bool) *file {
	var next file
	if last != nil {
		next = *last
	}
	firstSight := next.stamp == ""
	before, accounted := next.look, next.serial
	next.serial = t.watcher.listen()
	if _, edited := t.watcher.lastEdit(before.spots, accounted); edited {
		delete(t.stalls, path) // it may lead to a healthy disk now
		before.stamp = ""      // two writes in one tick of the clock leave the same stamp
	}

	type sighting struct {
		look
		wait time.Duration
	}
	judge := firstSight && !t.trusting
	seen, answered := call(ctx, &t.stalls, path, hardware.ReadTimeout, func() sighting {
		s := sighting{look: lookAt(path, before, skipComments)}
		if judge {
			s.wait = waitLeft(path, s.look)
		}
		return s
	})
	next.stuck = !answered
	if next.stuck {
		if firstSight {
			absolute, _ := filepath.Abs(path) // a failure leaves nothing to watch
			next.spots = []spot{{filepath.Dir(absolute), filepath.Base(path)}}
		}
		return &next
	}
	next.look = seen.look
	t.watcher.listen()
	edit, edited := t.watcher.lastEdit(seen.spots, accounted)

	// A file is empty between its truncation and the event that reports it, so
	// an empty one waits however it came.
	hasContent := !seen.missing && (seen.isDir() || seen.stat.Size > 0)
	now := time.Now()
	switch {
	case seen.mount == mountWhole:
		next.wholeAt = now
	case seen.mount == mountUpdating && seen.content != before.content:
		next.wholeAt = now.Add(settleTime)
	case edited && edit.op == renamedIn && hasContent && seen.mount == notMounted:
		next.wholeAt = now
	case firstSight && edited && !seen.missing:
		next.wholeAt = edit.at.Add(settleTime)
	case firstSight:
		next.wholeAt = now.Add(seen.wait)
	case seen.content == before.content:
	case !edited && seen.stat.Ino != before.stat.Ino && finishedOff(seen.look):
		next.wholeAt = now
	default:
		next.wholeAt = now.Add(settleTime)
	}
	return &next
}

// checkEntries looks at each entry of a directory that has just been checked.
// One that has gone is included until it has settled, and once more.
func (t *tracker) checkEntries(ctx context.Context, dir string, skipComments bool) map[string]*file {
	parent := t.files[dir]
	names := slices.Concat(parent.names, parent.entries)
	slices.Sort(names)
	parent.entries = nil
	entries := map[string]*file{}
	for _, name := range slices.Compact(names) {
		f := t.check(ctx, filepath.Join(dir, name), skipComments)
		if f.isDir() {
			continue // nothing reads a subdirectory
		}
		entries[name] = f
		if !f.missing || !f.whole {
			parent.entries = append(parent.entries, name)
		}
	}
	return entries
}

// survey adds path to s and, if it is a directory, the files in it.
func (t *tracker) survey(ctx context.Context, s *state, path string) {
	s.add(path, t.check(ctx, path, false))
	t.checkEntries(ctx, path, false)
	for _, name := range t.files[path].entries {
		entry := filepath.Join(path, name)
		s.add(entry, t.files[entry])
	}
}

// watch has the watcher follow the paths of this round.
func (t *tracker) watch(ctx context.Context) {
	spots := map[spot]bool{}
	for _, f := range t.files {
		for _, s := range f.spots {
			spots[s] = true
		}
	}
	t.watcher.watch(ctx, spots)
}
