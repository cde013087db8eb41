// Package hardware reads a machine's facts. Each source is declared in
// [facts.HostSources], and has its reader here.
package hardware

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/model/facts"
)

const (
	// undemandedEvery is how often a source that no config needs is looked at.
	// It is read at all so that a new config can be previewed against it.
	undemandedEvery = 10 * time.Minute
	// stampTrusted is how long an unchanged stamp stands in for a full read.
	stampTrusted = 30 * time.Minute
)

// A Host reads a machine's /proc, /sys, /boot and /etc under a root.
type Host struct {
	root, name string
	readers    map[string]*reader

	// chip is this machine's processor, which need not be the root's.
	chip      chip
	processor atomic.Pointer[processor]
}

// A reader keeps one source's last reading.
type reader struct {
	guard stall.Guard
	last  atomic.Pointer[reading]
}

type reading struct {
	source        facts.Source
	stamp         string
	read, checked time.Time
}

// NewHost returns a Host for the machine whose Node is called name.
func NewHost(root, name string) *Host {
	h := &Host{root: root, name: name, readers: map[string]*reader{}, chip: thisChip()}
	for _, s := range hostSources {
		h.readers[s.name] = &reader{guard: stall.NewGuard()}
	}
	return h
}

// Read reads every host source, and returns within [stall.Timeout].
func (h *Host) Read(ctx context.Context) facts.Set { return h.ReadFor(ctx, facts.Demand{All: true}) }

// ReadFor returns every host source, within [stall.Timeout]. Those that d needs
// are current, as are PCI and USB devices. Of the rest, the costly ones are
// skipped and the others may be ten minutes old. A source that has not changed
// shares its maps with the last result, which makes [Set.Equal] quick.
func (h *Host) ReadFor(ctx context.Context, d facts.Demand) facts.Set {
	ctx, cancel := context.WithTimeout(ctx, stall.Timeout)
	defer cancel()
	named := d.Sources()
	results := make([]facts.Source, len(hostSources))
	var wait sync.WaitGroup
	for i, s := range hostSources {
		r := h.readers[s.name]
		switch last := r.last.Load(); {
		case d.All || named[s.name] || s.pluggable:
		case facts.HostSourceNamed(s.name).Costly:
			r.last.Store(nil)
			results[i] = facts.Source{Name: s.name, Skipped: true}
			continue
		case last != nil && time.Since(last.checked) < undemandedEvery:
			results[i] = last.source
			continue
		}
		wait.Go(func() {
			source, ok := stall.Do(ctx, r.guard, func() facts.Source { return h.refresh(s, r) })
			if !ok {
				source = facts.Source{Name: s.name, Err: fmt.Errorf("read %s: %w", s.name, stall.ErrStuck)}
			}
			results[i] = source
		})
	}
	wait.Wait()

	set := make(facts.Set, len(hostSources))
	for i, s := range hostSources {
		set[s.name] = results[i]
		if err := results[i].Err; err != nil && s.optional && !named[s.name] {
			set[s.name] = facts.Source{Name: s.name, Skipped: true, Unavailable: err.Error()}
		}
	}
	set[facts.KernelConfig] = set[facts.KernelConfig].ListOptions(d)
	return set
}

// Expire makes the next read a full one, whatever the stamps say.
func (h *Host) Expire() {
	for _, r := range h.readers {
		if last := r.last.Load(); last != nil {
			r.last.Store(&reading{source: last.source})
		}
	}
}

// refresh reads a source, unless its stamp shows that it has not changed.
func (h *Host) refresh(s *hostSource, r *reader) facts.Source {
	now, last := time.Now(), r.last.Load()
	next := &reading{read: now, checked: now}
	defer r.last.Store(next)
	if s.stamp != nil {
		next.stamp = s.stamp(h)
	}
	if last != nil && next.stamp != "" && next.stamp == last.stamp && now.Sub(last.read) < stampTrusted {
		next.source, next.read = last.source, last.read
		return next.source
	}

	next.source = s.readFrom(h)
	unchanged := last != nil && last.source.Equal(next.source)
	if unchanged {
		next.source = last.source
	}
	// A device is listed a moment before all its files are there, so a change
	// is read once more before its stamp is trusted.
	if next.source.Err != nil || last != nil && !unchanged {
		next.stamp = ""
	}
	return next.source
}
