package preview

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// A preview has these kinds and operations besides a plan's.
const (
	// Source stands for any label that a source of facts may give, Check for the keys of one check, and Agent for every key.
	Source plan.Kind = "source"
	Check  plan.Kind = "check"
	Agent  plan.Kind = "agent"
	// Limit is the rollout or a budget.
	Limit plan.Kind = "limit"
	// Orphaned is another writer's key that takeOver covers and the config does not set.
	Orphaned plan.Op = "orphaned"
	Loosened plan.Op = "loosened"
)

// OldAfter is the age at which a snapshot is no longer evidence.
const OldAfter = 7 * 24 * time.Hour

// A Result is what a proposal would do to a fleet. Its lists of Nodes are in name order.
type Result struct {
	Taken time.Time `json:"taken"`
	// Previewed counts the Nodes that have a fresh report, and Unreported names the rest.
	Previewed  int      `json:"previewed"`
	Unreported []string `json:"unreported"`
	// Changed Nodes would be written to, those of them that are Paused once they resume.
	Changed []string `json:"changed"`
	Paused  []string `json:"paused"`
	// Each Node that would change or wait is in one of these. One that is OnTrial
	// takes the edit at once if its new checks pass there, and else in its turn.
	AtOnce     []string `json:"atOnce"`
	OnTrial    []string `json:"onTrial"`
	InTurn     []string `json:"inTurn"`
	OnApproval []string `json:"onApproval"`
	// AtRisk Nodes are not certain to be unharmed. Evicting ones may get a NoExecute taint that nothing caps.
	AtRisk   []string `json:"atRisk"`
	Evicting []string `json:"evicting"`
	// Uncertain Nodes have a key about which nothing can be said.
	Uncertain []string `json:"uncertain"`
	// Refusing Nodes have an agent that would keep its present config.
	Refusing []string `json:"refusing"`
	// Groups has the most harmful first.
	Groups []Group `json:"groups"`
	Caps   []Cap   `json:"caps"`
}

// A Cap is the rollout or a budget, in Nodes.
type Cap struct {
	config.Budget
	// It allows so many of the previewed Nodes that it applies to, over all its groups.
	Allows int `json:"allows"`
	Of     int `json:"of"`
}

// A tally adds up effects, in any order.
type tally struct {
	mu     sync.Mutex
	total  Result
	groups Groups
	limits map[caps.Need]int
}

func (t *tally) add(node string, e effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	note := func(list *[]string, applies bool) {
		if applies {
			*list = append(*list, node)
		}
	}
	if note(&t.total.Unreported, e.unreported); e.unreported {
		return
	}
	t.total.Previewed++
	has := func(is func(plan.Change) bool) bool { return slices.ContainsFunc(e.changes, is) }
	changed := has(writes)
	note(&t.total.Changed, changed)
	note(&t.total.Paused, changed && e.paused)
	note(&t.total.AtOnce, changed && e.forecast.For == "")
	note(&t.total.OnTrial, e.forecast.For == rollout.Trial)
	note(&t.total.InTurn, e.forecast.For == rollout.ItsTurn)
	note(&t.total.OnApproval, e.forecast.For == rollout.Approval)
	note(&t.total.AtRisk, e.forecast.Harmful || e.forecast.Loosens != "" || e.doubtful)
	note(&t.total.Evicting, e.forecast.Evicts)
	note(&t.total.Uncertain, has(func(c plan.Change) bool { return c.Op == plan.Held }))
	note(&t.total.Refusing, has(func(c plan.Change) bool { return c.Kind == Agent && c.Op == plan.Refused }))
	for _, c := range e.changes {
		t.groups.Add(node, c)
	}
	for _, limit := range e.limits {
		t.limits[limit]++
	}
}

func (t *tally) result() *Result {
	r := t.total
	for _, list := range []*[]string{
		&r.Unreported, &r.Changed, &r.Paused, &r.AtOnce, &r.OnTrial, &r.InTurn, &r.OnApproval, &r.AtRisk, &r.Evicting, &r.Uncertain, &r.Refusing,
	} {
		*list = append([]string{}, *list...)
		slices.Sort(*list)
	}
	r.Groups = t.groups.Sorted()

	byBudget := map[config.Budget]Cap{}
	for limit, nodes := range t.limits {
		b := config.Budget{Name: limit.Budget, Count: limit.Count, Percent: limit.Percent, Per: limit.Per}
		allows := min(b.Count, nodes)
		if b.Percent > 0 {
			allows = caps.Share(b.Percent, nodes)
		}
		byBudget[b] = Cap{Budget: b, Allows: byBudget[b].Allows + allows, Of: byBudget[b].Of + nodes}
	}
	r.Caps = slices.AppendSeq([]Cap{}, maps.Values(byBudget))
	sorting.Sort(r.Caps, func(a, b Cap) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Allows-b.Allows, cmp.Compare(a.Cap(), b.Cap()))
	})
	return &r
}
