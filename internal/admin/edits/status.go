// Package edits tells how a rollout stands, and gives it a person's orders.
package edits

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/internal/model/turns"
)

// Status is how an install's rollout stands.
type Status struct {
	Pause *orders.Order `json:"pause,omitempty"`
	// Edits has those that need a person first.
	Edits []*Edit `json:"edits"`
}

// An Edit is how far one edit has come. Its lists of Nodes are in name order.
type Edit struct {
	ID string `json:"id"`
	// Landed counts the Nodes that have it. It is 0 for the hosts' edits, which share one id.
	Landed  int          `json:"landed"`
	Soaking []string     `json:"soaking"`
	Halts   []turns.Halt `json:"halts"`
	Waiting []string     `json:"waiting"`
	// Stale Nodes were waiting when their agents last reported, and do not count as waiting.
	Stale []string `json:"stale"`
	// Reasons says why the Nodes wait, Changes what it would do to them, and Trials how its checks fare there.
	Reasons []*Reason       `json:"reasons"`
	Changes []preview.Group `json:"changes"`
	Trials  []*Trial        `json:"trials"`

	changes preview.Groups
}

// A Reason is one thing that Nodes wait for. Its message is the first Node's.
type Reason struct {
	For     rollout.Reason `json:"for"`
	Message string         `json:"message"`
	Nodes   []string       `json:"nodes"`
}

// A Trial is how a new or changed check fares where its edit waits.
type Trial struct {
	Check     string   `json:"check"`
	Failing   []string `json:"failing"`
	Unknown   []string `json:"unknown"`
	Passing   int      `json:"passing"`
	Undecided int      `json:"undecided"`
	// Output is from the first Node that it does not pass on.
	Output string `json:"output,omitempty"`
}

// Waits returns how many Nodes wait with an edit.
func (s *Status) Waits() (nodes int) {
	for _, e := range s.Edits {
		nodes += len(e.Waiting)
	}
	return nodes
}

// An agent is one instance on one Node.
type agent struct {
	node   string
	memory rollout.Memory
	report *report.Stored // nil if it has none
}

// agentsOn returns a host's agents that belong to an install.
func agentsOn(host fleet.Host, install string) (agents []agent) {
	reports := map[string]*report.Stored{}
	for instance := range health.Memories(host.Node) {
		reports[instance] = nil
	}
	for _, r := range host.Reports {
		reports[r.Instance] = r
	}
	for _, instance := range slices.Sorted(maps.Keys(reports)) {
		a := agent{node: host.Node.Name, memory: rules.RolloutOf(host.Node, instance), report: reports[instance]}
		if a.report != nil || a.memory.Wait.Install == install {
			agents = append(agents, a)
		}
	}
	return agents
}

// Summarize goes by the Nodes for who has and who waits, since a report lags a little, and by the reports for why.
func Summarize(snapshot fleet.Snapshot, install string, view turns.View) (*Status, error) {
	edits := map[string]*Edit{}
	edit := func(id string) *Edit {
		if edits[id] == nil {
			edits[id] = &Edit{ID: id, Soaking: []string{}, Halts: []turns.Halt{}, Waiting: []string{}, Stale: []string{}, Reasons: []*Reason{}, Trials: []*Trial{}, changes: preview.Groups{}}
		}
		return edits[id]
	}
	for _, halt := range view.Halts(snapshot.Taken) {
		edit(halt.Edit).Halts = append(edit(halt.Edit).Halts, halt)
	}
	err := snapshot.Hosts(func(host fleet.Host) {
		for _, a := range agentsOn(host, install) {
			if id := a.memory.Landed.Fleet; id != "" {
				edit(id).Landed++
			}
			if turn := a.memory.Turn; turn.Edit != "" && !turn.Soaked {
				edit(turn.Edit).Soaking = append(edit(turn.Edit).Soaking, a.node)
			}
			// An earlier release says only in its report that it waits, and not with which edit.
			waits := a.memory.Wait.ID != "" || a.memory.Landed.Fleet == "" && a.report != nil && a.report.Rollout.Waits()
			switch id := a.memory.Wait.Edit; {
			case !waits:
			case a.report != nil && a.report.Stale(snapshot.Taken):
				edit(id).Stale = append(edit(id).Stale, a.node)
			default:
				edit(id).addWaiting(a, view)
			}
		}
	})

	status := &Status{Pause: view.Orders.Pause, Edits: slices.AppendSeq([]*Edit{}, maps.Values(edits))}
	for _, e := range status.Edits {
		e.Changes = e.changes.Sorted()
		sorting.Sort(e.Reasons, func(a, b *Reason) int { return slices.Index(worstFirst, a.For) - slices.Index(worstFirst, b.For) })
		sorting.Sort(e.Trials, func(a, b *Trial) int { return cmp.Or(len(b.Failing)-len(a.Failing), strings.Compare(a.Check, b.Check)) })
	}
	sorting.Sort(status.Edits, func(a, b *Edit) int {
		return cmp.Or(len(b.Halts)-len(a.Halts), len(b.Waiting)-len(a.Waiting), len(b.Soaking)-len(a.Soaking), b.Landed-a.Landed, strings.Compare(a.ID, b.ID))
	})
	return status, err
}

var worstFirst = []rollout.Reason{rollout.Halted, rollout.Access, rollout.Approval, rollout.Resume, rollout.Trial, rollout.ItsTurn}

func (e *Edit) addWaiting(a agent, view turns.View) {
	e.Waiting = append(e.Waiting, a.node)
	reason, message := a.reason(len(e.Halts) > 0, view.Orders.Pause != nil)
	i := slices.IndexFunc(e.Reasons, func(r *Reason) bool { return r.For == reason })
	if i < 0 {
		i, e.Reasons = len(e.Reasons), append(e.Reasons, &Reason{For: reason, Message: message})
	}
	e.Reasons[i].Nodes = append(e.Reasons[i].Nodes, a.node)

	if a.report == nil || a.report.Rollout.Edit != e.ID {
		return
	}
	for _, c := range a.report.Rollout.Waiting {
		e.changes.Add(a.node, c)
	}
	for _, s := range a.report.Checks {
		if s.Trial {
			e.addTrial(a.node, s)
		}
	}
}

// reason puts what the Leases say now before what the agent last reported. A
// Node learns of a halt or a pause only when it would have mattered.
func (a agent) reason(halted, paused bool) (rollout.Reason, string) {
	if a.report == nil {
		return rollout.Access, "its agent has written no report, so it may lack the rights to take a turn; see its log, or land the edit with `muster rollout approve NODE --now`"
	}
	switch said := a.report.Rollout; {
	case said.Edit == a.memory.Wait.Edit && (said.For == rollout.Trial || said.For == rollout.Access):
		return said.For, said.Message
	case said.Edit == a.memory.Wait.Edit && said.For == rollout.Approval && !a.memory.Wait.Approved:
		return said.For, said.Message
	case halted:
		return rollout.Halted, "the edit is halted"
	case paused:
		return rollout.Resume, "the rollout is paused; `muster rollout resume` ends that"
	case said.For == rollout.ItsTurn || said.For == rollout.Resume:
		return said.For, said.Message
	}
	return rollout.ItsTurn, "it has yet to have its turn"
}

func (e *Edit) addTrial(node string, s health.Status) {
	i := slices.IndexFunc(e.Trials, func(t *Trial) bool { return t.Check == s.Name })
	if i < 0 {
		i, e.Trials = len(e.Trials), append(e.Trials, &Trial{Check: s.Name, Failing: []string{}, Unknown: []string{}})
	}
	switch t := e.Trials[i]; s.State {
	case check.Failing:
		if t.Failing = append(t.Failing, node); len(t.Failing) == 1 {
			t.Output = s.Message
		}
	case check.Unknown:
		t.Unknown, t.Output = append(t.Unknown, node), cmp.Or(t.Output, s.Message)
	case check.Passing:
		t.Passing++
	case check.Undecided:
		t.Undecided++
	}
}
