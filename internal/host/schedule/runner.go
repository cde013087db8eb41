// Package schedule runs probes on their schedules, and turns what they find into steady verdicts.
package schedule

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/host/prober"
	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

const (
	// grace is how long a probe gets, past its timeout, to clean up and return.
	grace = 250 * time.Millisecond
	// matchPace is the least time between two reports of a check's matches.
	matchPace = time.Second
	// maxMatches is how many of its matches a Result has.
	maxMatches = 16
)

// A Runner runs checks, each on its own schedule. It is safe for concurrent use.
type Runner struct {
	// HostRoot is where the host's files are. Set it before Start.
	HostRoot string

	onResult func(name string, result check.Result)

	mu      sync.Mutex
	checks  map[string]*running
	logs    []*followedLog
	node    *corev1.Node
	workers sync.WaitGroup
}

// running is one check. The Runner's mutex guards it.
type running struct {
	spec    check.Spec
	verdict verdict
	guard   stall.Guard
	// ctx ends when the check is removed or changed.
	ctx  context.Context
	stop context.CancelFunc
	// prober is set if the probe polls the machine, and log if it is a log.
	prober prober.Prober
	log    *logCheck
	// recalled asks for a run at once, with a new past.
	recalled chan struct{}

	// reported is the last Result that onResult got, and nextMatchReport the
	// earliest that new matches alone may cause another.
	reported        check.Result
	nextMatchReport time.Time
	reportPending   bool
}

// NewRunner returns a Runner that calls onResult at a check's first result,
// when its state changes, and when it has new matches or lost records: at once,
// and then once a second at most. onResult must neither block nor call the Runner.
func NewRunner(onResult func(name string, result check.Result)) *Runner {
	return &Runner{onResult: onResult}
}

// Start makes specs the checks that run, until ctx ends. One that has not
// changed carries on; any other starts undecided, with a run at once.
func (r *Runner) Start(ctx context.Context, specs []check.Spec) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.checks
	r.checks = make(map[string]*running, len(specs))
	for _, spec := range specs {
		old := before[spec.Name]
		if old != nil && reflect.DeepEqual(old.spec, withoutPast(spec)) {
			old.recall(spec)
			r.checks[spec.Name] = old
			delete(before, spec.Name)
			continue
		}
		c := r.add(ctx, spec)
		if old != nil {
			c.inherit(old)
		}
		switch {
		case spec.Demand != "":
			r.workers.Go(func() { r.run(c) })
		case c.log == nil:
			r.workers.Go(func() { r.repeat(c) })
		}
	}
	for _, c := range before {
		c.stop()
	}
	r.followLogs(ctx)
}

// Once runs each check one time, and lets that run decide. A log's backlog decides for it.
// It leaves out a check that is on demand, which may take an hour and load the machine.
func (r *Runner) Once(ctx context.Context, specs []check.Spec) {
	r.mu.Lock()
	r.checks = make(map[string]*running, len(specs))
	var logChecks []*logCheck
	for _, spec := range specs {
		if spec.Demand != "" {
			continue
		}
		spec.FailureThreshold, spec.SuccessThreshold = 1, 1
		c := r.add(ctx, spec)
		if c.log == nil {
			r.workers.Go(func() { r.run(c) })
		} else {
			logChecks = append(logChecks, c.log)
		}
	}
	reading, stopReading := context.WithTimeout(ctx, backlogTime)
	r.followLogs(reading)
	r.mu.Unlock()

	for _, l := range logChecks {
		l.awaitDecision(reading)
	}
	stopReading()
	r.Wait()
}

// Wait returns when the checks' contexts have ended and their probes are killed.
func (r *Runner) Wait() { r.workers.Wait() }

func (r *Runner) add(ctx context.Context, spec check.Spec) *running {
	c := &running{spec: withoutPast(spec), recalled: make(chan struct{}, 1), prober: prober.For(spec.Probe), guard: stall.NewGuard(), verdict: newVerdict()}
	c.ctx, c.stop = context.WithCancel(ctx)
	c.verdict.Past = spec.Past
	c.reported = c.verdict.Result
	if log, ok := spec.Probe.(probe.Log); ok {
		c.log = &logCheck{runner: r, check: c, log: log, bookmark: spec.Bookmark, decided: make(chan struct{})}
	}
	r.checks[spec.Name] = c
	return c
}

// inherit takes over from the check of the same name that a reload has changed.
func (c *running) inherit(old *running) {
	c.verdict.HasPassed, c.verdict.Transitions = old.verdict.HasPassed, old.verdict.Transitions
	// The same probe would get stuck as the old one may be. Another must not wait for it.
	if reflect.DeepEqual(old.spec.Probe, c.spec.Probe) {
		c.guard, c.prober = old.guard, old.prober
		c.verdict.Failures = old.verdict.Failures
	}
}

func (r *Runner) repeat(c *running) {
	tick := time.NewTicker(c.spec.Interval)
	defer tick.Stop()
	for {
		r.run(c)
		select {
		case <-c.ctx.Done():
			return
		case <-tick.C:
		case <-c.recalled:
		}
	}
}

func (r *Runner) run(c *running) {
	condition, ok := c.spec.Probe.(check.NodeCondition)
	if !ok {
		r.poll(c)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record(c, condition.Read(r.node))
}

func (r *Runner) poll(c *running) {
	past, ready := r.pastFor(c)
	if !ready {
		return
	}
	began := time.Now()
	limit, cancel := context.WithTimeout(c.ctx, c.spec.Timeout)
	defer cancel()
	outcome, answered := withGrace(limit, c.guard, func() probe.Outcome { return c.prober.Run(limit, prober.Host{Root: r.HostRoot, Past: past}) })
	if !answered || limit.Err() != nil {
		outcome = timedOut(c.spec.Probe, c.spec.Timeout)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.keepNotes(past, &outcome) {
		return
	}
	c.verdict.Duration = time.Since(began)
	if plugin, ok := c.spec.Probe.(probe.Plugin); ok && plugin.Temporary && outcome.State != check.Passing && c.ctx.Err() == nil {
		c.addMatch(check.Match{Position: int64(prober.SinceBoot()), At: time.Now(), Line: outcome.Message})
	}
	r.record(c, outcome)
}

func timedOut(p probe.Probe, timeout time.Duration) probe.Outcome {
	outcome := probe.Outcome{State: check.Failing, Message: fmt.Sprintf("timed out after %v", timeout)}
	switch p.(type) {
	case probe.Plugin, probe.Systemd, probe.FileAbsent, probe.Sysfs, probe.Devices, probe.NvidiaSmi, probe.NVMe: // silence is not what these look for
		outcome.State = check.Unknown
	}
	return outcome
}

// withGrace returns what call returns, or false if it outlasts ctx by more than the grace.
func withGrace[T any](ctx context.Context, guard stall.Guard, call func() T) (T, bool) {
	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })()
	return stall.Do(patience, guard, call)
}

func (c *running) addMatch(m check.Match) {
	c.verdict.Matches = keepNewest(c.verdict.Matches, m, maxMatches)
	c.verdict.Total++
}

func (r *Runner) record(c *running, outcome probe.Outcome) {
	if c.ctx.Err() != nil {
		return // stopping is not failing
	}
	limit := probe.MaxMessage
	if _, ok := c.spec.Probe.(probe.Plugin); ok {
		limit = probe.MaxPluginOutput // it has applied its own
	}
	outcome.Message = probe.Clean(outcome.Message, limit)
	c.verdict.add(outcome, c.spec, time.Now())
	r.report(c)
}

// report calls onResult if there is anything new, or arranges to if it is too soon.
func (r *Runner) report(c *running) {
	latest, last := &c.verdict.Result, &c.reported
	changed := latest.State != last.State || latest.First != last.First || latest.Flapping != last.Flapping || latest.Past != last.Past
	counted := latest.Total != last.Total || latest.Lost != last.Lost
	wait := time.Until(c.nextMatchReport)
	switch {
	case changed || counted && wait <= 0:
		if latest.Total != last.Total || !changed {
			c.nextMatchReport = time.Now().Add(matchPace)
		}
		c.reported = c.result()
		r.onResult(c.spec.Name, c.reported)
	case counted && !c.reportPending:
		c.reportPending = true
		r.after(c, wait, func() {
			c.reportPending = false
			r.report(c)
		})
	}
}

// after calls do with the mutex held, unless the check has stopped by then.
func (r *Runner) after(c *running, wait time.Duration, do func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if c.ctx.Err() == nil {
			do()
		}
	})
}

func (c *running) result() check.Result {
	result := c.verdict.Result
	result.Demand = c.spec.Demand
	result.Matches, result.Failures = slices.Clone(result.Matches), slices.Clone(result.Failures)
	return result
}

// Observe shows the latest Node to the checks that read its conditions. A
// changed condition counts as a run at once.
func (r *Runner) Observe(_ context.Context, node *corev1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	replaced := r.node != nil && node != nil && r.node.UID != node.UID
	r.node = node
	for _, c := range r.checks {
		condition, ok := c.spec.Probe.(check.NodeCondition)
		if !ok {
			continue
		}
		if replaced { // what was said of the old Node must not open the new one's gate
			transitions := c.verdict.Transitions
			c.verdict = newVerdict()
			c.verdict.Transitions = transitions
			c.reported = c.verdict.Result
		}
		if outcome := condition.Read(node); outcome.State != c.verdict.last {
			r.record(c, outcome)
		}
	}
}

// ForgetPasses clears HasPassed for the checks that are not passing now.
func (r *Runner) ForgetPasses() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.checks {
		c.verdict.HasPassed = c.verdict.State == check.Passing
	}
}

// Results returns where each check stands.
func (r *Runner) Results() map[string]check.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[string]check.Result, len(r.checks))
	for name, c := range r.checks {
		results[name] = c.result()
	}
	return results
}
