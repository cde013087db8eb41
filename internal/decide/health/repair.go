package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
)

// A Return is an agent's answer to the latest order to return.
type Return struct {
	// Given is the time on the order.
	Given time.Time   `json:"given"`
	State ReturnState `json:"state"`
	// Passed has the onReturn checks that have passed, and Running the one that is at it.
	Passed  []string `json:"passed,omitempty"`
	Running string   `json:"running,omitempty"`
	// Why says what it waits for, or why it failed.
	Why string `json:"why,omitempty"`
}

// A ReturnState says how far a return has come.
type ReturnState string

// The states of a return.
const (
	Proving      ReturnState = "proving"
	ReturnPassed ReturnState = "passed"
	ReturnFailed ReturnState = "failed"
)

// OrderSource is the source of the keys that follow from an order, and from no config.
const OrderSource = "order"

// beginReturn takes up a new order, once every log has been read to its end:
// the order is about lines that may not have been seen yet.
func (a *Assessment) beginReturn() {
	order := a.in.Orders.Return
	unread := func(v *verdict) bool {
		return v.ReadsLog && v.probed() && cmp.Or(v.Result.State, check.Undecided) == check.Undecided
	}
	a.Memory.Return = a.in.Memory.Return
	if order != nil && !order.At.Equal(a.Memory.Return.Given) && !slices.ContainsFunc(a.verdicts, unread) {
		a.returnBegins, a.Memory.Return = true, Return{Given: order.At, State: Proving}
	}
}

// answering reports whether the memory's Return is about the order on the Node.
func (a *Assessment) answering() bool {
	order := a.in.Orders.Return
	return order != nil && order.At.Equal(a.Memory.Return.Given)
}

// prove takes a return as far as the verdicts allow.
func (a *Assessment) prove() {
	r := &a.Memory.Return
	if !a.answering() {
		// Only a failure is worth keeping, and only while it explains something.
		troubled := a.out || slices.ContainsFunc(a.verdicts, func(v *verdict) bool { return v.memory.troubled() })
		if r.State != ReturnFailed || !troubled {
			*r = Return{}
		}
		return
	}
	if r.State != Proving {
		return
	}
	if r.State, r.Why = ReturnPassed, ""; !a.in.Orders.Return.Force {
		if r.State, r.Why = a.burnIn(r); r.State == ReturnPassed {
			r.State, r.Why = a.otherChecks()
		}
	}
	if r.State == ReturnPassed {
		for _, v := range a.verdicts {
			v.memory.Held, v.memory.Repeats = "", nil
		}
	}
}

// burnIn goes through the onReturn checks, one at a time.
//
// A check stays among the probes until the Node has its pass, or the result
// would be gone before it was stored and an hour's work done again.
func (a *Assessment) burnIn(r *Return) (ReturnState, string) {
	interrupted := r.Running
	r.Running = ""
	for _, v := range a.verdicts {
		if !v.OnReturn || v.Applies.Truth == expr.False || slices.Contains(r.Passed, v.Name) {
			continue
		}
		switch {
		case v.Applies.Truth == expr.Unknown:
			return ReturnFailed, "cannot tell whether check " + v.Name + " applies here: " + v.Applies.Reasons[0]
		case a.rebooted && interrupted == v.Name:
			// A burn-in that takes the machine down would do so again, for ever.
			v.state, v.message = check.Failing, "the machine restarted while it ran"
		default:
			v.demand = r.Given.Format(time.RFC3339Nano)
			v.state, v.message = check.Undecided, "running for a return"
			if result := v.Result; result.Demand == v.demand && result.State != check.Undecided || v.Probe == nil {
				v.state, v.message, v.since = result.State, result.Message, result.Changed
			}
		}
		switch v.state {
		case check.Undecided:
			r.Running = v.Name
			return Proving, "check " + v.Name + " is running"
		case check.Failing:
			a.failed(v, check.Failure{Began: a.in.Now, Message: v.message})
			v.memory.Fault.Message = v.message // each run is news
			return ReturnFailed, clip(v.explain())
		case check.Unknown:
			return ReturnFailed, clip(v.explain())
		}
		a.passed(v, a.in.Now)
		r.Passed = append(slices.Clone(r.Passed), v.Name)
	}
	return ReturnPassed, ""
}

func (a *Assessment) otherChecks() (state ReturnState, why string) {
	state = ReturnPassed
	for _, v := range a.verdicts {
		switch {
		case v.trial && v.memory.Fault.Open():
			return ReturnFailed, clip("check " + v.Name + " failed: " + v.memory.Fault.Message)
		case v.trial, v.OnReturn, v.state == check.Passing, v.state == NotApplicable, v.note.Gate == plan.GateOpen:
		case v.state != check.Undecided, v.Applies.Truth == expr.Unknown:
			return ReturnFailed, clip(v.explain())
		case state == ReturnPassed:
			state, why = Proving, "check "+v.Name+" has yet to decide"
		}
	}
	return state, why
}

// jointReturn is the state of a return over all the agents on the Node that have checks.
func (a *Assessment) jointReturn() ReturnState {
	joint := a.Memory.Return.State
	for instance, m := range Memories(a.in.Node) {
		switch {
		case instance == a.in.Instance || m.Boot == "":
		case !m.Return.Given.Equal(a.Memory.Return.Given) || m.Return.State == Proving:
			return Proving
		case m.Return.State == ReturnFailed && joint != Proving:
			joint = ReturnFailed
		}
	}
	return joint
}

// wantOut keeps the Node out until a return passes. The keys are in no record,
// so that neither a cleanup nor an older agent takes them off.
func (a *Assessment) wantOut(desired *plan.Desired) {
	want := func(key plan.Key, state plan.State, value, why string) {
		desired.Set(key, plan.Want{State: state, Value: value, Source: OrderSource, Why: why, Shared: true})
	}
	taint, annotation := plan.TaintKey(orders.OutTaint), plan.Key{Kind: plan.Annotation, Name: orders.OutAnnotation}
	if order := a.in.Orders.Out; order != nil {
		want(taint, plan.Present, "", "taken out "+order.Given())
	} else if former := a.in.Last.Before(a.in.Node); former != nil && orders.IsOut(former) {
		const why = "the Node was out when it was deleted"
		want(taint, plan.Present, "", why)
		if text, ok := annotation.Value(former); ok {
			want(annotation, plan.Present, text, why)
		}
	}
	if !a.answering() {
		return
	}
	state := a.jointReturn()
	why := "the return " + string(state)
	if state != Proving {
		want(plan.Key{Kind: plan.Annotation, Name: orders.ReturnAnnotation}, plan.Absent, "", why)
	}
	if state == ReturnPassed {
		want(taint, plan.Absent, "", why)
		want(annotation, plan.Absent, "", why)
	}
}
