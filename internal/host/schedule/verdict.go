package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

// A check flaps when its verdict changes flapChanges times within its flap window.
const flapChanges = 10

// maxFailures is as many as a Node keeps.
const maxFailures = 20

func flapWindow(spec check.Spec) time.Duration { return max(time.Minute, 20*spec.Interval) }

// steadyTime is how long a flapping check's verdict must last to be believed.
func steadyTime(spec check.Spec) time.Duration { return max(30*time.Second, 5*spec.Interval) }

// A verdict turns a series of runs into a Result. Thresholds make the runs into
// a state, and that is reported unless it keeps changing.
type verdict struct {
	check.Result
	// streak is how many runs in a row have been last.
	last   check.State
	streak int
	// decided is what the thresholds say, and changes are its latest changes.
	decided probe.Outcome
	changes []change
	// fault is the message of the latest decision that was not a pass.
	fault string
}

type change struct {
	at time.Time
	to check.State
}

func newVerdict() verdict {
	return verdict{Result: check.Result{State: check.Undecided}, decided: probe.Outcome{State: check.Undecided}}
}

func (v *verdict) add(run probe.Outcome, spec check.Spec, now time.Time) {
	if v.First == "" && run.State != check.Undecided {
		v.First, v.FirstMessage = run.State, run.Message
	}
	v.applyThresholds(run, spec, now)
	reported := v.damp(spec, now)
	if reported.State != v.State {
		if v.State == check.Failing {
			failure := check.Failure{Began: v.Changed, Ended: now, Message: v.Message, Since: v.Since, Then: reported.State}
			v.Failures = keepNewest(v.Failures, failure, maxFailures)
		}
		v.State, v.Runs, v.Changed = reported.State, v.streak, now
		v.HasPassed = v.HasPassed || v.State == check.Passing
		v.Transitions++
	}
	v.Message = reported.Message
}

func (v *verdict) applyThresholds(run probe.Outcome, spec check.Spec, now time.Time) {
	if run.State != v.last {
		v.last, v.streak = run.State, 0
	}
	v.streak++
	needed := spec.FailureThreshold
	if run.State == check.Passing || run.State == probe.NotApplicable {
		needed = spec.SuccessThreshold
	}
	if run.State != check.Undecided && run.State != v.decided.State && v.streak >= needed {
		if v.decided.State != check.Undecided {
			v.changes = keepNewest(v.changes, change{now, run.State}, flapChanges)
		}
		v.decided.State = run.State
	}
	if run.State == v.decided.State || v.decided.State == check.Undecided {
		v.decided.Message = run.Message
	}
	if v.decided.State != check.Passing {
		v.fault = v.decided.Message
	}
}

// damp returns what to report: the decision, unless the check is flapping.
func (v *verdict) damp(spec check.Spec, now time.Time) probe.Outcome {
	if len(v.changes) < flapChanges {
		return v.decided
	}
	if v.Flapping && !now.Before(v.steadyAt(spec)) {
		v.Flapping, v.changes = false, nil
	} else if now.Sub(v.changes[0].at) <= flapWindow(spec) {
		v.Flapping = true
	}
	if !v.Flapping {
		return v.decided
	}
	held := check.Unknown // not knowing must not turn into a fault, however often it happens
	if slices.ContainsFunc(v.changes, func(c change) bool { return c.to == check.Failing }) {
		held = check.Failing
	}
	message := fmt.Sprintf("flapping, so %s until it is steady for %v: %s", held, steadyTime(spec), v.fault)
	return probe.Outcome{State: held, Message: probe.Clean(message, probe.MaxMessage)}
}

// steadyAt is when a flapping check will be believed again, if it changes no more.
func (v *verdict) steadyAt(spec check.Spec) time.Time {
	return v.changes[len(v.changes)-1].at.Add(steadyTime(spec))
}

// keepNewest appends an item, and drops the oldest past a limit.
func keepNewest[T any](items []T, item T, limit int) []T {
	items = append(items, item)
	return items[max(len(items)-limit, 0):]
}
