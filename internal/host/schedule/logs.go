package schedule

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/internal/host/prober"
	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

// backlogTime is how long Once waits for a log to be read.
const backlogTime = 30 * time.Second

// A followedLog is one log's reader, and the checks that it is serving.
type followedLog struct {
	source probe.Source
	stream *prober.Stream
	// guard makes a new reading wait for the one that it replaces.
	guard  stall.Guard
	checks []*logCheck
	stop   context.CancelFunc
}

// followLogs gives each log that the checks read one reader. It disturbs only
// the readers whose checks have changed.
func (r *Runner) followLogs(ctx context.Context) {
	wanted := map[*followedLog][]*logCheck{}
	for _, name := range slices.Sorted(maps.Keys(r.checks)) {
		if l := r.checks[name].log; l != nil {
			f := r.logOf(l.log.Source)
			wanted[f] = append(wanted[f], l)
		}
	}
	for _, f := range r.logs {
		if slices.Equal(f.checks, wanted[f]) {
			continue
		}
		f.stop()
		f.checks = wanted[f]
		if len(f.checks) > 0 {
			r.follow(ctx, f)
		}
	}
	r.logs = slices.DeleteFunc(r.logs, func(f *followedLog) bool { return len(f.checks) == 0 })
}

func (r *Runner) logOf(source probe.Source) *followedLog {
	for _, f := range r.logs {
		if reflect.DeepEqual(f.source, source) {
			return f
		}
	}
	f := &followedLog{source: source, stream: prober.NewStream(prober.Host{Root: r.HostRoot}, source), guard: stall.NewGuard(), stop: func() {}}
	r.logs = append(r.logs, f)
	return f
}

func (r *Runner) follow(ctx context.Context, f *followedLog) {
	watches := make([]prober.Watch, len(f.checks))
	for i, l := range f.checks {
		watches[i] = prober.Watch{Log: l.log, Listener: l}
	}
	ctx, f.stop = context.WithCancel(ctx)
	r.workers.Go(func() {
		withGrace(ctx, f.guard, func() struct{} {
			f.stream.Follow(ctx, watches)
			return struct{}{}
		})
	})
}

// A logCheck turns what a stream finds into a check's verdict. It implements [prober.Listener].
type logCheck struct {
	runner *Runner
	check  *running
	log    probe.Log

	// counted are the newest matches, as many as make the check fail. Only the last has its Line.
	counted    []check.Match
	unreadable error
	// bookmark is the first that a Spec has given. resumed is set once the stream has it.
	bookmark probe.Bookmark
	resumed  bool
	// decided is closed once the backlog has been read, or could not be.
	decided chan struct{}
	// review is set while the passing of time alone may change the verdict.
	review *time.Timer
}

func (l *logCheck) Matched(m check.Match) {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	if n := len(l.counted); n > 0 {
		if m.Position <= l.counted[n-1].Position {
			return // the log is being read again
		}
		l.counted[n-1].Line = ""
	} else {
		l.check.verdict.Earliest = m
	}
	l.counted = keepNewest(l.counted, m, l.log.Count)
	l.check.addMatch(m)
	l.judge()
}

func (l *logCheck) Lost(records int64) {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	l.check.verdict.Lost += records
	l.judge()
}

func (l *logCheck) Reached(at probe.Bookmark) {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	before := l.check.verdict.Bookmark
	l.check.verdict.Bookmark = at
	if l.isDecided() && l.check.ctx.Err() == nil && (before.At.IsZero() || !at.Edited.Equal(before.Edited)) {
		l.runner.onResult(l.check.spec.Name, l.check.result())
	}
}

func (l *logCheck) Resume() probe.Bookmark {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	if l.resumed {
		return probe.Bookmark{}
	}
	l.resumed = !l.bookmark.At.IsZero()
	return l.bookmark
}

func (l *logCheck) CaughtUp() { l.Unreadable(nil) }

func (l *logCheck) Unreadable(err error) {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	l.unreadable = err
	if !l.isDecided() {
		close(l.decided)
	}
	l.judge()
}

func (l *logCheck) isDecided() bool {
	select {
	case <-l.decided:
		return true
	default:
		return false
	}
}

func (l *logCheck) awaitDecision(ctx context.Context) {
	select {
	case <-l.decided:
	case <-ctx.Done():
		if !l.isDecided() {
			l.Unreadable(fmt.Errorf("its log was not read within %v", backlogTime))
		}
	}
}

// logSchedule stands in for a log check's Spec: each finding decides at once.
var logSchedule = check.Spec{FailureThreshold: 1, SuccessThreshold: 1}

func (l *logCheck) judge() {
	c, now := l.check, time.Now()
	if !l.isDecided() || c.ctx.Err() != nil {
		return
	}
	outcome := l.outcome(now)
	c.verdict.add(outcome, logSchedule, now)
	switch {
	case outcome.State == check.Failing:
		c.verdict.Since = l.counted[0].Position
	case c.verdict.State != check.Failing:
		c.verdict.Since = 0
	}
	c.verdict.Ends = time.Time{}
	if outcome.State == check.Failing && l.log.Within > 0 {
		c.verdict.Ends = l.counted[0].At.Add(l.log.Within)
	}
	l.runner.report(c)

	next := c.verdict.Ends
	if next.IsZero() && c.verdict.Flapping {
		next = c.verdict.steadyAt(logSchedule)
	}
	if next.IsZero() {
		return
	}
	if l.review == nil {
		l.review = l.runner.after(c, next.Sub(now), l.judge)
	} else {
		l.review.Reset(next.Sub(now))
	}
}

// outcome puts a known fault before an unreadable log: what was read still stands.
func (l *logCheck) outcome(now time.Time) probe.Outcome {
	failing := len(l.counted) == l.log.Count && (l.log.Within == 0 || now.Sub(l.counted[0].At) < l.log.Within)
	if !failing && l.unreadable != nil {
		return probe.Outcome{State: check.Unknown, Message: probe.Clean(l.unreadable.Error(), probe.MaxMessage)}
	}
	if failing && l.log.Count == 1 {
		return probe.Outcome{State: check.Failing, Message: l.counted[0].Line}
	}
	var window string
	if l.log.Within > 0 {
		window = fmt.Sprintf(" within %v", l.log.Within)
	}
	if failing {
		message := fmt.Sprintf("%d matching lines%s, the last: %s", l.log.Count, window, l.counted[len(l.counted)-1].Line)
		return probe.Outcome{State: check.Failing, Message: probe.Clean(message, probe.MaxMessage)}
	}
	message := "no matching line" + window
	if l.log.Count > 1 {
		message = fmt.Sprintf("fewer than %d matching lines%s", l.log.Count, window)
	}
	if lost := l.check.verdict.Lost; lost > 0 {
		message += fmt.Sprintf("; records lost: %d", lost)
	}
	return probe.Outcome{State: check.Passing, Message: message}
}
