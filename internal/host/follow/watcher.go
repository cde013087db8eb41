package follow

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/klog/v2"
)

// debounce gathers the events of a write in place. A rename does not wait.
const debounce = 20 * time.Millisecond

// A dirEntry is a name in a watched directory, since editors and ConfigMaps
// replace files. With no name it is what is watched itself, and its list of names.
type dirEntry struct {
	watch int
	name  string
}

type op int

const (
	touched op = iota // its mode or its times changed, or it moved away
	written
	addedOrRemoved
	renamedIn
	watchEnded
	overflowed // events were lost
)

// An edit is the last thing that happened to a dirEntry.
type edit struct {
	op     op
	serial int
	at     time.Time
}

// A Watcher hears how files change, for all the Inputs of a process: a host has
// few inotify instances to give. Its zero value hears nothing, and takes every
// file for whole, which suits a command that must not wait.
type Watcher struct {
	settleTime time.Duration
	inotify    *inotify
	complain   func(error)

	mu sync.Mutex
	// listeners has the entries that each alarm rings for.
	listeners map[*alarm]map[dirEntry]bool
	watches   map[int]bool
	// edits has names that nobody listens for too: the next config may name a
	// file that was renamed into place just before it.
	edits  map[dirEntry]edit
	serial int // of the last edit
}

// NewWatcher returns a Watcher that lasts as long as ctx.
func NewWatcher(ctx context.Context) *Watcher {
	w := &Watcher{settleTime: SettleTime, listeners: map[*alarm]map[dirEntry]bool{}, watches: map[int]bool{}, edits: map[dirEntry]edit{}}
	var once sync.Once
	w.complain = func(err error) {
		once.Do(func() {
			klog.FromContext(ctx).Error(err, "Cannot watch for edits; they will take up to a minute, or send SIGHUP")
		})
	}
	var err error
	if w.inotify, err = newInotify(ctx); err != nil {
		w.complain(err)
	} else {
		go w.inotify.whenReady(func() { w.takeEvents() })
	}
	return w
}

// Reload has every Input read again, whether or not its files have changed.
func (w *Watcher) Reload() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for a := range w.listeners {
		a.reload.Store(true)
		a.ringBy(time.Now())
	}
}

// watch returns the entry for a name in dir or, while dir is missing, for the
// first name on the way to it that is.
func (w *Watcher) watch(dir, name string) dirEntry {
	if w.inotify == nil {
		return dirEntry{}
	}
	id, err := w.inotify.add(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return w.watch(filepath.Dir(dir), filepath.Base(dir))
	case err != nil && name != "": // for the file itself, the read will say
		w.complain(err)
	}
	return dirEntry{id, name}
}

// listen makes a ring for these entries too.
func (w *Watcher) listen(a *alarm, entries []dirEntry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if wanted := w.listeners[a]; wanted != nil {
		for _, entry := range entries {
			wanted[entry], w.watches[entry.watch] = true, true
		}
	}
}

// listenOnly makes a ring for no other entries, and drops what nobody needs any more.
func (w *Watcher) listenOnly(a *alarm, entries []dirEntry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if wanted := w.listeners[a]; wanted != nil {
		clear(wanted)
		for _, entry := range entries {
			wanted[entry] = true
		}
	}
	needed := map[int]bool{}
	for _, wanted := range w.listeners {
		for entry := range wanted {
			needed[entry.watch] = true
		}
	}
	for id := range w.watches {
		if !needed[id] && w.inotify != nil {
			w.inotify.remove(id)
		}
	}
	w.watches = needed
	maps.DeleteFunc(w.edits, func(_ dirEntry, e edit) bool { return time.Since(e.at) > SettleTime })
}

// takeEvents takes in every event so far, and returns the serial of the last edit.
func (w *Watcher) takeEvents() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inotify != nil {
		w.inotify.read(w.record)
	}
	return w.serial
}

func (w *Watcher) record(entry dirEntry, op op) {
	now := time.Now()
	ringAt := now.Add(debounce)
	switch op {
	case overflowed:
		clear(w.edits)
	case renamedIn:
		ringAt = now
		fallthrough
	case written, addedOrRemoved:
		w.serial++
		w.edits[entry] = edit{op, w.serial, now}
	}
	changesListing := op == renamedIn || op == addedOrRemoved
	for a, wanted := range w.listeners {
		// A watch may have ended just as another Input came to need it.
		if wanted[entry] || changesListing && wanted[dirEntry{watch: entry.watch}] || op == watchEnded || op == overflowed {
			a.ringBy(ringAt)
		}
	}
}

// lastEdit returns the latest edit of any of entries, if it came after serial.
func (w *Watcher) lastEdit(entries []dirEntry, serial int) (last edit, found bool) {
	w.takeEvents()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range entries {
		if e := w.edits[entry]; e.serial > last.serial {
			last = e
		}
	}
	return last, last.serial > serial
}

// An alarm wakes one Input, at the earliest of the times that it is given.
type alarm struct {
	timer  *time.Timer
	reload atomic.Bool

	mu  sync.Mutex
	due time.Time
}

func (w *Watcher) newAlarm(ctx context.Context) *alarm {
	a := &alarm{timer: time.NewTimer(pollEvery), due: time.Now().Add(pollEvery)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listeners != nil {
		w.listeners[a] = map[dirEntry]bool{}
		context.AfterFunc(ctx, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.listeners, a)
		})
	}
	return a
}

func (a *alarm) ringBy(t time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.Before(a.due) {
		a.due = t
		a.timer.Reset(time.Until(t))
	}
}

// wait returns when the alarm rings or ctx ends, and whether a reload was asked for.
func (a *alarm) wait(ctx context.Context) (reload bool) {
	select {
	case <-ctx.Done():
	case <-a.timer.C:
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.due = time.Now().Add(pollEvery)
	a.timer.Reset(pollEvery)
	return a.reload.Swap(false)
}
