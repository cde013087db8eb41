package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/sleep"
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
	// Reached says how far a file has been read, just before the matches up to there.
	Reached(probe.Bookmark)
	// Resume returns, once, where an earlier process left the file. It is asked at each read.
	Resume() probe.Bookmark
}

// A Watch is a Log and who wants to hear of it.
type Watch struct {
	Log      probe.Log
	Listener Listener
}

// A Stream reads one log for all the checks on it.
type Stream struct {
	host   Host
	source probe.Source
	disks  disks
	// read passes on the log's backlog and then each new record, until it fails or
	// ctx ends. It remembers, from one call to the next, what must not be counted twice.
	read func(ctx context.Context, out *dispatcher) error
}

// NewStream returns a Stream that has not opened its log yet.
func NewStream(host Host, source probe.Source) *Stream {
	s := &Stream{host: host, source: source, disks: disks{host: host}}
	switch source.Kind {
	case probe.KernelLog:
		s.read = (&kernelReader{host: host}).read
	case probe.Journal:
		s.read = (&journalReader{host: host, directory: source.Path}).read
	default:
		s.read = (&fileReader{stream: s, tail: tail{host: host, path: source.Path, skipBacklog: true}}).read
	}
	return s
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
		out, err := s.newDispatcher(watches)
		if err == nil {
			err = s.read(ctx, out)
		}
		if ctx.Err() != nil {
			return
		}
		err = s.withPathAdvice(err)
		for _, w := range watches {
			w.Listener.Unreadable(err)
		}
		if time.Since(began) > longestPause {
			retry = pause
		}
		sleep.For(ctx, retry.Step())
	}
}

// withPathAdvice is for a monitor's logPath that the host does not have. It was
// written for node-problem-detector's pod, which mounts /var/log where it likes.
func (s *Stream) withPathAdvice(err error) error {
	onHost := func(path string) bool {
		path, err := s.host.locate(path)
		return err == nil && exists(path)
	}
	imported := s.source.Format != nil || s.source.Kind == probe.Journal && s.source.Path != ""
	if !imported || errors.Is(err, fs.ErrPermission) || onHost(s.source.Path) || !onHost("/var/log") {
		return err
	}
	// The longest tail of the path that the host has, at its root or among its logs.
	var likely string
	for rest := s.source.Path[1:]; rest != "" && likely == ""; _, rest, _ = strings.Cut(rest, "/") {
		for _, dir := range []string{"/", "/var/log/", "/run/log/"} {
			if likely == "" && onHost(dir+rest) {
				likely = dir + rest
			}
		}
	}
	likely = cmp.Or(likely, "/var/log/"+filepath.Base(s.source.Path))
	if likely == s.source.Path {
		return err
	}
	return fmt.Errorf("the host has no %s; if that logPath is a path in node-problem-detector's pod, give the host's, which is likely %s", s.source.Path, likely)
}

// A record is one entry of a log. Its bytes are valid only until the next is read.
type record struct {
	// position never falls, but records may share one.
	position int64
	at       time.Time
	text     []byte
	// fromProgram is set for a kernel record that is not the kernel's own.
	fromProgram bool
	// A journal's entry may come from one unit, and be systemd's word on another.
	unit, aboutUnit, identifier []byte
}

// A dispatcher takes one reading of a log to its watches.
type dispatcher struct {
	watches  []Watch
	matchers []*matcher
	format   *lineFormat

	mu sync.Mutex
	// told is the last that the watches heard of whether the log can be read.
	told string
}

func (s *Stream) newDispatcher(watches []Watch) (*dispatcher, error) {
	format, err := newLineFormat(s.host, s.source)
	if err != nil {
		return nil, err
	}
	d := &dispatcher{watches: watches, format: format}
	for _, w := range watches {
		i := slices.IndexFunc(d.matchers, func(m *matcher) bool { return m.selection == w.Log.Selection })
		if i < 0 {
			i, d.matchers = len(d.matchers), append(d.matchers, newMatcher(w.Log.Selection, format))
		}
		if err := s.watch(d.matchers[i], w); err != nil {
			return nil, fmt.Errorf("pattern: %w", err)
		}
	}
	return d, nil
}

// watch has m tell w of its matches.
func (s *Stream) watch(m *matcher, w Watch) error {
	re, err := w.Log.Compile()
	if err != nil {
		return err
	}
	var excused bool
	if w.Log.UnlessAfter != "" {
		excuse, err := regexp.Compile(w.Log.UnlessAfter)
		if err != nil {
			return err
		}
		m.addPattern(excuse, func(record) { excused = true })
	}
	if w.Log.HostDisks {
		s.disks.survey() // a disk may be gone by the time that a line names it
	}
	var position int64
	m.addPattern(re, func(r record) {
		if excused || w.Log.HostDisks && s.disks.isForeign(r.text) {
			excused = false
			return
		}
		position = max(r.position, position+1)
		line := string(r.text[:min(len(r.text), probe.MaxMessage+utf8.UTFMax)])
		if w.Log.Suffix != "" {
			line += "; " + w.Log.Suffix
		}
		w.Listener.Matched(probe.Match{Position: position, At: r.at, Line: probe.Clean(line, probe.MaxMessage)})
	})
	return nil
}

func (d *dispatcher) record(r *record) {
	for _, m := range d.matchers {
		m.add(r)
	}
}

// caughtUp says that all there is has been read.
func (d *dispatcher) caughtUp() { d.tell(d.format.problem()) }

// tell passes on why the log cannot be read, or nil, if that is news. Any goroutine may call it.
func (d *dispatcher) tell(problem error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if fmt.Sprint(problem) == d.told {
		return
	}
	d.told = fmt.Sprint(problem)
	for _, w := range d.watches {
		if problem == nil {
			w.Listener.CaughtUp()
		} else {
			w.Listener.Unreadable(problem)
		}
	}
}

func (d *dispatcher) lost(records int64) {
	for _, w := range d.watches {
		w.Listener.Lost(records)
	}
}
