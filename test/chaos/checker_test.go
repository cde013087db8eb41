//go:build chaos

package chaos_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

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

// A checker replays a history, and knows what host.configure's config promises.
type checker struct {
	nodes map[string]*corev1.Node
	slots map[string]string // to the UID of the Node that owns it
	// kubelets has the UIDs of the Nodes whose kubelet has taken the Lease.
	kubelets map[string]bool
	broken   []string
}

// violations returns each broken promise in history.
func violations(history []version) []string {
	c := checker{nodes: map[string]*corev1.Node{}, slots: map[string]string{}, kubelets: map[string]bool{}}
	for _, v := range slices.SortedFunc(slices.Values(history), func(a, b version) int { return cmp.Compare(a.revision(), b.revision()) }) {
		switch {
		case v.lease != nil:
			c.lease(v)
		case v.deleted:
			delete(c.nodes, v.node.Name)
		default:
			c.node(v)
		}
		c.budget(v)
	}
	return c.broken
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
	c.expect(has(before, gateTaint) || !has(now, gateTaint), v, "a restart is invisible", now.Name+" closed an open gate")
	if register.KubeletReported(before) {
		// The node controller may make it Unknown.
		was, is := condition(before, corev1.NodeReady), condition(now, corev1.NodeReady)
		c.expect(register.KubeletReported(now) && (is == was || is.Status == corev1.ConditionUnknown), v, "it never speaks for a kubelet", now.Name+" got Ready from "+is.Reason)
	}
}

func (c *checker) lease(v version) {
	owner := string(v.lease.OwnerReferences[0].UID)
	switch {
	case v.lease.Namespace != corev1.NamespaceNodeLease && v.deleted:
		delete(c.slots, v.lease.Name)
	case v.lease.Namespace != corev1.NamespaceNodeLease:
		c.slots[v.lease.Name] = owner
	case *v.lease.Spec.HolderIdentity == v.lease.Name:
		c.kubelets[owner] = true
	default:
		c.expect(!c.kubelets[owner], v, "it never speaks for a kubelet", v.lease.Name+" took the Lease back")
	}
}

func (c *checker) budget(v version) {
	holders, count := slices.Collect(maps.Values(c.slots)), 0
	for _, node := range c.nodes {
		if has(node, budgetedTaint) {
			count++
			c.expect(slices.Contains(holders, string(node.UID)), v, "the budget", node.Name+" is tainted and has no slot")
		}
	}
	c.expect(count <= maxNodes, v, "the budget", fmt.Sprint(count, " Nodes are tainted"))
}

// foreign returns the rival's keys.
func foreign(node *corev1.Node) map[string]string {
	keys := map[string]string{}
	for _, claim := range rivalKeys {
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
