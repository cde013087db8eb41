package sources

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/host/hardware"
)

// debounce gathers the events of a write in place. A rename does not wait.
const debounce = 20 * time.Millisecond

// A spot is a name in a directory, since editors and ConfigMaps replace files.
// With no name it is dir itself, which may be a file, and its list of names.
type spot struct{ dir, name string }

type op int

const (
	touched op = iota // its mode or its times changed, or it moved away
	written
	addedOrRemoved
	renamedIn
	overflowed // events were lost
)

type event struct {
	watch int
	name  string
	op    op
}

// An edit is the last thing that happened at a spot.
type edit struct {
	op     op
	serial int
	at     time.Time
}

// A watcher says when files change, and how. Its zero value hears nothing
// until watch is called.
type watcher struct {
	notifier *notifier
	stalls   stalls
	spots    map[spot]bool
	dirs     map[int][]string // by watch: two paths may lead to one directory
	failed   string           // the error last logged

	edits  map[spot]edit
	serial int       // of the last edit
	due    time.Time // when the events so far call for a read
}

func (w *watcher) close() {
	if w.notifier != nil {
		w.notifier.close()
	}
	w.notifier, w.dirs, w.spots = nil, nil, nil
}

// watch replaces what is watched. A change that came before a new watch gave
// no event, so wait then returns at once.
func (w *watcher) watch(ctx context.Context, spots map[spot]bool) {
	if len(spots) == 0 {
		return
	}
	if !maps.Equal(spots, w.spots) {
		w.wakeIn(0)
	}
	w.spots = spots
	if err := w.setWatches(ctx); err != nil && err.Error() != w.failed {
		w.failed = err.Error()
		klog.FromContext(ctx).Error(err, "Cannot watch for edits; they will take up to a minute, or send SIGHUP")
	}
}

func (w *watcher) setWatches(ctx context.Context) (failure error) {
	if w.notifier == nil {
		if w.notifier, failure = newNotifier(); failure != nil {
			return failure
		}
	}
	var wanted []string
	for s := range w.spots {
		wanted = append(wanted, s.dir)
	}
	slices.Sort(wanted)

	type added struct {
		id  int
		err error
	}
	notifier, dirs := w.notifier, map[int][]string{}
	for _, dir := range slices.Compact(wanted) {
		// Adding again follows a directory that was replaced.
		watch, answered := call(ctx, &w.stalls, dir, hardware.ReadTimeout, func() (a added) {
			a.id, a.err = notifier.add(dir)
			return a
		})
		switch {
		case !answered: // the read will say so
		case errors.Is(watch.err, fs.ErrNotExist):
			w.wakeIn(debounce) // it may be back, and nothing would tell
		case watch.err != nil:
			failure = watch.err
		default:
			dirs[watch.id] = append(dirs[watch.id], dir)
			if w.dirs[watch.id] == nil {
				w.wakeIn(0)
			}
		}
	}
	w.listen() // while the old watches still have names
	for id := range w.dirs {
		if dirs[id] == nil {
			notifier.remove(id)
		}
	}
	w.dirs = dirs
	return failure
}

func (w *watcher) wakeIn(d time.Duration) { w.due = earlier(w.due, time.Now().Add(d)) }

// listen takes in every event so far, and returns the serial of the last edit.
func (w *watcher) listen() int {
	if w.notifier == nil {
		return w.serial
	}
	for _, e := range w.notifier.read() {
		if e.op == overflowed {
			clear(w.edits)
			w.wakeIn(0)
		}
		for _, dir := range w.dirs[e.watch] {
			w.record(spot{dir, e.name}, e.op)
		}
	}
	return w.serial
}

// record keeps the edits of names that are not watched too: the next config
// may name a file that was written just before it.
func (w *watcher) record(at spot, op op) {
	if op != touched {
		if w.edits == nil {
			w.edits = map[spot]edit{}
		}
		w.serial++
		w.edits[at] = edit{op, w.serial, time.Now()}
	}
	changesListing := op == renamedIn || op == addedOrRemoved
	switch {
	case !w.spots[at] && (!changesListing || !w.spots[spot{dir: at.dir}]):
	case op == renamedIn:
		w.wakeIn(0)
	default:
		w.wakeIn(debounce)
	}
}

// lastEdit returns the latest edit at any of spots, if it came after serial.
func (w *watcher) lastEdit(spots []spot, serial int) (last edit, found bool) {
	for _, s := range spots {
		if e := w.edits[s]; e.serial > last.serial {
			last = e
		}
	}
	return last, last.serial > serial
}

// wait returns when the files are worth reading again, by latest, and whether
// a signal asked for it.
func (w *watcher) wait(ctx context.Context, reload <-chan os.Signal, latest time.Time) (signalled bool) {
	defer func() {
		w.due = time.Time{}
		maps.DeleteFunc(w.edits, func(_ spot, e edit) bool { return time.Since(e.at) > settleTime })
	}()
	var ready <-chan struct{}
	if w.notifier != nil {
		ready = w.notifier.ready
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-reload:
			return true
		case <-time.After(time.Until(earlier(w.due, latest))):
			return false
		case <-ready:
			w.listen()
		}
	}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
