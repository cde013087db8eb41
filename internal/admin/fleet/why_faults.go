package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
)

// addRecords makes the checks agree with the faults and holds on the Node. A
// report may be a few seconds behind those, or missing.
func (x *explainer) addRecords() {
	status := func(name string, state check.State) *health.Status {
		if x.check(name).State == "" {
			x.checks = append(x.checks, health.Status{Name: name, State: state})
		}
		return &x.checks[slices.IndexFunc(x.checks, func(s health.Status) bool { return s.Name == name })]
	}
	memories := health.Memories(x.Node)
	for _, instance := range slices.Sorted(maps.Keys(memories)) {
		memory := memories[instance]
		for _, f := range memory.OpenFaults() {
			if s := status(f.Check, check.Passing); s.State == check.Passing && !s.Trial {
				s.State, s.Message, s.Since, s.FaultSince = check.Failing, f.Message, f.Since, f.Since
			}
		}
		for _, name := range memory.Held() {
			s := status(name, check.Passing)
			s.Held, s.Repeats = memory.Checks[name].Held, len(memory.Checks[name].Repeats)
		}
	}
	for _, name := range health.Summarize(x.records.each).Failing {
		status(name, check.Failing)
	}
}

// describeHold fills in a finding about a check that is held, and has no fault now.
func (x explainer) describeHold(f *Finding, s health.Status) {
	f.Why = fmt.Sprintf("check %s is held: %s; `muster history %s` lists its faults", s.Name, s.Held.Explain(s.Repeats), x.Node.Name)
	f.Output, f.Ends = "", x.howCheckEnds(s)
}

func (x explainer) describeOut(f *Finding) {
	f.SetBy, f.Ends = "`muster out`", x.onReturn()
	if order := x.orders.Out; order != nil {
		f.Why, f.Since = "taken out "+order.Given(), cmp.Or(f.Since, order.At)
	}
}

func (x explainer) onReturn() string { return "when `muster return " + x.Node.Name + "` passes" }

// lastReturn says how a return stands, if one is under way or has failed.
func (x explainer) lastReturn() string {
	switch outcome, why := returnOf(x.Node); {
	case outcome == Returning:
		return "under way: " + why
	case why != "":
		return "the last one failed: " + why
	}
	return ""
}
