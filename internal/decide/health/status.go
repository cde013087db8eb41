package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// NotApplicable is the state of a check whose when or hosts leaves this machine
// out, or whose probe finds that the machine lacks the hardware.
const NotApplicable = probe.NotApplicable

// A Status is where one check stands.
type Status struct {
	Name    string      `json:"name"`
	State   check.State `json:"state"`
	Message string      `json:"message,omitempty"`
	// Since is when it took that state, if that is known.
	Since time.Time `json:"since,omitzero"`
	// Gate is closed too while a new gate has another writer's taint to lift.
	Gate plan.Gate `json:"gate,omitempty"`
	// Taint is the key and effect of the taint that it drives.
	Taint string `json:"taint,omitempty"`
	// Budget names what caps that taint, and Slot the Lease that is held for it.
	Budget  string `json:"budget,omitempty"`
	Slot    string `json:"slot,omitempty"`
	Waiting bool   `json:"waiting,omitempty"`
	// Until is set while a failure is latched. It is "reboot", "cleared" or a
	// duration, and then Ends is set once the cause has gone.
	Until    string        `json:"until,omitempty"`
	Ends     time.Time     `json:"ends,omitzero"`
	Flapping bool          `json:"flapping,omitempty"`
	Silence  *orders.Order `json:"silence,omitempty"`
	// FaultSince is set while it has a fault, whatever its probe says now.
	FaultSince time.Time `json:"faultSince,omitzero"`
	// Held is set while its taint waits for a return. Repeats counts the ended faults that may lead to that.
	Held    Hold `json:"held,omitempty"`
	Repeats int  `json:"repeats,omitempty"`
	// LastChance is set if its fault will be held when it ends.
	LastChance bool `json:"lastChance,omitempty"`
	// HasPast is set if its probe compares the machine with its past, which a clear resets.
	HasPast bool `json:"hasPast,omitempty"`
	// OnReturn is set if it runs only for a return.
	OnReturn bool `json:"onReturn,omitempty"`
	// Trial is set while the check's edit waits, so that State drives no key.
	Trial bool `json:"trial,omitempty"`
	// Probe identifies what it probes, so that a preview can tell whether State
	// holds for another config's check of this name.
	Probe string `json:"probe,omitempty"`
	// Judged does the same for the settings that turn the probe's runs into State.
	Judged string `json:"judged,omitempty"`
}

// Statuses returns where each configured check stands, and then each that is
// in trouble while its removal waits. Call it after [Assessment.Want].
func (a *Assessment) Statuses() []Status {
	statuses := make([]Status, 0, len(a.verdicts))
	for _, v := range a.verdicts {
		if !v.gone || v.state == check.Failing || v.memory.Held != "" {
			statuses = append(statuses, v.status())
		}
	}
	return statuses
}

func (v *verdict) status() Status {
	s := Status{Name: v.Name, State: v.state, Probe: cmp.Or(v.ProbeID, v.memory.Probe), Trial: v.trial}
	s.Judged = v.Judged()
	s.Held, s.Repeats = v.memory.Held, len(v.memory.Repeats)
	if v.state == NotApplicable && !v.memory.troubled() {
		if v.Result.State == NotApplicable && v.inScope() {
			s.Message = v.Result.Message
		}
		return s
	}
	s.Message, s.Since, s.Flapping, s.Silence = v.message, stored(v.since), v.Result.Flapping, v.silence
	s.HasPast = probe.HasPast(v.Probe)
	s.Gate, s.Slot, s.Waiting = gateOf(v.note), v.slot, v.note.Waiting
	if v.Gate != "" && s.Gate == "" {
		s.Gate = plan.GateClosed // whether it applies is not known, and it has never opened
	}
	if v.Taint != nil {
		s.Taint = plan.TaintKey(*v.Taint).Name
	}
	if v.Budget != nil {
		s.Budget = v.Budget.Name
	}
	if f := v.memory.Fault; f.Open() {
		s.FaultSince, s.Ends = f.Since, cmp.Or(f.Ends, v.ends)
		s.LastChance = v.Repeat.Count > 0 && !f.Silenced && len(recent(v.memory.Repeats, f.Since, v.Repeat.Within))+1 >= v.Repeat.Count
		if v.state == check.Failing && !v.trial {
			s.Since = f.Since
		}
	}
	s.OnReturn = v.OnReturn
	if v.latched {
		s.Until = v.Until.String()
	}
	return s
}

// OutOfScope reports whether the check's when or hosts leaves this machine out.
// If it is the probe that finds nothing to look at, there is a message.
func (s Status) OutOfScope() bool { return s.State == NotApplicable && s.Message == "" }

func gateOf(note plan.CheckNote) plan.Gate {
	if note.Blocking {
		return plan.GateClosed
	}
	return note.Gate
}

// Describe returns the state, with whatever keeps it so or keeps its taint off.
func (s Status) Describe() string {
	text := string(s.State)
	switch {
	case !s.Ends.IsZero():
		text += " until " + s.Ends.UTC().Format(time.RFC3339)
	case s.Until == "reboot" || s.Until == "cleared":
		text += " until " + s.Until
	case s.Flapping:
		text += ", flapping"
	}
	if s.Held != "" {
		text += ", held"
	}
	if s.Trial {
		text += ", on trial"
	}
	if s.Silence != nil {
		text += ", silenced"
	}
	return text
}

// Passed reports whether there is nothing to wait for in the check. If its gate
// is enough, a failure since that opened does not count.
func (s Status) Passed(gateIsEnough bool) bool {
	return s.State == check.Passing || s.State == NotApplicable || gateIsEnough && s.Gate == plan.GateOpen
}

// A Summary names the checks that need attention, as a Node's records have them.
type Summary struct {
	// Waiting has those of Failing whose taint a budget keeps off.
	Failing, Waiting, ClosedGates []string
}

// Summarize reads what [Assessment.Want] left in some records.
func Summarize(records []plan.Record) Summary {
	where := func(is func(plan.CheckNote) bool) []string {
		names := map[string]bool{}
		for _, record := range records {
			for name, note := range record.Checks {
				if is(note) {
					names[name] = true
				}
			}
		}
		return append([]string{}, slices.Sorted(maps.Keys(names))...)
	}
	return Summary{
		Failing:     where(func(n plan.CheckNote) bool { return n.Failing }),
		Waiting:     where(func(n plan.CheckNote) bool { return n.Waiting }),
		ClosedGates: where(func(n plan.CheckNote) bool { return gateOf(n) == plan.GateClosed }),
	}
}
