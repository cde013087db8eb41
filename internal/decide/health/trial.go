package health

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/pkg/plan"
)

// try gives a check on trial its probe's own verdict. Only a person ends its fault.
func (a *Assessment) try(v *verdict) {
	switch {
	case v.gone && (v.memory.Fault.Open() || v.before.Failing):
		v.state, v.message = check.Failing, v.memory.Fault.Message
	case v.Applies.Truth == expr.Unknown:
		v.doubtScope()
	case v.probed():
		v.takeResult()
	}
	for _, p := range a.pardons(v) {
		a.pardon(v, p)
	}
	v.discountCleared()
	if v.Gate != "" && v.inScope() {
		a.gate(v)
	}
	if v.gone && a.pardoned(v) {
		v.state = NotApplicable
	}
}

// keysOnTrial returns the keys that the record gives to each check on trial.
func (a *Assessment) keysOnTrial() map[string][]plan.Key {
	keys := map[string][]plan.Key{}
	for key, source := range a.in.Record.Keys {
		if name, ok := CheckOf(source); ok && a.in.Trial[name] {
			keys[name] = append(keys[name], key)
		}
	}
	return keys
}

// trialVotes keeps the keys of a check on trial as they were before its edit.
func (a *Assessment) trialVotes(v *verdict, keys []plan.Key, slots *Slots, cast func(plan.Key, weight, plan.Want)) {
	hold := plan.Want{State: plan.Hold, Why: "an edit to check " + v.Name + " is waiting"}
	lift := plan.Want{State: plan.Absent, Why: "check " + v.Name + " was cleared or returned"}
	if v.silence != nil {
		lift.Why = v.silenced()
	}
	terms := v.memory.Terms
	lifts := v.silence != nil || a.pardoned(v) || terms.Taint != nil && !v.memory.troubled()

	var decided plan.Key
	if v.Gate != "" && !v.memory.troubled() { // a gate never waits
		decided = plan.TaintKey(*v.Taint)
		w, want := a.taintVote(v, slots)
		want.Value = v.Taint.Value
		cast(decided, w, want)
	} else if terms.Taint != nil && !lifts {
		decided = plan.TaintKey(*terms.Taint)
		want := plan.Want{Value: terms.Taint.Value, Why: "check " + v.Name + " failed, and an edit to it is waiting"}
		w, want := a.withinBudget(v, slots, *terms.Taint, terms.Budget, want)
		cast(decided, w, want)
	}
	for _, key := range keys {
		switch {
		case key == decided:
		case key.Kind == plan.Taint && lifts:
			cast(key, wantsOff, lift)
		default:
			cast(key, undecided, hold)
		}
	}
	ready := plan.ConditionOf(a.in.Node, plan.Ready.Name)
	if f := v.memory.Fault; f.Open() && ready.Status == corev1.ConditionFalse && ready.Reason == f.Reason {
		cast(plan.Ready, undecided, hold)
	}
}
