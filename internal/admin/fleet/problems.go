package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// A Problem is one reason that a Node needs a person.
type Problem struct {
	// Kind is one of problemKinds.
	Kind   string `json:"kind"`
	Check  string `json:"check,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// problemKinds has the worst first. Those about an agent are its [Agent.State].
var problemKinds = []string{
	"halting-rollout", "not-ready", "failing", "held", "error", "bad-config", "bad-record", "stale",
	"unknown", "gate-closed", "rollout-blocked", "awaiting-approval", "rollout-halted", "paused", "out",
}

// Compare puts the worse problem first.
func (p Problem) Compare(other Problem) int {
	return cmp.Or(slices.Index(problemKinds, p.Kind)-slices.Index(problemKinds, other.Kind), strings.Compare(p.Check, other.Check))
}

// Compare puts the Node with the worst problem first, and then goes by name.
func (s Summary) Compare(other Summary) int {
	worst := func(s Summary) int {
		if len(s.Problems) == 0 {
			return len(problemKinds)
		}
		return slices.Index(problemKinds, s.Problems[0].Kind)
	}
	return cmp.Or(worst(s)-worst(other), strings.Compare(s.Name, other.Name))
}

// problems leaves out what a person has already answered: a silenced check, and
// all that is wrong with a Node that is out.
func (s Summary) problems(host Host) []Problem {
	if s.Out != nil {
		out := Problem{Kind: "out"}
		if !s.Out.At.IsZero() { // it may have only the taint
			out.Detail = s.Out.Given()
		}
		return []Problem{out}
	}
	problems := []Problem{}
	add := func(kind, check, detail string) {
		line, _, _ := strings.Cut(strings.TrimSpace(detail), "\n")
		problems = append(problems, Problem{kind, check, line})
	}
	ready := s.Ready == string(corev1.ConditionTrue)
	if !ready {
		add("not-ready", "", cmp.Or(plan.ConditionOf(host.Node, plan.Ready.Name).Message, "Ready is "+s.Ready))
	}
	outputs := map[string]string{}
	for _, r := range host.Reports {
		for _, c := range r.Checks {
			if outputs[c.Name] = c.Message; c.Held != "" && c.State != check.Failing {
				outputs[c.Name] = c.Held.Explain(c.Repeats)
			}
		}
	}
	named := map[string]bool{} // a check has one line
	addChecks := func(kind string, names []string) {
		for _, name := range names {
			if !named[name] && !s.Silenced(name) {
				add(kind, name, outputs[name])
			}
			named[name] = true
		}
	}
	addChecks("failing", s.Failing)
	addChecks("held", s.Held)
	addChecks("unknown", s.Unknown)
	addChecks("gate-closed", s.ClosedGates)
	for _, a := range s.Agents {
		// That the agent of a dead machine is silent is no second problem.
		if state := a.State(); slices.Contains(problemKinds, state) && (ready || !a.Stale) {
			add(state, "", a.detail())
		}
	}
	if s.RecordError != "" {
		add("bad-record", "", s.RecordError)
	}
	if s.Pause != nil {
		add("paused", "", s.Pause.String())
	}
	sorting.Sort(problems, Problem.Compare)
	return problems
}

func (a Agent) detail() string {
	if a.Stale {
		return "its agent last reported at " + a.Reported.UTC().Format("2006-01-02T15:04Z")
	}
	return cmp.Or(a.Error, a.ConfigError, strings.Join(a.Rollout.Lines(), "; "))
}

// A Total counts Nodes. One may be in several of the counts.
type Total struct {
	// Group is their value of the label that they are counted by.
	Group   string `json:"group"`
	Nodes   int    `json:"nodes"`
	Ready   int    `json:"ready"`
	Failing int    `json:"failing"`
	Held    int    `json:"held"`
	Unknown int    `json:"unknown"`
	// Waiting is for a budget's slot, or with an edit.
	Waiting int `json:"waiting"`
	Out     int `json:"out"`
	Stale   int `json:"stale"`
	// Problems counts those that need a person.
	Problems int `json:"problems"`
}

// Sum counts Nodes by their [Summary.Group]. The group with most problems is first.
func Sum(summaries []Summary) []Total {
	totals := map[string]Total{}
	for _, s := range summaries {
		t := totals[s.Group]
		count := func(counter *int, is bool) {
			if is {
				*counter++
			}
		}
		t.Group = s.Group
		t.Nodes++
		count(&t.Ready, s.Ready == string(corev1.ConditionTrue))
		count(&t.Held, len(s.Held) > 0)
		count(&t.Failing, len(s.Failing) > 0)
		count(&t.Unknown, len(s.Unknown) > 0)
		count(&t.Waiting, len(s.Waiting) > 0 || slices.ContainsFunc(s.Agents, func(a Agent) bool { return a.Rollout.Waits() }))
		count(&t.Out, s.Out != nil)
		count(&t.Stale, slices.ContainsFunc(s.Agents, func(a Agent) bool { return a.Stale }))
		count(&t.Problems, len(s.Problems) > 0)
		totals[s.Group] = t
	}
	sorted := slices.AppendSeq([]Total{}, maps.Values(totals))
	sorting.Sort(sorted, func(a, b Total) int { return cmp.Or(b.Problems-a.Problems, strings.Compare(a.Group, b.Group)) })
	return sorted
}
