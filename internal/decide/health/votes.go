package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/pkg/plan"
)

// A vote is one check's say on a key that others may share.
type vote struct {
	weight weight
	want   plan.Want
	by     *verdict
}

// A weight says which of several votes wins.
type weight int

const (
	wantsOff weight = iota
	lifting
	undecided
	unknown
	wantsOn
)

// Want adds the checks' keys and notes to desired, asking slots for what they need.
func (a *Assessment) Want(desired *plan.Desired, slots *Slots) {
	desired.Checks = map[string]plan.CheckNote{}
	votes, onTrial := map[plan.Key][]vote{}, a.keysOnTrial()
	for _, v := range a.verdicts {
		cast := func(key plan.Key, w weight, want plan.Want) {
			want.Source, want.Why = Source(v.Name), cmp.Or(want.Why, v.explain())
			votes[key] = append(votes[key], vote{w, want, v})
		}
		if v.trial {
			a.trialVotes(v, onTrial[v.Name], slots, cast)
		} else {
			a.votes(v, slots, cast)
		}
		if v.note != (plan.CheckNote{}) {
			desired.Checks[v.Name] = v.note
		}
	}
	for key, all := range votes {
		// A healthy Ready is the Registrar's to describe.
		if winner := a.tally(key, all); key != plan.Ready || winner.weight != wantsOff {
			desired.Set(key, winner.want)
		}
	}
	a.wantOut(desired)
}

func (a *Assessment) votes(v *verdict, slots *Slots, cast func(plan.Key, weight, plan.Want)) {
	applies := v.state != NotApplicable
	if v.Taint == nil || v.Budget == nil {
		v.note.Waiting = false
	}
	if v.Taint != nil && (applies || v.Gate != "" || v.memory.Held != "") {
		w, want := a.taintVote(v, slots)
		want.Value = v.Taint.Value
		cast(plan.TaintKey(*v.Taint), w, want)
	}
	if v.Condition != "" && applies {
		w, want := v.conditionVote()
		cast(plan.Key{Kind: plan.Condition, Name: v.Condition}, w, want)
	}
	if v.Required && applies {
		w, want := v.readyVote(a.in.Node)
		cast(plan.Ready, w, want)
	}
}

func (v *verdict) explain() string {
	text := "check " + v.Name + " is " + string(v.state)
	if v.state == check.Failing {
		text = "check " + v.Name + " failed"
		if v.runs > 1 {
			text += fmt.Sprintf(" %d times", v.runs)
		}
	}
	if line, _, _ := strings.Cut(v.message, "\n"); line != "" && v.state != check.Passing {
		text += ": " + line
	}
	return text
}

func (v *verdict) silenced() string { return "check " + v.Name + " is silenced " + v.silence.String() }

func (a *Assessment) taintVote(v *verdict, slots *Slots) (weight, plan.Want) {
	capped := func(state plan.State, why string) (weight, plan.Want) {
		return a.withinBudget(v, slots, *v.Taint, v.Budget, plan.Want{State: state, Why: why})
	}
	switch gate := v.note.Gate; {
	case gate == plan.GateOpen:
		return lifting, plan.Want{State: plan.Lift, Why: "gate " + v.Name + " is open"}
	case v.Gate != "" && v.state == NotApplicable:
		// The kubelet may have been given the taint, as on every other host.
		return lifting, plan.Want{State: plan.Lift, Why: "gate " + v.Name + " does not apply here"}
	case v.silence != nil:
		v.note.Waiting = false
		return wantsOff, plan.Want{State: plan.Absent, Why: v.silenced()}
	case v.memory.Held != "" && v.state != check.Failing:
		return capped(plan.Present, "check "+v.Name+" is held: "+v.memory.Held.Explain(len(v.memory.Repeats)))
	case v.Applies.Truth == expr.Unknown:
	case gate == plan.GateClosed:
		return wantsOn, plan.Want{Why: "gate " + v.Name + " is closed until its check passes"}
	case gate == plan.GateNew:
		return undecided, plan.Want{State: plan.Hold, Why: "gate " + v.Name + " is new to this Node, so it only lifts"}
	case v.state == check.Passing, v.state == check.Unknown && a.pardoned(v):
		return wantsOff, plan.Want{State: plan.Absent}
	case v.state == check.Failing:
		return capped(plan.Present, v.explain())
	}
	// Until it decides, it needs a slot only for a taint that it was keeping on.
	if v.wasTainting() || slots.Record.Keys[plan.TaintKey(*v.Taint)] == Source(v.Name) {
		return capped(plan.Hold, v.explain())
	}
	return undecided, plan.Want{State: plan.Hold}
}

// wasTainting reports whether the record has the check as a reason for its taint.
func (v *verdict) wasTainting() bool {
	return v.before.Failing && !v.before.Waiting || v.before.Gate == plan.GateClosed
}

func (a *Assessment) withinBudget(v *verdict, slots *Slots, taint corev1.Taint, budget *config.Budget, wanted plan.Want) (weight, plan.Want) {
	key := plan.TaintKey(taint)
	want, grant := slots.Limit(budget, key, wanted)
	v.slot = grant.Slot
	if grant.Answer != caps.Pending || grant.Error != "" {
		v.note.Waiting = grant.Answer != caps.Granted
	}
	switch want.State {
	case plan.Present:
		return wantsOn, want
	case plan.Absent:
		return wantsOff, want
	}
	return undecided, want
}

func (v *verdict) conditionVote() (weight, plan.Want) {
	good, bad := string(corev1.ConditionTrue), string(corev1.ConditionFalse)
	if v.Inverted {
		good, bad = bad, good
	}
	switch v.state {
	case check.Passing:
		return wantsOff, plan.Want{Value: good, Reason: v.PassReason, Message: cmp.Or(v.PassMessage, v.message)}
	case check.Unknown:
		reason := "CheckUnknown"
		if v.Monitor != "" {
			reason = v.PassReason // as node-problem-detector has it
		}
		return unknown, plan.Want{Value: string(corev1.ConditionUnknown), Reason: reason, Message: v.message}
	case check.Failing:
		want := plan.Want{Value: bad, Reason: v.Reason, Message: v.message}
		if v.Monitor != "" && v.ReadsLog {
			want.Since = v.memory.Fault.Since // the line's own time, as node-problem-detector has it
		}
		if v.note.Waiting {
			// The reason changes too, since a new message alone is not written at once.
			want.Reason += "AwaitingBudget"
			want.Message = strings.TrimSpace(v.message + " (not tainted: waiting for a budget slot)")
		}
		return wantsOn, want
	}
	return undecided, plan.Want{State: plan.Hold}
}

func (v *verdict) readyVote(node *corev1.Node) (weight, plan.Want) {
	notReady := plan.Want{Value: string(corev1.ConditionFalse), Reason: v.Reason, Message: v.explain()}
	switch _, reported := plan.Ready.Value(node); {
	case v.state == check.Passing:
		return wantsOff, plan.Want{}
	case v.state == check.Failing:
		return wantsOn, notReady
	case !reported:
		notReady.Reason = "CheckPending"
		return undecided, notReady
	}
	return undecided, plan.Want{State: plan.Hold}
}

// tally picks the vote that decides a key. The heaviest wins, and among equals
// the first in the config. Undecided checks make two exceptions.
//
// Say disk and raid share a taint that disk set, and raid never decides. When
// disk recovers the taint must go, unless raid was last known to be failing too.
//
// Say both are failing and muster restarts. They decide in any order, and if
// raid is first it must not reword the key only for disk to word it back. So the
// check that set a key holds it for as long as it might win again.
func (a *Assessment) tally(key plan.Key, votes []vote) vote {
	setter := a.in.Record.Keys[key]
	setterRecovered := slices.ContainsFunc(votes, func(v vote) bool { return v.weight == wantsOff && v.want.Source == setter })
	if setterRecovered {
		votes = slices.DeleteFunc(votes, func(v vote) bool { return v.weight == undecided && !v.by.hasStakeIn(key) })
	}
	have, there := key.Value(a.in.Node)
	best := 0
	for i, v := range votes {
		if v.weight > votes[best].weight || v.weight == votes[best].weight && v.breaksTie(votes[best], have, there) {
			best = i
		}
	}
	winner := votes[best]
	sameVerdict := key.Kind == plan.Taint || have == winner.want.Value || winner.weight == unknown
	for i, v := range votes {
		setIt := v.want.Source == setter || key == plan.Ready // which is never recorded
		mayWin := i < best || winner.weight == unknown
		if v.weight == undecided && setIt && mayWin && there && sameVerdict {
			return v
		}
	}
	return winner
}

// hasStakeIn reports whether an undecided vote is from a check that may be a
// reason for key to stay as it is.
func (v *verdict) hasStakeIn(key plan.Key) bool {
	if key.Kind == plan.Taint {
		return v.wasTainting() || v.state == check.Failing && !v.trial
	}
	return v.before.Failing
}

// breaksTie reports whether v beats an earlier vote of the same weight.
func (v vote) breaksTie(earlier vote, have string, there bool) bool {
	switch v.weight {
	case lifting: // only a gate with the taint's value can lift another writer's
		return there && v.want.Value == have
	case wantsOn: // node-problem-detector shows a condition's latest reason, and of one line the last rule's
		if v.by.Monitor == "" || !v.by.latched || !earlier.by.latched {
			return false
		}
		cameFirst := v.by.memory.Fault.Since.Before(earlier.by.memory.Fault.Since)
		if v.by.Reason == earlier.by.Reason {
			return cameFirst // the same reason again changes nothing
		}
		return !cameFirst
	}
	return false
}
