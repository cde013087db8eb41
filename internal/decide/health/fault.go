package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// maxEndedMessage keeps a full history under 10 KiB.
const maxEndedMessage = 160

// track brings a check's fault up to date with its probe and with people's
// orders, and then its verdict with the fault.
//
// After an outage there may be much to catch up on, so it goes by time: the
// failures that an order covers, the order, the later failures, the present.
func (a *Assessment) track(v *verdict) {
	a.adopt(v)
	for _, p := range a.pardons(v) {
		a.replay(v, p.covers)
		a.pardon(v, p)
	}
	a.replay(v, func(time.Time) bool { return true })
	v.discountCleared()
	switch v.state {
	case check.Failing:
		a.failed(v, v.cause(a.in.Now))
		v.extendWindow()
	case check.Passing:
		a.passed(v, a.in.Now)
	}

	f := &v.memory.Fault
	if ends := v.latchEnd(); !ends.IsZero() && !a.in.Now.Before(ends) {
		v.memory.Cleared = max(v.memory.Cleared, f.Position, v.newestMatch().Position)
		a.end(v, Recovered, "", ends)
		v.discountCleared()
	} else {
		a.wakeAt(ends)
	}
	if !f.Open() {
		return
	}
	v.latched = v.Until != (config.Until{}) && !a.outlived(v)
	if v.state == check.Passing && f.Lasts.After(a.in.Now) {
		v.ends = f.Lasts
		a.wakeAt(f.Lasts)
	}
	if v.latched || v.state == check.Passing || v.state == NotApplicable {
		// The first cause stands, so that a restart with a wrapped log rewords nothing.
		v.state, v.message, v.runs = check.Failing, f.Message, 0
	}
}

// adopt begins a fault from a condition that node-problem-detector has raised
// and that muster is about to take over. Its line may be too old to read again.
func (a *Assessment) adopt(v *verdict) {
	key := plan.Key{Kind: plan.Condition, Name: v.Condition}
	_, ours := a.in.Record.Keys[key]
	claims := plan.Desired{TakeOver: a.in.TakeOver}
	if v.Monitor == "" || v.Until == (config.Until{}) || ours || v.memory.Fault.Open() || !claims.TakesOver(key) {
		return
	}
	c := plan.ConditionOf(a.in.Node, v.Condition)
	rival := func(other Check) bool { return other.Condition == v.Condition && other.Reason == c.Reason }
	first := slices.IndexFunc(a.in.Checks, rival)
	if first < 0 { // no rule has its reason any more
		first = slices.IndexFunc(a.in.Checks, func(other Check) bool { return other.Condition == v.Condition })
	}
	since := cmp.Or(c.LastTransitionTime.Time, a.in.Now)
	answered := !a.Memory.lastEnded(v.Name).Ended.Before(since)
	if c.Status == corev1.ConditionTrue && a.in.Checks[first].Name == v.Name && !answered {
		a.failed(v, check.Failure{Began: since, Message: c.Message})
	}
}

// replay takes in the probe's past failures, as far as one that began too late.
func (a *Assessment) replay(v *verdict, inTime func(began time.Time) bool) {
	past := v.Result.Failures
	done := len(past)
	for done > 0 && !stored(past[done-1].Ended).Equal(v.memory.Replayed) {
		done--
	}
	for _, failure := range past[done:] {
		if !inTime(failure.Began) {
			return
		}
		v.memory.Replayed = stored(failure.Ended)
		if failure.Since > 0 && failure.Since <= v.memory.Cleared {
			continue
		}
		a.failed(v, failure)
		if f := &v.memory.Fault; f.Lasts.Sub(failure.Ended) <= v.windowSlack() {
			f.Lasts = time.Time{} // this process saw the window out
		}
		if failure.Then == check.Passing {
			a.passed(v, failure.Ended)
		}
	}
}

// cause returns the failure that the probe reports now.
func (v *verdict) cause(now time.Time) check.Failure {
	cause := check.Failure{Began: v.Result.Changed, Message: v.message}
	if first := v.Result.MatchAfter(v.memory.Cleared); v.ReadsLog && first.Position > 0 {
		cause.Began = first.At
		if v.Windowed {
			cause.Began = later(first.At, v.Result.Changed) // the first may be of an earlier window
		}
		if v.Monitor != "" {
			cause.Message = first.Line // as node-problem-detector has it
		}
	}
	if cause.Began.IsZero() || cause.Began.After(now) {
		cause.Began = now
	}
	return cause
}

func (a *Assessment) failed(v *verdict, failure check.Failure) {
	f := &v.memory.Fault
	if a.outlived(v) {
		a.end(v, Rebooted, "", failure.Began)
	}
	if !f.Open() {
		since := stored(failure.Began)
		if last := a.Memory.lastEnded(v.Name); !since.After(last.Since) {
			since = last.Ended
		}
		*f = OpenFault{
			Fault:    Fault{Reason: v.Reason, Message: failure.Message, Since: since, Boot: a.Memory.Boot, Silenced: v.silence != nil},
			Position: v.newestMatch().Position,
		}
	}
	if !v.failsByLine() {
		f.Ends = time.Time{}
	}
}

func (a *Assessment) passed(v *verdict, at time.Time) {
	f := &v.memory.Fault
	switch {
	case !f.Open(), at.Before(f.Lasts):
	case a.outlived(v), v.Until == config.Until{} && v.justBooted && f.Boot != a.Memory.Boot:
		a.end(v, Rebooted, "", at)
	case v.Until == config.Until{}:
		a.end(v, Recovered, "", at)
	case v.Until.After > 0 && f.Ends.IsZero():
		f.Ends = stored(at.Add(v.Until.After))
	}
}

// outlived reports whether the reboot that a fault was waiting for has come. The
// fault still ends only when the probe has had its say: a reboot mends not all.
func (a *Assessment) outlived(v *verdict) bool {
	f := v.memory.Fault
	return f.Open() && v.Until.Reboot && f.Boot != a.Memory.Boot
}

// end moves a check's fault to the history, and holds the check if that was one too many.
func (a *Assessment) end(v *verdict, how Ending, by string, at time.Time) {
	f := v.memory.Fault.Fault
	v.memory.Fault = OpenFault{}
	f.Check, f.Ended, f.How, f.By = v.Name, later(stored(at), f.Since), how, clip(by)
	f.Message = clip(f.Message)
	a.Memory.History = append(a.Memory.History, f)
	if v.Repeat.Count == 0 || f.Silenced || how == Removed {
		return
	}
	repeats := append(recent(v.memory.Repeats, f.Since, v.Repeat.Within), f.Since)
	v.memory.Repeats = repeats[max(len(repeats)-config.MaxRepeats, 0):]
	if len(repeats) >= v.Repeat.Count {
		v.memory.Held = HeldForRepeats
	}
}

func clip(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) <= maxEndedMessage {
		return line
	}
	return strings.ToValidUTF8(line[:maxEndedMessage], "") + "…"
}

// failsByLine reports whether the check's causes are lines, each of which is gone at once.
func (v *verdict) failsByLine() bool { return v.ReadsLog && !v.Windowed }

// latchEnd returns when an until with a duration ends, as far as is known now.
func (v *verdict) latchEnd() time.Time {
	f, after := &v.memory.Fault, v.Until.After
	if !f.Open() || after == 0 {
		f.Ends = time.Time{}
		return time.Time{}
	}
	newest := v.newestMatch()
	if v.state != check.Failing || !v.failsByLine() || newest.Position == 0 {
		return f.Ends
	}
	ends := newest.At.Add(after)
	if ends.Sub(f.Ends) > after/10 { // storing each line would cost a write
		f.Ends = stored(ends)
	}
	return ends
}

// extendWindow stores when a windowed failure will end. While lines keep coming
// it stores a little more, so that they cost few writes and it is never too early.
func (v *verdict) extendWindow() {
	f, ends := &v.memory.Fault, v.Result.Ends
	switch {
	case ends.IsZero():
	case f.Lasts.IsZero():
		f.Lasts = stored(ends)
	case ends.Sub(f.Lasts) > time.Second: // two readings of a log differ by less
		f.Lasts = stored(ends.Add(v.windowSlack()))
	}
}

func (v *verdict) windowSlack() time.Duration {
	log, _ := v.Probe.(probe.Log)
	return log.Within / 10
}

func (v *verdict) newestMatch() check.Match {
	if n := len(v.Result.Matches); n > 0 {
		return v.Result.Matches[n-1]
	}
	return check.Match{}
}

// discountCleared passes a log check that fails only by lines that were cleared.
func (v *verdict) discountCleared() {
	if since := v.Result.Since; v.state == check.Failing && since > 0 && since <= v.memory.Cleared {
		v.state, v.message = check.Passing, "no match since it was cleared"
	}
}
