package prober

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/model/probe"
)

// A Listener hears what a [Stream] finds for one [probe.Log]. Its methods must not block.
type Listener interface {
	// Matched is called in order of Position. It hears the same matches again
	// whenever the log is read afresh.
	Matched(probe.Match)
	// CaughtUp says that the log is open and its backlog has been read.
	CaughtUp()
	// Unreadable holds until the next CaughtUp.
	Unreadable(error)
	// Lost counts records that were overwritten, dropped or cut short.
	Lost(records int64)
}

// A Watch is a Log and who wants to hear of it.
type Watch struct {
	Log      probe.Log
	Listener Listener
}

// A Stream reads one log for all the checks on it.
type Stream struct{ reader logReader }

// A logReader remembers, from one read to the next, what must not be counted twice.
type logReader interface {
	// read passes on the log's backlog and then each new record, until it fails or ctx ends.
	read(ctx context.Context, out *dispatcher) error
}

// NewStream returns a Stream that has not opened its log yet.
func NewStream(host Host, source probe.Source) *Stream {
	switch {
	case source.Kind == probe.KernelLog:
		return &Stream{&kernelReader{host: host}}
	case source.Kind == probe.Journal:
		return &Stream{&journalReader{host: host, directory: source.Path}}
	case source.Format != nil:
		return &Stream{&datedFileReader{host: host, path: source.Path, format: *source.Format}}
	}
	return &Stream{&fileReader{tail{host: host, path: source.Path, skipBacklog: true}}}
}

// Follow serves watches until ctx ends, and keeps trying a log that it cannot
// read. To change the watches, call it again after it has returned: a log with
// a backlog is then read afresh, and any other carries on where it was.
func (s *Stream) Follow(ctx context.Context, watches []Watch) {
	const longestPause = 15 * time.Second
	pause := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.5, Steps: 100, Cap: longestPause}
	retry := pause
	for ctx.Err() == nil {
		began := time.Now()
		out, err := newDispatcher(watches)
		if err == nil {
			err = s.reader.read(ctx, out)
		}
		if ctx.Err() != nil {
			return
		}
		for _, w := range watches {
			w.Listener.Unreadable(err)
		}
		if time.Since(began) > longestPause {
			retry = pause
		}
		select {
		case <-ctx.Done():
		case <-time.After(retry.Step()):
		}
	}
}

// A record is one entry of a log. Its bytes are valid only until the next is read.
type record struct {
	// position never falls, but records may share one.
	position int64
	at       time.Time
	text     []byte
	// A journal's entry may come from one unit, and be systemd's word on another.
	unit, aboutUnit, identifier []byte
}

// A dispatcher takes one reading of a log to its watches.
type dispatcher struct {
	watches  []Watch
	matchers []*matcher
	// live is set once the backlog has been read.
	live bool
}

func newDispatcher(watches []Watch) (*dispatcher, error) {
	groups := map[probe.Selection][]Watch{}
	var selections []probe.Selection
	for _, w := range watches {
		if groups[w.Log.Selection] == nil {
			selections = append(selections, w.Log.Selection)
		}
		groups[w.Log.Selection] = append(groups[w.Log.Selection], w)
	}
	d := &dispatcher{watches: watches}
	for _, selection := range selections {
		m, err := newMatcher(selection, groups[selection])
		if err != nil {
			return nil, fmt.Errorf("pattern: %w", err)
		}
		d.matchers = append(d.matchers, m)
	}
	return d, nil
}

func (d *dispatcher) record(r *record) {
	for _, m := range d.matchers {
		m.add(r)
	}
}

func (d *dispatcher) caughtUp() {
	if d.live {
		return
	}
	d.live = true
	for _, w := range d.watches {
		w.Listener.CaughtUp()
	}
}

func (d *dispatcher) lost(records int64) {
	for _, w := range d.watches {
		w.Listener.Lost(records)
	}
}
