package sources

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/stall"
)

// A spot is a name in a directory, since editors and ConfigMaps replace files.
// With no name it is dir itself, which may be a file, and all that is in it.
type spot struct{ dir, name string }

type spots map[spot]bool

// addChain adds every name that decides what path is: each symlink on the way,
// and the last name or the first missing one. It returns where path leads.
func (s spots) addChain(path string) string {
	const maxLinks = 40
	path, _ = filepath.Abs(path) // a failure leaves nothing to watch
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		name, next := rest[0], filepath.Join(dir, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		missing := errors.Is(err, fs.ErrNotExist)
		if err == nil || missing || len(rest) == 0 {
			s[spot{dir, name}] = true
		}
		switch {
		case missing:
			return next
		case err != nil:
			dir = next
		default:
			if links, rest = links+1, append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
				dir = "/"
			}
		}
	}
	return dir
}

type watcher struct {
	log    klog.Logger
	notify *fsnotify.Watcher // nil until there is something to watch
	guard  stall.Guard
	spots  spots
	failed string // the error last logged
	// missed is set if a spot was gone just as it was to be watched.
	missed bool
}

func newWatcher(log klog.Logger) *watcher { return &watcher{log: log, guard: stall.NewGuard()} }

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}

func (w *watcher) watch(ctx context.Context, wanted spots) {
	w.spots, w.missed = wanted, false
	if len(wanted) == 0 {
		return
	}
	var err error
	if w.notify == nil {
		w.notify, err = fsnotify.NewWatcher()
	}
	if notify := w.notify; err == nil {
		ctx, cancel := context.WithTimeout(ctx, facts.ReadTimeout)
		defer cancel()
		err, _ = stall.Do(ctx, w.guard, func() error { return setWatches(notify, wanted) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		w.missed = true
	} else if err != nil && err.Error() != w.failed {
		w.failed = err.Error()
		w.log.Error(err, "Cannot watch for edits; they will take up to a minute, or send SIGHUP")
	}
}

func setWatches(notify *fsnotify.Watcher, wanted spots) (failure error) {
	dirs := map[string]bool{}
	for spot := range wanted {
		dirs[spot.dir] = true
	}
	for _, dir := range notify.WatchList() {
		if !dirs[dir] {
			_ = notify.Remove(dir) // it may be gone already
		}
	}
	// Adding again follows a directory that was replaced.
	for dir := range dirs {
		if err := notify.Add(dir); err != nil && !errors.Is(failure, fs.ErrNotExist) {
			failure = err
		}
	}
	return failure
}

// wait returns when the files are worth reading again, and whether by a signal.
func (w *watcher) wait(ctx context.Context, reload <-chan os.Signal, due time.Time) (signalled bool) {
	var events <-chan fsnotify.Event
	var overflow <-chan error
	if w.notify != nil {
		events, overflow = w.notify.Events, w.notify.Errors
	}
	if w.missed { // it may be back, and nothing would tell
		due = earlier(due, time.Now().Add(debounce))
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-reload:
			return true
		case <-time.After(time.Until(due)):
			return false
		case <-overflow:
			return false
		case event := <-events:
			if w.concerns(filepath.Clean(event.Name)) {
				due = earlier(due, time.Now().Add(debounce))
			}
			if time.Now().After(due) {
				return false
			}
		}
	}
}

func (w *watcher) concerns(path string) bool {
	dir, name := filepath.Dir(path), filepath.Base(path)
	for s := range w.spots {
		if s.dir == path || s.dir == dir && (s.name == "" || s.name == name) {
			return true
		}
	}
	return false
}
