package health

import (
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
)

// A pardon is a person's word that a fault is over: a clear, or a return.
type pardon struct {
	orders.Order
	how Ending
	// covers reports whether something that happened at a time came before the order.
	covers func(time.Time) bool
}

// inTouch is a little more than the longest time between an agent's passes.
const inTouch = 90 * time.Second

// newPardon works out what an order covers. What happened after it is a new
// fault, but its time is by another machine's clock. So an agent that sees an
// order arrive goes by that, and only one that was away goes by the time on it.
func (a *Assessment) newPardon(annotation string, order orders.Order, how Ending) pardon {
	last, upTo := a.in.Last, order.At
	arrived := last.Node != nil && last.Node.Annotations[annotation] != a.in.Node.Annotations[annotation]
	if arrived {
		upTo = later(upTo, last.At)
	}
	justNow := arrived && a.in.Now.Sub(last.At) < inTouch
	return pardon{order, how, func(t time.Time) bool { return justNow || !stored(t).After(upTo) }}
}

// pardons returns the orders that are to be obeyed now. Each is returned once.
func (a *Assessment) pardons(v *verdict) (due []pardon) {
	order, given := a.in.Orders.Clears[v.Name]
	// A log has yet to be read to its end, or a probe to say whether the cause is still there.
	waits := v.state == check.Undecided && v.probed() && (v.ReadsLog || v.Until == config.Until{})
	switch {
	case !given:
		v.memory.ClearGiven = time.Time{}
	case !order.At.Equal(v.memory.ClearGiven) && !waits:
		v.memory.ClearGiven = order.At
		due = append(due, a.newPardon(orders.ClearAnnotation(v.Name), order, Cleared))
	}
	if a.returnBegins {
		due = append(due, a.newPardon(orders.ReturnAnnotation, *a.in.Orders.Return, Returned))
	}
	return due
}

// pardon obeys an order. A clear or a forced return ends any fault whose probe
// does not gainsay it. Any other return ends only what the probe could not.
func (a *Assessment) pardon(v *verdict, p pardon) {
	f := v.memory.Fault
	for _, match := range v.Result.Matches {
		if v.ReadsLog && p.covers(match.At) {
			v.memory.Cleared = max(v.memory.Cleared, match.Position)
		}
	}
	needsProof := p.how == Returned && !p.Force
	if !needsProof && v.memory.Held == HeldForProof {
		v.memory.Held = ""
	}
	causeIsThere := v.state == check.Failing && !v.ReadsLog && !v.trial
	switch {
	case !f.Open() || !p.covers(f.Since):
		return
	case needsProof && (causeIsThere || v.Until == config.Until{} && !v.ReadsLog):
		return
	case causeIsThere && v.inScope():
		return
	case causeIsThere:
		v.state = NotApplicable // only the fault kept it here
	}
	v.memory.Cleared = max(v.memory.Cleared, f.Position)
	a.end(v, p.how, p.By, a.in.Now)
	if needsProof && v.memory.Held == "" && v.Taint != nil && !a.out {
		v.memory.Held = HeldForProof
	}
}

// pardoned reports whether a person ended the check's last fault. Its taint then
// goes even if the probe cannot look.
func (a *Assessment) pardoned(v *verdict) bool {
	how := a.Memory.lastEnded(v.Name).How
	return !v.memory.troubled() && (how == Cleared || how == Returned)
}
