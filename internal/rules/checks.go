package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/pkg/plan"
)

// CheckSource returns the source that the record gives for a check's keys.
func CheckSource(name string) string { return "check/" + name }

// CheckOf returns the check that a source in the record names, if it does.
func CheckOf(source string) (string, bool) { return strings.CutPrefix(source, "check/") }

// A vote is one check's say on a key that others may share.
type vote struct {
	weight weight
	want   plan.Want
}

// blameless reports whether v is from an undecided check that was keeping
// nothing on the Node when it was last heard from.
func (e *evaluation) blameless(v vote) bool {
	name, _ := CheckOf(v.want.Source)
	note := e.record.Checks[name]
	return v.weight == undecided && !note.Failing && note.Gate != plan.GateClosed && e.Checks[name].State != check.Failing
}

// The heaviest vote wins, and among equals the first in the config.
type weight int

const (
	healthy weight = iota
	lifting
	undecided
	unknown
	unhealthy
)

func (e *evaluation) checks() {
	e.desired.Checks = map[string]plan.CheckNote{}
	votes := map[plan.Key][]vote{}
	for i := range e.Config.Checks {
		c := &e.Config.Checks[i]
		result, note := e.Checks[c.Name], e.record.Checks[c.Name]
		if result.State = cmp.Or(result.State, check.Undecided); result.State != check.Undecided {
			note.Failing, note.Waiting = result.State == check.Failing, false
		}
		note.Gate, note.Boot = e.gate(c, result, note)
		if note.Blocking = false; note.Gate == plan.GateNew {
			value, there := plan.TaintKey(*c.Taint).Value(e.Node)
			note.Blocking = there && value == c.Taint.Value
		}
		cast := func(key plan.Key, v vote) {
			v.want.Source, v.want.Why = CheckSource(c.Name), cmp.Or(v.want.Why, explain(c.Name, result))
			votes[key] = append(votes[key], v)
		}
		if c.Taint != nil {
			cast(plan.TaintKey(*c.Taint), e.taintVote(c, result, &note))
		}
		if c.Condition != "" {
			cast(plan.Key{Kind: plan.Condition, Name: c.Condition}, conditionVote(c, result, note))
		}
		if c.Required {
			cast(plan.Ready, e.readyVote(c, result))
		}
		if note != (plan.CheckNote{}) {
			e.desired.Checks[c.Name] = note
		}
	}
	for key, all := range votes {
		// The check that set a shared key may be in the unwritten half of the config.
		if setter := e.setter(key); e.ConfigSettling && setter != "" && !slices.ContainsFunc(all, func(v vote) bool { return v.want.Source == setter }) {
			all = append(all, vote{undecided, plan.Want{State: plan.Hold, Source: setter, Why: configChanged}})
		}
		// A healthy Ready is the Registrar's to describe.
		if v := e.count(key, all); key != plan.Ready || v.weight != healthy {
			e.desired.Set(key, v.want)
		}
	}
	if _, voted := votes[plan.Ready]; !voted && e.ConfigSettling && e.setter(plan.Ready) != "" {
		e.hold(plan.Ready, configChanged)
	}
}

// setter returns the source that set a key on the Node, or "". Ready is never
// recorded, but names the check that made it False.
func (e *evaluation) setter(key plan.Key) string {
	if key != plan.Ready {
		return e.record.Keys[key]
	}
	for _, c := range e.Node.Status.Conditions {
		if rest, ok := strings.CutPrefix(c.Message, "check "); ok && c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse {
			name, _, _ := strings.Cut(rest, " ")
			return CheckSource(name)
		}
	}
	return ""
}

func (e *evaluation) count(key plan.Key, votes []vote) vote {
	// A check that never decides must not keep another's fault on the Node.
	if slices.ContainsFunc(votes, func(v vote) bool { return v.weight == healthy && v.want.Source == e.record.Keys[key] }) {
		votes = slices.DeleteFunc(votes, e.blameless)
	}
	have, there := key.Value(e.Node)
	best := 0
	for i, v := range votes {
		// Of open gates, only one with the taint's value can lift another writer's.
		lifts := v.weight == lifting && votes[best].weight == lifting && there && v.want.Value == have
		if v.weight > votes[best].weight || lifts {
			best = i
		}
	}
	// After a restart, checks decide in any order. While the one that set the
	// key may yet win again, a lesser one must not reword it.
	for i, v := range votes {
		mayWin := i < best || votes[best].weight == unknown
		sameVerdict := key.Kind == plan.Taint || have == votes[best].want.Value || votes[best].weight == unknown
		setIt := e.record.Keys[key] == v.want.Source || key == plan.Ready
		if v.weight == undecided && mayWin && there && sameVerdict && setIt {
			return v
		}
	}
	return votes[best]
}

func explain(name string, result check.Result) string {
	text := "check " + name + " is " + string(result.State)
	if result.State == check.Failing {
		text = "check " + name + " failed"
		if result.Runs > 1 {
			text += fmt.Sprintf(" %d times", result.Runs)
		}
	}
	if line, _, _ := strings.Cut(result.Message, "\n"); line != "" && result.State != check.Passing {
		text += ": " + line
	}
	return text
}

// gate returns a check's gate, and the boot that it holds for.
func (e *evaluation) gate(c *config.Check, result check.Result, note plan.CheckNote) (plan.Gate, string) {
	if c.Gate == "" {
		return "", ""
	}
	gate, boot := cmp.Or(note.Gate, plan.GateNew), ""
	if c.Gate == config.GateBoot {
		boot = cmp.Or(e.Facts.Value("host-boot_id"), note.Boot)
	}
	switch {
	case result.HasPassed:
		gate = plan.GateOpen
	case e.Node.UID == "", boot != "" && note.Boot != "" && boot != note.Boot:
		gate = plan.GateClosed
	}
	return gate, boot
}

func (e *evaluation) taintVote(c *config.Check, result check.Result, note *plan.CheckNote) vote {
	cast := func(w weight, state plan.State, why string) vote {
		return vote{w, plan.Want{State: state, Value: c.Taint.Value, Why: why}}
	}
	switch before := e.record.Checks[c.Name]; {
	case e.ConfigSettling && c.Gate == "" && (before.Gate != "" || before.Failing && result.State == check.Failing):
		// The file may end, for now, just short of gate, maxNodes or per.
		note.Waiting = before.Waiting
		return cast(undecided, plan.Hold, configChanged)
	case note.Gate == plan.GateOpen:
		return cast(lifting, plan.Lift, "gate "+c.Name+" is open")
	case note.Gate == plan.GateClosed:
		return cast(unhealthy, plan.Present, "gate "+c.Name+" is closed until its check passes")
	case note.Gate == plan.GateNew:
		return cast(undecided, plan.Hold, "gate "+c.Name+" is new to this Node, so it only lifts")
	case result.State == check.Passing:
		return cast(healthy, plan.Absent, "")
	case result.State != check.Failing:
		return cast(undecided, plan.Hold, "")
	case c.Budget == nil || e.Admit == nil:
		return cast(unhealthy, plan.Present, "")
	}
	var pool string
	if c.Budget.Per != "" {
		pool = e.plannedLabels()[c.Budget.Per]
	}
	switch admitted, err := e.Admit(c, pool); {
	case err != nil:
		note.Waiting = e.record.Checks[c.Name].Waiting
		return cast(undecided, plan.Hold, fmt.Sprintf("check %s failed, and has no budget slot yet: %v", c.Name, err))
	case admitted:
		return cast(unhealthy, plan.Present, "")
	}
	note.Waiting = true
	return cast(healthy, plan.Absent, "check "+c.Name+" failed, and is waiting for a budget slot")
}

func conditionVote(c *config.Check, result check.Result, note plan.CheckNote) vote {
	good, bad := string(corev1.ConditionTrue), string(corev1.ConditionFalse)
	if c.Inverted {
		good, bad = bad, good
	}
	switch result.State {
	case check.Passing:
		return vote{healthy, plan.Want{Value: good, Reason: c.PassReason, Message: cmp.Or(c.PassMessage, result.Message)}}
	case check.Unknown:
		return vote{unknown, plan.Want{Value: string(corev1.ConditionUnknown), Reason: c.PassReason, Message: result.Message}}
	case check.Failing:
		want := plan.Want{Value: bad, Reason: c.Reason, Message: result.Message}
		if note.Waiting {
			// The reason changes too, since a new message alone is not written at once.
			want.Reason, want.Message = c.Reason+"AwaitingBudget", strings.TrimSpace(result.Message+" (not tainted: waiting for a budget slot)")
		}
		return vote{unhealthy, want}
	}
	return vote{undecided, plan.Want{State: plan.Hold}}
}

func (e *evaluation) readyVote(c *config.Check, result check.Result) vote {
	notReady := plan.Want{Value: string(corev1.ConditionFalse), Reason: c.Reason, Message: explain(c.Name, result)}
	switch _, there := plan.Ready.Value(e.Node); {
	case result.State == check.Passing:
		return vote{weight: healthy}
	case result.State == check.Failing:
		return vote{unhealthy, notReady}
	case !there:
		notReady.Reason = "CheckPending"
		return vote{undecided, notReady}
	}
	return vote{undecided, plan.Want{State: plan.Hold}}
}
