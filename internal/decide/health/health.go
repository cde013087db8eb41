// Package health turns what the probes say into what the Node should have. It
// alone knows what a verdict, a gate, a fault and an order mean, and when a slot
// is needed. It does no I/O and has no clock.
package health

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

const sourcePrefix = "check/"

// Source returns the source that the record gives for a check's keys.
func Source(name string) string { return sourcePrefix + name }

// CheckOf returns the check that a source in the record names, if it does.
func CheckOf(source string) (string, bool) { return strings.CutPrefix(source, sourcePrefix) }

// A Check is a configured check on one machine.
type Check struct {
	*config.Check
	// Applies is whether the machine is in the check's scope.
	Applies expr.Result
	Result  check.Result
	// Announced is the position of the last match that this process posted an Event for.
	Announced int64
}

// Input is everything that the verdicts depend on.
type Input struct {
	Checks []Check
	// Node has no UID if it is about to be created.
	Node *corev1.Node
	// Last is the Node as this process's last pass left it.
	Last     Sighting
	Instance string
	// TakeOver says which keys may be claimed from other writers.
	TakeOver []string
	Record   plan.Record
	Memory   Memory
	Orders   orders.Orders
	// Trial names the checks that an edit which is waiting adds, changes or
	// removes. Their verdicts begin and end no fault, and their keys are held.
	Trial map[string]bool
	// Boot is the boot ID, or "" if it cannot be read.
	Boot string
	Now  time.Time
}

// A Sighting is a Node as a pass left it, and when a pass last succeeded.
type Sighting struct {
	Node *corev1.Node
	At   time.Time
}

// Before returns the Node that was seen, if node has since taken its place.
func (s Sighting) Before(node *corev1.Node) *corev1.Node {
	if s.Node == nil || s.Node.UID == node.UID {
		return nil
	}
	return s.Node
}

// An Assessment is where every check stands.
type Assessment struct {
	// Memory is to be kept on the Node, and given back in the next Input.
	Memory Memory
	// Notices are to be posted once Memory is on the Node, so that a crash may
	// lose one but never repeats one.
	Notices []Notice
	// Next is when time alone will change the assessment, or zero.
	Next time.Time

	in Input
	// verdicts has the configured checks, and then those that are gone.
	verdicts                    []*verdict
	byName                      map[string]*verdict
	out, rebooted, returnBegins bool
}

// A verdict is one check's state, with its fault and its gate allowed for.
type verdict struct {
	Check
	// gone is set for a check that is remembered and no longer configured. It has only a name.
	gone, trial bool

	state   check.State
	message string
	runs    int
	since   time.Time
	// latched is set while its until keeps it failing, and ends while a window from before a restart does.
	latched bool
	ends    time.Time
	// justBooted is set until its probe has decided in this boot.
	justBooted bool
	// demand is set while a return needs it run.
	demand string

	// recalled is what memory was at the start, and resumeAt the bookmark that its probe is to go by.
	memory, recalled CheckMemory
	resumeAt         probe.Bookmark
	// note is for the record, and before is what the record has now.
	note, before plan.CheckNote
	silence      *orders.Order
	slot         string
}

// Assess gives each check its verdict. It changes nothing that in refers to.
func Assess(in Input) *Assessment {
	a := &Assessment{in: in, byName: make(map[string]*verdict, len(in.Checks))}
	a.rebooted = in.Boot != "" && in.Memory.Boot != "" && in.Boot != in.Memory.Boot
	former := in.Last.Before(in.Node)
	a.out = orders.IsOut(in.Node) || former != nil && orders.IsOut(former)
	a.Memory = Memory{Boot: cmp.Or(in.Boot, in.Memory.Boot), History: slices.Clone(in.Memory.History)}

	a.recall()
	a.beginReturn()
	for _, v := range a.verdicts {
		a.judge(v)
	}
	a.prove()
	for _, v := range a.verdicts {
		a.conclude(v)
		a.moveBookmark(v)
		a.remember(v)
	}
	a.Memory.trimHistory(in.Now)
	if len(a.Memory.Checks) == 0 && !slices.ContainsFunc(in.Checks, func(c Check) bool { return c.Applies.Truth != expr.False }) {
		a.Memory.Boot = "" // nothing goes by it, and each boot would cost a write
	}
	return a
}

// recall makes a verdict for each check, from what the Node remembers of it.
func (a *Assessment) recall() {
	former, gone := formerNames(a.in), map[string]bool{}
	maps.Copy(gone, a.in.Trial)
	for name := range a.in.Memory.Checks {
		gone[name] = true
	}
	for _, c := range a.in.Checks {
		v := &verdict{Check: c, memory: a.in.Memory.Checks[former[c.Name]], before: a.in.Record.Checks[cmp.Or(former[c.Name], c.Name)]}
		a.add(v)
		delete(gone, former[c.Name])
		delete(gone, c.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		c := Check{Check: &config.Check{Spec: check.Spec{Name: name}}, Applies: expr.Result{Truth: expr.False}}
		a.add(&verdict{Check: c, gone: true, memory: a.in.Memory.Checks[name], before: a.in.Record.Checks[name]})
	}
}

func (a *Assessment) add(v *verdict) {
	a.verdicts, a.byName[v.Name] = append(a.verdicts, v), v
	v.state, v.trial, v.note = NotApplicable, a.in.Trial[v.Name], v.before
	if order, ok := a.in.Orders.Silences[v.Name]; ok {
		v.silence = &order
	}
	m := &v.memory
	if m.Fault.Open() {
		m.Fault.Silenced = m.Fault.Silenced || v.silence != nil
		// A latch of the last release has none of these.
		m.Fault.Boot, m.Fault.Reason = cmp.Or(m.Fault.Boot, a.in.Memory.Boot, a.in.Boot), cmp.Or(m.Fault.Reason, v.Reason)
		if m.Probe == "" && !v.trial {
			m.Terms.Scope = v.ScopeID
		}
	}
	if a.rebooted {
		*m = m.afterReboot()
		if len(v.Result.Failures) == 0 {
			m.Replayed = time.Time{}
		}
	}
	a.recallBookmark(v)
	v.justBooted, v.recalled = m.Rebooted, *m
}

func (v *verdict) inScope() bool { return v.Applies.Truth == expr.True }

// probed reports whether the check's probe runs all the time. A fault keeps it
// running where the check no longer applies, since the facts that say so may be
// the fault's own doing: a host whose GPUs have all left the bus has none.
func (v *verdict) probed() bool {
	stays := v.Applies.Truth == expr.False && v.memory.Fault.Open() && !v.trial
	return !v.gone && !v.OnReturn && (v.inScope() || stays)
}

func (a *Assessment) judge(v *verdict) {
	if v.trial {
		a.try(v)
		return
	}
	editedOut := v.gone || v.Applies.Truth == expr.False && v.memory.troubled() && v.memory.Terms.Scope != v.ScopeID
	if editedOut || v.Gate != "" || v.Event { // a gate that waits is no fault
		if v.memory.Fault.Open() {
			a.end(v, Removed, "", a.in.Now)
		}
		v.memory.Held, v.memory.Repeats = "", nil
	}
	if v.gone {
		v.memory = CheckMemory{}
		return
	}
	if v.Repeat.Count == 0 && v.memory.Held == HeldForRepeats {
		v.memory.Held = ""
	}

	switch {
	case v.Applies.Truth == expr.Unknown && !v.OnReturn:
		v.doubtScope()
	case v.probed():
		v.takeResult()
	}
	switch {
	case v.Gate != "" || v.Event:
	case v.probed():
		a.track(v)
	default:
		for _, p := range a.pardons(v) {
			a.pardon(v, p)
		}
	}
	if v.Applies.Truth == expr.False && !v.memory.Fault.Open() {
		v.state = NotApplicable
	}
	if v.state != NotApplicable && v.Applies.Truth != expr.Unknown {
		a.notice(v)
		a.gate(v)
	}
}

func (v *verdict) doubtScope() {
	v.state, v.message = check.Undecided, "cannot tell whether it applies here: "+v.Applies.Reasons[0]
}

// conclude makes the check's note agree with its fault.
func (a *Assessment) conclude(v *verdict) {
	if f := v.memory.Fault; v.OnReturn && v.state == NotApplicable && f.Open() {
		v.state, v.message = check.Failing, f.Message
	}
	switch {
	case v.trial && !a.pardoned(v):
	case v.state == NotApplicable && !v.trial:
		v.note, v.memory.Rebooted = plan.CheckNote{}, false
	case v.trial, v.state == check.Passing, v.state == check.Unknown && a.pardoned(v):
		v.note.Failing, v.note.Waiting = false, false
	case v.state == check.Failing:
		v.note.Failing = true
	}
}

func (v *verdict) takeResult() {
	r := v.Result
	v.state, v.message, v.runs, v.since = cmp.Or(r.State, check.Undecided), r.Message, r.Runs, r.Changed
	switch {
	case v.state != check.Undecided:
		v.memory.Rebooted = false
	case v.memory.Rebooted && r.First != "":
		// What the Node says is of the last boot, so it is not worth holding for a threshold.
		v.state, v.message = r.First, r.FirstMessage
	}
	if v.Event && v.ReadsLog && v.state == check.Failing {
		v.state = check.Passing
	}
}

// gate works out a check's gate, and the boot that it holds for.
func (a *Assessment) gate(v *verdict) {
	v.note.Gate, v.note.Boot, v.note.Blocking = "", "", false
	if v.Gate == "" {
		return
	}
	if v.Gate == config.GateBoot {
		v.note.Boot = cmp.Or(a.in.Boot, v.before.Boot)
	}
	newBoot := v.note.Boot != "" && v.before.Boot != "" && v.note.Boot != v.before.Boot
	switch {
	case v.Result.HasPassed:
		v.note.Gate = plan.GateOpen
	case a.in.Node.UID == "" || newBoot:
		v.note.Gate = plan.GateClosed
	default:
		v.note.Gate = cmp.Or(v.before.Gate, plan.GateNew)
	}
	if v.note.Gate == plan.GateNew {
		value, there := plan.TaintKey(*v.Taint).Value(a.in.Node)
		v.note.Blocking = there && value == v.Taint.Value
	}
}

func (a *Assessment) wakeAt(t time.Time) {
	if !t.IsZero() && (a.Next.IsZero() || t.Before(a.Next)) {
		a.Next = t
	}
}

// State returns a check's verdict.
func (a *Assessment) State(name string) check.State {
	switch v := a.byName[name]; {
	case v == nil:
		return NotApplicable
	case v.trial:
		return check.Undecided // so that what reads it is held too
	default:
		return v.state
	}
}

// Out reports whether the Node is out of service, or was when it was deleted.
func (a *Assessment) Out() bool { return a.out }

// OnTrial reports whether an edit that is waiting adds, changes or removes a check.
func (a *Assessment) OnTrial(name string) bool { return a.in.Trial[name] }

// Probes returns what is to run on this machine.
func (a *Assessment) Probes() (specs []check.Spec) {
	for _, v := range a.verdicts {
		if v.Probe != nil && (v.demand != "" || v.probed()) {
			spec := v.Spec
			spec.Demand, spec.Bookmark = v.demand, v.resumeAt
			specs = append(specs, spec)
		}
	}
	return specs
}
