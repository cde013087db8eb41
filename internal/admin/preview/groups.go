package preview

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// A Group is one operation on one key. Its values and its reason are its first Node's.
type Group struct {
	plan.Change
	// Varies is set if another of its Nodes has other values.
	Varies bool     `json:"varies,omitempty"`
	Nodes  []string `json:"nodes"`
}

type groupID struct {
	op  plan.Op
	key plan.Key
	// status keeps apart a condition's turns for the better and for the worse.
	status string
}

// Groups adds up the changes to many Nodes, in any order.
type Groups map[groupID]*Group

// Add counts one change to one Node.
func (all Groups) Add(node string, c plan.Change) {
	id := groupID{op: c.Op, key: c.Key}
	if c.Kind == plan.Condition {
		id.status = c.To
	}
	g := all[id]
	if g == nil {
		all[id] = &Group{Change: c, Nodes: []string{node}}
		return
	}
	g.Varies = g.Varies || g.From != c.From || g.To != c.To
	g.Nodes = append(g.Nodes, node)
	// Keep the first Node in front, so that the result does not depend on the order.
	if node < g.Nodes[0] {
		g.Change, g.Nodes[0], g.Nodes[len(g.Nodes)-1] = c, node, g.Nodes[0]
	}
}

// Sorted returns the groups, the most harmful first.
func (all Groups) Sorted() []Group {
	groups := []Group{}
	for _, g := range all {
		slices.Sort(g.Nodes)
		groups = append(groups, *g)
	}
	sorting.Sort(groups, func(a, b Group) int {
		return cmp.Or(rank(a.Change)-rank(b.Change), len(b.Nodes)-len(a.Nodes), a.Compare(b.Key), cmp.Compare(a.Op, b.Op), cmp.Compare(a.To, b.To))
	})
	return groups
}

func writes(c plan.Change) bool {
	return c.Op == plan.Add || c.Op == plan.Update || c.Op == plan.Remove || c.Op == plan.Claim
}

// rank orders changes by what they could do to running pods.
func rank(c plan.Change) int {
	taints := c.Kind == plan.Taint && (c.Op == plan.Add || c.Op == plan.Update)
	selectable := c.Kind == plan.Label || c.Kind == plan.Resource
	return slices.Index([]bool{
		taints && health.Evicts(c.Key),
		c.Key == plan.Ready && writes(c) && c.To != string(corev1.ConditionTrue),
		taints,
		selectable && c.Op == plan.Remove,
		selectable && c.Op == plan.Update,
		c.Kind == Agent,
		c.Kind == plan.Taint && c.Op == plan.Remove,
		c.Kind == Limit,
		writes(c) && c.Op != plan.Claim,
		c.Op == plan.Held,
		c.Op != plan.Claim,
		true,
	}, true)
}
