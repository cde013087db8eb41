// Package sources joins the config, the files that it names and the host's
// facts into one Snapshot, and keeps that current. While a file is being
// written, the Snapshot has its last whole version.
package sources

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/host/follow"
	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
)

const (
	readHostEvery = time.Minute
	// startWithin is how long the start waits for files of facts to settle.
	startWithin = 2 * follow.SettleTime
)

// A Reader holds the latest Snapshot.
type Reader struct {
	flags   config.Flags
	name    string
	watcher *follow.Watcher
	latest  atomic.Pointer[Snapshot]
	// follows is set if each input is read again when it changes.
	follows bool

	// hostMu is held from a read of the host until it is published, so that a
	// read for an earlier config cannot replace a later one.
	hostMu sync.Mutex
	host   *hardware.Host
	demand facts.Demand

	mu        sync.Mutex
	config    *config.Config
	configErr error
	fromHost  facts.Set
	inputs    map[string]*factInput // by setting
}

// Open reads everything once, as it is now, for the Node called name. It fails
// only if the config does: any other source reports its error in the Snapshot.
func Open(ctx context.Context, flags config.Flags, hostRoot, name string) (*Reader, error) {
	r := &Reader{flags: flags, name: name, watcher: &follow.Watcher{}, host: hardware.NewHost(hostRoot, name)}
	if err := r.readConfig(ctx, r.watcher.NewInput(ctx)); err != nil {
		return nil, err
	}
	return r, nil
}

// OpenSettled is [Open] for a command that writes, and follows the files until
// ctx ends. It waits for a config that may be half written, however long that
// takes. It waits a few seconds for a file of facts, which is unreadable in the
// Snapshot if that was not enough.
func OpenSettled(ctx context.Context, flags config.Flags, hostRoot, name string) (*Reader, error) {
	r := &Reader{flags: flags, name: name, watcher: follow.NewWatcher(ctx), host: hardware.NewHost(hostRoot, name), follows: true}
	patience := time.After(startWithin)
	in := r.watcher.NewInput(ctx)
	err := r.readConfig(ctx, in)
	for errors.Is(err, follow.ErrSettling) && in.Wait() {
		err = r.readConfig(ctx, in)
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	go func() {
		for in.Wait() {
			if err := r.readConfig(ctx, in); !errors.Is(err, follow.ErrSettling) {
				r.publish(ctx, func() { r.configErr = err })
			}
		}
	}()
	for s := r.Snapshot(); slices.ContainsFunc(s.Facts.Sorted(), isSettling); s = r.Snapshot() {
		select {
		case <-s.Outdated():
		case <-patience:
			return r, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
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

// Run keeps the host's facts current until ctx ends. A signal on reload reads
// them and every file again, changed or not.
func (r *Reader) Run(ctx context.Context, reload <-chan os.Signal) {
	// The first wait is spread in full, since a fleet may start together.
	for delay := readHostEvery - rand.N(readHostEvery/2); ; delay = readHostEvery - rand.N(readHostEvery/10) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		case <-reload:
			r.watcher.Reload()
			r.host.Expire()
		}
		r.readHost(ctx)
	}
}

func (r *Reader) readHost(ctx context.Context) {
	r.hostMu.Lock()
	defer r.hostMu.Unlock()
	fromHost := r.host.ReadFor(ctx, r.demand)
	r.publish(ctx, func() { r.fromHost = fromHost })
}

// readConfig adopts the config, if it and every file that it names are whole.
// The facts that it newly needs are read first, and are published with it.
func (r *Reader) readConfig(ctx context.Context, in *follow.Input) error {
	c, err := configfile.Load(in, r.flags)
	if err := cmp.Or(in.Err(), err); err != nil || r.config != nil && r.config.Hash() == c.Hash() {
		return err
	}
	inputs := r.openInputs(ctx, c)
	var fromHost facts.Set
	if demand := c.Demand(); r.config == nil || !reflect.DeepEqual(demand, r.config.Demand()) {
		r.hostMu.Lock()
		defer r.hostMu.Unlock()
		r.demand, fromHost = demand, r.host.ReadFor(ctx, demand)
	}
	r.publish(ctx, func() {
		r.config, r.configErr, r.inputs = c, nil, inputs
		if fromHost != nil {
			r.fromHost = fromHost
		}
	})
	return nil
}

// publish makes a change, and a Snapshot if that says anything new.
func (r *Reader) publish(ctx context.Context, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.Snapshot()
	if ctx.Err() != nil && last != nil {
		return // a read that was cut short says nothing
	}
	change()
	if r.config == nil {
		return
	}
	next := &Snapshot{Config: r.config, ConfigErr: r.configErr, Facts: maps.Clone(r.fromHost), outdated: make(chan struct{})}
	for _, input := range r.inputs {
		maps.Copy(next.Facts, input.facts)
	}
	if last != nil && last.equal(next) {
		return
	}
	r.latest.Store(next)
	if last != nil {
		close(last.outdated)
	}
}
