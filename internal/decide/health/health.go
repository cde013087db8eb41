// Package health turns what the probes say into what the Node should have. It
// alone knows what a verdict, a gate, a latch and a silence mean, and when a slot
// is needed. It does no I/O and has no clock.
package health

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/orders"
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
	Node   *corev1.Node
	Record plan.Record
	Memory Memory
	Orders orders.Orders
	// Trial names the checks that an edit which is waiting adds, changes or
	// removes. Their verdicts begin and end no fault, and their keys are held.
	Trial map[string]bool
	// Boot is the boot ID, or "" if it cannot be read.
	Boot string
	Now  time.Time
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

	in       Input
	verdicts []*verdict
	byName   map[string]*verdict
}

// A verdict is one check's state, with its latch and its gate allowed for.
type verdict struct {
	Check
	state   check.State
	message string
	runs    int
	since   time.Time
	memory  CheckMemory
	// note is for the record, and before is what the record has now.
	note, before plan.CheckNote
	silence      *orders.Order
	slot         string
}

// Assess gives each check its verdict.
func Assess(in Input) *Assessment {
	a := &Assessment{in: in, byName: make(map[string]*verdict, len(in.Checks))}
	rebooted := in.Boot != "" && in.Memory.Boot != "" && in.Boot != in.Memory.Boot
	for _, c := range in.Checks {
		v := &verdict{Check: c, state: NotApplicable}
		a.verdicts, a.byName[c.Name] = append(a.verdicts, v), v
		if c.Applies.Truth == expr.False {
			continue
		}
		v.memory, v.before = in.Memory.Checks[c.Name], in.Record.Checks[c.Name]
		if rebooted {
			v.memory = v.memory.afterReboot(c.Until)
		}
		a.judge(v)
		a.Memory.Boot = cmp.Or(in.Boot, in.Memory.Boot)
		a.Memory.keep(c.Name, v.memory)
	}
	return a
}

func (a *Assessment) judge(v *verdict) {
	v.note = v.before
	if order, ok := a.in.Orders.Silences[v.Name]; ok {
		v.silence = &order
	}
	if v.Applies.Truth == expr.Unknown {
		v.state, v.message = check.Undecided, "cannot tell whether it applies here: "+v.Applies.Reasons[0]
		return
	}
	v.takeResult()
	v.applyClear(a.in.Orders.Clears[v.Name], a.in.Now)
	a.wakeAt(v.latch(a.in.Now))
	a.notice(v)
	a.gate(v)
	switch v.state {
	case check.Passing:
		v.note.Failing, v.note.Waiting = false, false
	case check.Failing:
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
	if v := a.byName[name]; v != nil {
		return v.state
	}
	return NotApplicable
}
