//go:build chaos

package chaos_test

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/test/rig"
)

// A version is one state of a Node or a Lease, as etcd stored it.
type version struct {
	node    *corev1.Node
	lease   *coordinationv1.Lease
	deleted bool
}

// revision orders Nodes and Leases together, as they share one etcd.
func (v version) revision() int {
	text := ""
	if v.node != nil {
		text = v.node.ResourceVersion
	} else {
		text = v.lease.ResourceVersion
	}
	n, _ := strconv.Atoi(text)
	return n
}

const budgetLabel = "muster.internal/check"

// budgets has the taints that each budget caps.
var budgets = map[string][]string{"disk": {budgetedTaint}, "shared": {ruleTaint, latchedTaint}, config.RolloutBudget: nil}

// A checker replays a history, and knows what host.configure's config promises.
type checker struct {
	nodes map[string]*corev1.Node
	slots map[string]*coordinationv1.Lease
	// The rest is by a Node's UID. kubelets has those whose kubelet has taken the
	// Lease, gates the last that a record said, and latched the last order to
	// clear that had been given when the check failed.
	kubelets, deleted map[types.UID]bool
	gates             map[types.UID]plan.CheckNote
	latched           map[types.UID]string
	broken            []string
}

// violations returns each broken promise in history.
func violations(history []version) []string {
	c := checker{
		nodes: map[string]*corev1.Node{}, slots: map[string]*coordinationv1.Lease{},
		kubelets: map[types.UID]bool{}, deleted: map[types.UID]bool{}, gates: map[types.UID]plan.CheckNote{}, latched: map[types.UID]string{},
	}
	history = inOrder(history)
	for _, v := range history {
		switch {
		case v.lease != nil:
			c.lease(v)
		case v.deleted:
			delete(c.nodes, v.node.Name)
			c.deleted[v.node.UID] = true
		default:
			c.node(v)
		}
		c.budget(v)
	}
	return slices.Concat(c.broken, editsArePaced(history), faultsLast(history))
}

func inOrder(history []version) []version {
	return slices.SortedFunc(slices.Values(history), func(a, b version) int { return cmp.Compare(a.revision(), b.revision()) })
}

func (c *checker) expect(ok bool, v version, promise, detail string) {
	if !ok {
		c.broken = append(c.broken, fmt.Sprintf("%s: at revision %d, %s", promise, v.revision(), detail))
	}
}

func has(node *corev1.Node, claim string) bool { return rig.Holds(node, claim) == nil }

func (c *checker) node(v version) {
	before, now := c.nodes[v.node.Name], v.node
	c.nodes[now.Name] = now
	gateBefore := c.gates[now.UID]
	if record, _ := plan.ReadRecord(now, ""); record.Checks["gate"].Boot != "" {
		c.gates[now.UID] = record.Checks["gate"]
	}
	c.latch(v, before)
	if before == nil {
		c.expect(has(now, "label stable=yes"), v, "one bad key costs one key", now.Name+" was created without its good keys")
		return
	}
	if before.Annotations[rivalMark] != now.Annotations[rivalMark] {
		return // the test's own write
	}
	c.expect(maps.Equal(foreign(before), foreign(now)), v, "it changes only what it set",
		fmt.Sprint(now.Name, " went from ", foreign(before), " to ", foreign(now)))
	for _, claim := range []string{"label stable=yes", "label zone=a", "taint sick:PreferNoSchedule", "condition Sick=False"} {
		c.expect(!has(before, claim) || has(now, claim), v, "not knowing is not no", now.Name+" lost "+claim)
	}
	was, is := condition(before, "Sick"), condition(now, "Sick")
	c.expect(was.Type == "" || was.LastTransitionTime.Equal(&is.LastTransitionTime), v, "a restart is invisible", now.Name+" moved a transition time")
	mayClose := gateBefore.Gate == plan.GateClosed || gateBefore.Boot != c.gates[now.UID].Boot
	c.expect(has(before, gateTaint) || !has(now, gateTaint) || mayClose, v, "a restart is invisible", now.Name+" closed an open gate")
	c.orders(v, before)
	if register.KubeletReported(before) {
		// The node controller may make it Unknown.
		was, is := condition(before, corev1.NodeReady), condition(now, corev1.NodeReady)
		c.expect(register.KubeletReported(now) && (is == was || is.Status == corev1.ConditionUnknown), v, "it never speaks for a kubelet", now.Name+" got Ready from "+is.Reason)
	}
}

// orders checks an agent's write against those that were on the Node, and last for ever.
func (c *checker) orders(v version, before *corev1.Node) {
	given := orders.Read(before, time.Now().Add(forever/2))
	if _, silenced := given.Silences["disk"]; silenced {
		c.expect(has(before, budgetedTaint) || !has(v.node, budgetedTaint), v, "a silence", v.node.Name+" was tainted")
	}
	if given.Pause != nil {
		keys := []string{
			"label stable", "label zone", "label revision", "label only-0", "label only-1", "annotation revision", "resource example.com/dongles",
			"taint sick:PreferNoSchedule", budgetedTaint, gateTaint, ruleTaint, latchedTaint, "condition Sick", "condition Disk", "condition Array",
		}
		was, is := values(before, keys...), values(v.node, keys...)
		c.expect(maps.Equal(was, is), v, "a pause", fmt.Sprint(v.node.Name, " went from ", was, " to ", is))
	}
}

func (c *checker) latch(v version, before *corev1.Node) {
	const failing = "condition Array=False"
	order := v.node.Annotations[orders.ClearAnnotation("array")]
	switch was, is := before != nil && has(before, failing), has(v.node, failing); {
	case is && !was:
		c.latched[v.node.UID] = order
	case was && !is:
		c.expect(order != c.latched[v.node.UID], v, "a latch", v.node.Name+" recovered with no order to clear")
	}
}

func (c *checker) lease(v version) {
	if len(v.lease.OwnerReferences) == 0 {
		return // a person's orders
	}
	owner := v.lease.OwnerReferences[0].UID
	switch {
	case v.lease.Namespace != corev1.NamespaceNodeLease && v.deleted:
		delete(c.slots, v.lease.Name)
	case v.lease.Namespace != corev1.NamespaceNodeLease:
		c.slots[v.lease.Name] = v.lease
	case *v.lease.Spec.HolderIdentity == v.lease.Name:
		c.kubelets[owner] = true
	default:
		c.expect(!c.kubelets[owner], v, "it never speaks for a kubelet", v.lease.Name+" took the Lease back")
	}
}

// holders returns the Nodes that own a budget's slots. It leaves out a Node that has been
// deleted, whose agent may take one more slot before it hears of that.
func (c *checker) holders(budget string) (nodes []types.UID) {
	for _, slot := range c.slots {
		// A slot with a number so high stands in for one whose holder has fallen silent.
		owner := slot.OwnerReferences[0].UID
		if slot.Labels[budgetLabel] == budget && len(path.Ext(slot.Name)) < len(".100000") && !c.deleted[owner] {
			nodes = append(nodes, owner)
		}
	}
	return nodes
}

func (c *checker) budget(v version) {
	for name, taints := range budgets {
		holders := c.holders(name)
		c.expect(len(holders) <= maxNodes(), v, "the budget", fmt.Sprint(name, " has ", len(holders), " slots"))
		for _, node := range c.nodes {
			tainted := slices.ContainsFunc(taints, func(taint string) bool { return has(node, taint) })
			c.expect(!tainted || slices.Contains(holders, node.UID), v, "the budget", node.Name+" is tainted and has no slot of "+name)
		}
	}
}

// foreign returns the rival's keys.
func foreign(node *corev1.Node) map[string]string { return values(node, rivalKeys...) }

// values returns those of some keys that node has.
func values(node *corev1.Node, claims ...string) map[string]string {
	keys := map[string]string{}
	for _, claim := range claims {
		kind, name, _ := strings.Cut(claim, " ")
		if value, there := (plan.Key{Kind: plan.Kind(kind), Name: name}).Value(node); there {
			keys[claim] = value
		}
	}
	return keys
}

func condition(node *corev1.Node, name corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == name }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}
