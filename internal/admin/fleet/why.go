package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// An Explanation says why a Node is as it is.
type Explanation struct {
	Node   string        `json:"node"`
	Agents []Agent       `json:"agents"`
	Pause  *orders.Order `json:"pause,omitempty"`
	// Return says how one stands that is under way, or has failed.
	Return   string    `json:"return,omitempty"`
	Findings []Finding `json:"findings"`
	Warnings []string  `json:"warnings,omitempty"`
	// Names has what else could have been asked about, for a hint.
	Names []string `json:"-"`
}

// A Finding explains one key or check.
type Finding struct {
	// Kind is a key's kind, or "check".
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// State is "present", why a key is not written, or a check's state.
	State string    `json:"state"`
	SetBy string    `json:"setBy,omitempty"`
	Check string    `json:"check,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Why   string    `json:"why,omitempty"`
	// Output is what the check's probe printed.
	Output string `json:"output,omitempty"`
	Slot   string `json:"slot,omitempty"`
	// Ends says what would end it.
	Ends string `json:"ends,omitempty"`
}

const present = "present"

// An explainer puts the accounts of a Node's agents together.
type explainer struct {
	Host
	records records
	orders  orders.Orders
	checks  []health.Status
	keys    []plan.Change
	capped  []health.Capped
}

// Explain is for a snapshot of one host. It covers each taint, each check that is not passing and
// each key that is not written. If key is not empty, it covers whatever has that name, in any state.
func (s Snapshot) Explain(key string) (result Explanation, err error) {
	err = s.Hosts(func(host Host) { result = host.explain(key, s.Taken, s.Unread) })
	return result, err
}

func (h Host) explain(key string, now time.Time, unread error) Explanation {
	given := orders.Read(h.Node, now)
	x := explainer{Host: h, records: readRecords(h.Node), orders: given}
	for _, r := range h.Reports {
		x.checks, x.keys, x.capped = append(x.checks, r.Checks...), append(x.keys, r.Keys...), append(x.capped, r.Capped...)
	}
	x.addRecords()
	result := Explanation{Node: h.Node.Name, Agents: agentsOf(h.Reports, now), Pause: given.Pause, Return: x.lastReturn(), Findings: []Finding{}}
	result.Warnings, result.Names = append(x.warnings(now, unread), given.Malformed...), h.names()

	findings := slices.Concat(x.taints(), x.otherChecks(key), x.unwritten(given.Pause != nil), x.named(key))
	sorting.Sort(findings, func(a, b Finding) int { return x.rank(a) - x.rank(b) })
	for _, f := range findings {
		bare, _, _ := strings.Cut(f.Name, ":")
		if key == "" || key == f.Name || key == bare || key == f.Check {
			result.Findings = append(result.Findings, f)
		}
	}
	return result
}

func (x explainer) warnings(now time.Time, unread error) (warnings []string) {
	if err := errors.Join(unread, x.records.err); err != nil {
		warnings = append(warnings, err.Error())
	} else if len(x.Reports) == 0 && len(x.records.each) > 0 {
		warnings = append(warnings, "its agent has no report, so this is only what the Node itself says")
	}
	for _, r := range x.Reports {
		if r.Stale(now) {
			warnings = append(warnings, "its agent has stopped reporting; until it runs again, nothing that it set will change")
		}
		if r.Shortened {
			warnings = append(warnings, "its report is too long to be whole; `muster status` on the machine has the rest")
		}
	}
	return warnings
}

func (x explainer) taints() (findings []Finding) {
	for _, t := range x.Node.Spec.Taints {
		key := plan.TaintKey(t)
		f := Finding{Kind: string(plan.Taint), Name: key.Name, Value: t.Value, State: present}
		if t.TimeAdded != nil {
			f.Since = t.TimeAdded.UTC()
		}
		switch _, ours := x.records.keys[key]; {
		case ours:
			x.describeOwned(&f, key)
		case t.MatchTaint(&orders.OutTaint):
			x.describeOut(&f)
		default:
			x.describeForeignTaint(&f, t)
		}
		findings = append(findings, f)
	}
	return findings
}

// describeOwned fills in a key that muster set.
func (x explainer) describeOwned(f *Finding, key plan.Key) {
	source := x.records.keys[key]
	f.SetBy, f.Why = "muster, from "+source, x.reported(key).Why
	f.Ends = "when the agent no longer wants it; removing it by hand is undone"
	if i := slices.IndexFunc(x.capped, func(c health.Capped) bool { return c.Taint == key.Name && c.Slot != "" }); i >= 0 {
		f.Slot = x.describeSlot(x.capped[i])
	}
	name, fromCheck := health.CheckOf(source)
	if !fromCheck {
		return
	}
	f.SetBy, f.Check = "muster, for check "+name, name
	status := x.check(name)
	f.Output, f.Ends = status.Message, x.howCheckEnds(status)
	if f.Since.IsZero() {
		f.Since = status.Since
	}
	if key.Kind != plan.Taint {
		if status.State == check.Passing {
			f.Ends = ""
		}
		return
	}
	if status.Held != "" && status.FaultSince.IsZero() {
		x.describeHold(f, status)
	}
	if _, silenced := x.orders.Silences[name]; silenced && x.orders.Pause != nil {
		f.Ends = "when the pause ends: the check is silenced, and a paused agent lifts no taint"
	} else {
		f.Ends += fmt.Sprintf("; `muster silence %s --check %s --for 1h` lifts it meanwhile", x.Node.Name, name)
	}
}

func (x explainer) reported(key plan.Key) plan.Change {
	if i := slices.IndexFunc(x.keys, func(c plan.Change) bool { return c.Key == key }); i >= 0 {
		return x.keys[i]
	}
	return plan.Change{}
}

func (x explainer) check(name string) health.Status {
	if i := slices.IndexFunc(x.checks, func(s health.Status) bool { return s.Name == name }); i >= 0 {
		return x.checks[i]
	}
	return health.Status{Name: name}
}

func (x explainer) describeSlot(c health.Capped) string {
	name := c.Slot
	if i := slices.IndexFunc(x.Slots, func(s budget.Slot) bool { return s.Name == c.Slot }); i >= 0 {
		name = x.Slots[i].String()
	}
	if c.Waiting {
		name = "none is free"
	}
	return fmt.Sprintf("%s; budget %s allows %s", name, c.Budget.Name, c.Budget.Cap())
}

func (x explainer) howCheckEnds(s health.Status) string {
	clearing := fmt.Sprintf("on `muster clear %s --check %s`", x.Node.Name, s.Name)
	switch {
	case s.Held != "", s.OnReturn:
		return x.onReturn()
	case s.LastChance:
		return x.onReturn() + ", since it keeps coming back"
	case !s.Ends.IsZero():
		return "at " + s.Ends.UTC().Format(time.RFC3339) + ", or " + clearing
	case s.Until == "reboot":
		return "at the next reboot, or " + clearing
	case s.Until == "cleared":
		return clearing
	case s.Until != "":
		return s.Until + " after its cause has gone"
	case s.State == check.Unknown && s.FaultSince.IsZero():
		return "when its probe can look again"
	case s.State == check.Unknown:
		return "when the check passes, or " + clearing
	case s.Flapping:
		return "when the check has stopped flapping, and passes"
	case s.HasPast:
		return "when the check passes, or " + clearing + ", which accepts the machine as it is"
	}
	return "when the check passes"
}

// otherChecks covers the checks that no taint on the Node has been put down to.
func (x explainer) otherChecks(named string) (findings []Finding) {
	for _, s := range x.checks {
		covered := slices.ContainsFunc(x.Node.Spec.Taints, func(t corev1.Taint) bool { return x.records.keys[plan.TaintKey(t)] == health.Source(s.Name) })
		if covered || s.Passed(false) && s.Silence == nil && s.Held == "" && s.Name != named {
			continue
		}
		f := Finding{Kind: "check", Name: s.Name, Check: s.Name, State: s.Describe(), Since: s.Since, Output: s.Message}
		if !s.Passed(false) {
			f.Ends = x.howCheckEnds(s)
		}
		if s.Held != "" && s.FaultSince.IsZero() {
			x.describeHold(&f, s)
		}
		if s.Silence != nil {
			f.Why = "it is silenced " + s.Silence.String()
		}
		if i := slices.IndexFunc(x.capped, func(c health.Capped) bool { return c.Taint == s.Taint && c.Budget.Name == s.Budget }); i >= 0 {
			f.Slot = x.describeSlot(x.capped[i])
		}
		findings = append(findings, f)
	}
	return findings
}

// unwritten covers the keys that an agent wants and the Node lacks, or that it holds.
func (x explainer) unwritten(paused bool) (findings []Finding) {
	queued := map[plan.Key]bool{}
	for _, r := range x.Reports {
		for _, c := range r.Rollout.Waiting {
			queued[c.Key] = true
			findings = append(findings, Finding{
				Kind: string(c.Kind), Name: c.Name, Value: c.To, State: "waiting for the rollout to " + string(c.Op) + " it", Why: c.Why,
				Ends: "when the edit lands, or is taken back",
			})
		}
	}
	for _, c := range x.capped {
		forCheck := slices.ContainsFunc(x.checks, func(s health.Status) bool { return s.Taint == c.Taint && s.Waiting })
		if c.Waiting && !forCheck {
			findings = append(findings, Finding{Kind: string(plan.Taint), Name: c.Taint, State: "waiting for a slot", Slot: x.describeSlot(c)})
		}
	}
	for _, c := range x.keys {
		// A pause holds every key, which is said once.
		if c.Op != plan.InSync && c.Op != plan.Foreign && !queued[c.Key] && (!paused || c.Op != plan.Held) {
			findings = append(findings, Finding{Kind: string(c.Kind), Name: c.Name, Value: cmp.Or(c.To, c.From), State: string(c.Op), Why: c.Why})
		}
	}
	return findings
}

// named covers the Node's keys of this name that are not taints.
func (x explainer) named(name string) (findings []Finding) {
	for _, kind := range []plan.Kind{plan.Label, plan.Annotation, plan.Condition, plan.Resource} {
		key := plan.Key{Kind: kind, Name: name}
		value, there := key.Value(x.Node)
		if !there {
			continue
		}
		f := Finding{Kind: string(kind), Name: name, Value: value, State: present}
		if _, ours := x.records.keys[key]; ours {
			x.describeOwned(&f, key)
		} else {
			f.SetBy = cmp.Or(lastWriter(x.Node, key).Manager, "another writer")
		}
		if c := plan.ConditionOf(x.Node, name); kind == plan.Condition {
			f.Since, f.Why, f.Output = c.LastTransitionTime.UTC(), c.Reason, c.Message
		}
		findings = append(findings, f)
	}
	return findings
}

func (h Host) names() []string {
	names := slices.Collect(maps.Keys(h.Node.Labels))
	for _, t := range h.Node.Spec.Taints {
		names = append(names, t.Key)
	}
	for _, c := range h.Node.Status.Conditions {
		names = append(names, string(c.Type))
	}
	for _, r := range h.Reports {
		for _, c := range r.Checks {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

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

// rank is lower for a worse finding. A taint that someone put there on purpose,
// such as one that dedicates the Node, comes last.
func (x explainer) rank(f Finding) int {
	key, _, _ := strings.Cut(f.Name, ":")
	switch status := x.check(f.Check); {
	case key == corev1.TaintNodeUnreachable, key == corev1.TaintNodeNotReady:
		return 0
	case status.State == check.Failing && status.Silence == nil:
		return 1
	case status.Held != "":
		return 2
	case slices.Contains([]plan.Op{plan.Refused, plan.Conflict, plan.Contested}, plan.Op(f.State)):
		return 3
	case f.Check != "", strings.HasPrefix(key, "node.kubernetes.io/"):
		return 4
	case f.State != present:
		return 5
	}
	return 6
}
