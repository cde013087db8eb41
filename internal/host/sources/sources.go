// Package sources reads the config, the files that it names and the host's
// facts into one snapshot, and keeps that snapshot current.
//
// It is the only package that knows that a file may be half written. A file
// that is renamed into place, or arrives as a ConfigMap, is adopted at once.
// One that is written in place or removed is adopted when it has settled, and
// until then the snapshot has its last whole version.
package sources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/sleep"
)

const (
	// rereadEvery is for host facts, and for file systems that give no events.
	rereadEvery = time.Minute
	// startWithin is how long the start waits for files of facts to settle.
	startWithin = 2 * settleTime
)

// A Snapshot is what was known at one moment. It is never modified.
type Snapshot struct {
	// Config is the last good one.
	Config *config.Config
	// ConfigErr is why the config on disk is not in use.
	ConfigErr error
	Facts     facts.Set

	outdated chan struct{}
}

// Outdated is closed when there is a newer Snapshot, which differs from this one.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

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

func (s *Snapshot) equal(other *Snapshot) bool {
	return s.Config == other.Config && fmt.Sprint(s.ConfigErr) == fmt.Sprint(other.ConfigErr) && s.Facts.Equal(other.Facts)
}

// A Reader holds the latest Snapshot.
type Reader struct {
	files  *files
	latest atomic.Pointer[Snapshot]

	// hostMu is held from a read of the host until it is published, so that a
	// read for an earlier config cannot replace a later one.
	hostMu sync.Mutex
	host   *hardware.Host
	demand facts.Demand // set by the goroutine that reads the files

	mu        sync.Mutex
	fromFiles Snapshot
	fromHost  facts.Set
}

// Open reads everything once, as it is now, for the Node called name. It fails
// only if the config does: any other source reports its error in the Snapshot.
func Open(ctx context.Context, flags config.Flags, hostRoot, name string) (*Reader, error) {
	f := newFiles(flags, name)
	f.tracker.trusting = true
	first := f.read(ctx, false)
	f.tracker.trusting = false
	return newReader(ctx, f, first, hostRoot)
}

// OpenSettled is [Open] for a command that writes. It waits for a config that
// may be half written, however long that takes. It waits a few seconds for a
// file of facts, which is unreadable in the Snapshot if that was not enough.
func OpenSettled(ctx context.Context, flags config.Flags, hostRoot, name string) (*Reader, error) {
	f := newFiles(flags, name)
	defer f.tracker.watcher.close()
	deadline := time.Now().Add(startWithin)
	for ctx.Err() == nil {
		first := f.read(ctx, false)
		waiting := slices.ContainsFunc(first.Facts.Sorted(), func(s facts.Source) bool { return errors.Is(s.Err, errSettling) })
		switch {
		case first.Config == nil && first.ConfigErr == nil:
			f.wait(ctx, nil, time.Now().Add(settleTime))
		case waiting && time.Now().Before(deadline):
			f.wait(ctx, nil, deadline)
		default:
			return newReader(ctx, f, first, hostRoot)
		}
	}
	return nil, ctx.Err()
}

func newReader(ctx context.Context, f *files, first Snapshot, hostRoot string) (*Reader, error) {
	if first.Config == nil {
		return nil, first.ConfigErr
	}
	r := &Reader{files: f, fromFiles: first, host: hardware.NewHost(hostRoot, f.name), demand: first.Config.Demand()}
	r.readHost(ctx)
	return r, nil
}

// Snapshot returns the latest Snapshot. It never waits for a read.
func (r *Reader) Snapshot() *Snapshot { return r.latest.Load() }

// ReadAll reads the host's sources that the config does not need, too. Use it
// in place of Run.
func (r *Reader) ReadAll(ctx context.Context) {
	r.demand = facts.Demand{All: true}
	r.readHost(ctx)
}

// Run keeps the Snapshot current until ctx ends. A signal on reload reads
// every file again, changed or not, and then the host.
func (r *Reader) Run(ctx context.Context, reload <-chan os.Signal) {
	var wait sync.WaitGroup
	defer wait.Wait()
	wait.Go(func() {
		// The first wait is spread in full, since a fleet may start together.
		for delay := rereadEvery - rand.N(rereadEvery/2); sleep.For(ctx, delay); delay = rereadEvery - rand.N(rereadEvery/10) {
			r.readHost(ctx)
		}
	})

	defer r.files.tracker.watcher.close()
	for {
		signalled := r.files.wait(ctx, reload, time.Now().Add(rereadEvery))
		if ctx.Err() != nil {
			return
		}
		r.readFiles(ctx, signalled)
		if signalled {
			r.host.Expire()
			r.readHost(ctx)
		}
	}
}

func (r *Reader) readFiles(ctx context.Context, force bool) {
	read := r.files.read(ctx, force)
	var fromHost facts.Set
	if last := r.Snapshot(); read.Config != last.Config {
		if demand := read.Config.Demand(); !reflect.DeepEqual(demand, r.demand) {
			r.hostMu.Lock()
			defer r.hostMu.Unlock()
			if needsMore(demand, r.demand) || needsSkipped(demand, last.Facts) {
				fromHost = r.host.ReadFor(ctx, demand)
			}
			r.demand = demand
		}
	}
	r.publish(ctx, &read, fromHost)
}

// needsMore reports whether demand has a source that before did not. What was
// last read of it may be minutes old, and would fail a new check.
func needsMore(demand, before facts.Demand) bool {
	current := before.Sources()
	for source := range demand.Sources() {
		if !current[source] {
			return true
		}
	}
	return false
}

// needsSkipped reports whether a source that was skipped may have something
// that demand asks for.
func needsSkipped(demand facts.Demand, have facts.Set) bool {
	for _, feature := range demand.Features {
		if _, _, doubt := have.Elements(feature); doubt != "" {
			return true
		}
	}
	return demand.All || slices.ContainsFunc(demand.Facts, func(name string) bool {
		source, _ := facts.SourceOf(name)
		isGlob := strings.ContainsAny(name, "*?[")
		return isGlob || have[source].Skipped
	})
}

func (r *Reader) readHost(ctx context.Context) {
	r.hostMu.Lock()
	defer r.hostMu.Unlock()
	r.publish(ctx, nil, r.host.ReadFor(ctx, r.demand))
}

// publish takes in what was read, and makes a Snapshot if anything has changed.
func (r *Reader) publish(ctx context.Context, fromFiles *Snapshot, fromHost facts.Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.Snapshot()
	if ctx.Err() != nil && last != nil {
		return // a read that was cut short says nothing
	}
	if fromFiles != nil {
		r.fromFiles = *fromFiles
	}
	if fromHost != nil {
		r.fromHost = fromHost
	}
	next := r.fromFiles
	next.Facts, next.outdated = maps.Clone(r.fromHost), make(chan struct{})
	maps.Copy(next.Facts, r.fromFiles.Facts)
	if last != nil && last.equal(&next) {
		return
	}
	r.latest.Store(&next)
	if last != nil {
		close(last.outdated)
	}
}
