// Package sources reads the config, the files that it names and the host's
// facts into one snapshot, and keeps that snapshot current.
package sources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/pause"
)

const (
	// rereadEvery is for host facts, and for file systems that give no events.
	rereadEvery = time.Minute
	// debounce gathers the events of one save.
	debounce = 20 * time.Millisecond
)

// A Snapshot is what was known at one moment. It is never modified.
type Snapshot struct {
	// Config is the last good one.
	Config *config.Config
	// ConfigErr is why the config on disk is not in use.
	ConfigErr error
	// ConfigSettling is set while Config may come from a half-written file.
	ConfigSettling bool
	Facts          facts.Set

	outdated chan struct{}
}

// Outdated is closed when there is a newer Snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// Trusted returns s as it will be if no file changes again.
func (s *Snapshot) Trusted() *Snapshot {
	trusted := *s
	trusted.ConfigSettling, trusted.Facts = false, s.Facts.Settled()
	return &trusted
}

// Invalid returns the errors in the content of the named sources, or of all.
func (s *Snapshot) Invalid(names ...string) error {
	sources := s.Facts.Sorted()
	if len(names) > 0 {
		sources = nil
		for _, name := range names {
			sources = append(sources, s.Facts[name])
		}
	}
	var errs []error
	for _, source := range sources {
		if source.Invalid {
			errs = append(errs, source.Err)
		}
	}
	return errors.Join(errs...)
}

// MissingColumns returns an error for each entry of the config that reads a
// column which the inventory does not have.
func (s *Snapshot) MissingColumns() (err error) {
	for _, rule := range s.Config.Rules {
		for _, entry := range rule.Entries {
			for _, fact := range rule.Reads(entry) {
				if missing := s.Facts.MissingColumn(fact); missing != nil {
					err = errors.Join(err, fmt.Errorf("%s: %s %q: %w", entry.Where, entry.Key.Kind, entry.Key.Name, missing))
				}
			}
		}
	}
	return err
}

// A Reader holds the latest Snapshot.
type Reader struct {
	host     *facts.Host
	files    *files
	lastRead Snapshot
	latest   atomic.Pointer[Snapshot]

	mu        sync.Mutex
	fromFiles Snapshot
	fromHost  facts.Set
}

// Open reads everything once, for the Node called name. It fails only if the
// config does: any other source reports its error in the Snapshot.
func Open(ctx context.Context, flags config.Flags, hostRoot, name string) (*Reader, error) {
	r := &Reader{host: facts.NewHost(hostRoot, name), files: newFiles(flags, name)}
	if r.fromFiles = r.files.read(ctx, false); r.fromFiles.Config == nil {
		return nil, r.fromFiles.ConfigErr
	}
	r.readHost(ctx)
	return r, nil
}

// Snapshot returns the latest Snapshot. It never waits for a read.
func (r *Reader) Snapshot() *Snapshot { return r.latest.Load() }

// Settle waits until files that had just changed can be trusted, and reads
// them again. It reports whether there were any. Use it in place of Run.
func (r *Reader) Settle(ctx context.Context) bool {
	due := r.files.settlesAt()
	if due.IsZero() {
		return false
	}
	pause.For(ctx, time.Until(due))
	r.readFiles(ctx, false)
	return true
}

// Run keeps the Snapshot current until ctx ends. A signal on reload reads
// every file again, changed or not.
func (r *Reader) Run(ctx context.Context, reload <-chan os.Signal) {
	var wait sync.WaitGroup
	defer wait.Wait()
	wait.Go(func() {
		// The first wait is spread in full, since a fleet may start together.
		for delay := rereadEvery - rand.N(rereadEvery/2); pause.For(ctx, delay); delay = rereadEvery - rand.N(rereadEvery/10) {
			r.readHost(ctx)
		}
	})

	w := newWatcher(klog.FromContext(ctx))
	defer w.close()
	for force := false; ctx.Err() == nil; {
		// Watch first and read after, so that no write falls between the two.
		for again := true; again; force = false {
			w.watch(ctx, r.files.spots())
			r.readFiles(ctx, force)
			again = ctx.Err() == nil && !maps.Equal(w.spots, r.files.spots())
		}
		force = w.wait(ctx, reload, r.files.due(time.Now().Add(rereadEvery)))
	}
}

func (r *Reader) readFiles(ctx context.Context, force bool) {
	// Most reads find nothing new, and each Snapshot costs a pass.
	if read := r.files.read(ctx, force); !reflect.DeepEqual(read, r.lastRead) {
		r.lastRead = read
		r.publish(ctx, func() { r.fromFiles = read })
	}
}

func (r *Reader) readHost(ctx context.Context) {
	set := r.host.Read(ctx)
	r.publish(ctx, func() { r.fromHost = set })
}

func (r *Reader) publish(ctx context.Context, update func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil && r.Snapshot() != nil {
		return // a read that was cut short says nothing
	}
	update()
	next := r.fromFiles
	next.Facts, next.outdated = maps.Clone(r.fromHost), make(chan struct{})
	maps.Copy(next.Facts, r.fromFiles.Facts)
	if previous := r.latest.Swap(&next); previous != nil {
		close(previous.outdated)
	}
}
