package preview

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
)

// A preview has these kinds and operations besides a plan's.
const (
	// Source stands for any label that a source of facts may give, and Agent for every key.
	Source plan.Kind = "source"
	Agent  plan.Kind = "agent"
	// Orphaned is another writer's key that takeOver covers and the config does not set.
	Orphaned plan.Op = "orphaned"
)

// A Result is what a proposal would do to a fleet. Its lists of Nodes are in name order.
type Result struct {
	// Previewed counts the Nodes that have a fresh report, and Unreported names the rest.
	Previewed  int      `json:"previewed"`
	Unreported []string `json:"unreported"`
	// Changed Nodes would be written to, those of them that are Paused once they resume.
	Changed []string `json:"changed"`
	Paused  []string `json:"paused"`
	// Uncertain Nodes have a key about which nothing can be said.
	Uncertain []string `json:"uncertain"`
	// Refusing Nodes have an agent that would keep its present config.
	Refusing []string `json:"refusing"`
	// Groups has the most harmful first.
	Groups []Group `json:"groups"`
}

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

// A tally adds up effects, in any order.
type tally struct {
	mu     sync.Mutex
	total  Result
	groups map[groupID]*Group
}

func (t *tally) add(node string, e effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.unreported {
		t.total.Unreported = append(t.total.Unreported, node)
		return
	}
	t.total.Previewed++
	note := func(list *[]string, applies func(plan.Change) bool) {
		if slices.ContainsFunc(e.changes, applies) {
			*list = append(*list, node)
		}
	}
	note(&t.total.Changed, writes)
	note(&t.total.Paused, func(c plan.Change) bool { return e.paused && writes(c) })
	note(&t.total.Uncertain, func(c plan.Change) bool { return c.Op == plan.Held })
	note(&t.total.Refusing, func(c plan.Change) bool { return c.Kind == Agent && c.Op == plan.Refused })
	for _, c := range e.changes {
		t.group(node, c)
	}
}

func writes(c plan.Change) bool {
	return c.Op == plan.Add || c.Op == plan.Update || c.Op == plan.Remove || c.Op == plan.Claim
}

func (t *tally) group(node string, c plan.Change) {
	id := groupID{op: c.Op, key: c.Key}
	if c.Kind == plan.Condition {
		id.status = c.To
	}
	g := t.groups[id]
	if g == nil {
		if t.groups == nil {
			t.groups = map[groupID]*Group{}
		}
		t.groups[id] = &Group{Change: c, Nodes: []string{node}}
		return
	}
	g.Varies = g.Varies || g.From != c.From || g.To != c.To
	g.Nodes = append(g.Nodes, node)
	// Keep the first Node in front, so that the result does not depend on the order.
	if node < g.Nodes[0] {
		g.Change, g.Nodes[0], g.Nodes[len(g.Nodes)-1] = c, node, g.Nodes[0]
	}
}

func (t *tally) result() *Result {
	r := t.total
	for _, list := range []*[]string{&r.Unreported, &r.Changed, &r.Paused, &r.Uncertain, &r.Refusing} {
		*list = append([]string{}, *list...)
		slices.Sort(*list)
	}
	r.Groups = []Group{}
	for g := range maps.Values(t.groups) {
		slices.Sort(g.Nodes)
		r.Groups = append(r.Groups, *g)
	}
	slices.SortFunc(r.Groups, func(a, b Group) int {
		return cmp.Or(rank(a.Change)-rank(b.Change), len(b.Nodes)-len(a.Nodes), a.Compare(b.Key), cmp.Compare(a.Op, b.Op), cmp.Compare(a.To, b.To))
	})
	return &r
}

// rank orders changes by what they could do to running pods.
func rank(c plan.Change) int {
	taints := c.Kind == plan.Taint && (c.Op == plan.Add || c.Op == plan.Update)
	selectable := c.Kind == plan.Label || c.Kind == plan.Resource
	return slices.Index([]bool{
		taints && strings.HasSuffix(c.Name, ":"+string(corev1.TaintEffectNoExecute)),
		c.Key == plan.Ready && writes(c) && c.To != string(corev1.ConditionTrue),
		taints,
		selectable && c.Op == plan.Remove,
		selectable && c.Op == plan.Update,
		c.Kind == Agent,
		c.Kind == plan.Taint && c.Op == plan.Remove,
		writes(c) && c.Op != plan.Claim,
		c.Op == plan.Held,
		c.Op != plan.Claim,
		true,
	}, true)
}
