package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/taint"
)

// A checkTaint is the taint that one check drives on one Node.
type checkTaint struct {
	node *corev1.Node
	// namespace is the install's, or empty if the check is only in this machine's config.
	namespace string
	check     string
	taint     corev1.Taint
	// hasValue is false if only the taint's key and effect are known.
	hasValue bool
	gate     bool
	// unprotected is set if the gate has not opened, and the Node lacks its taint.
	unprotected bool
	// inPod is set if the agent seems to be a DaemonSet's, which never creates its Node.
	inPod bool
}

// checkTaints gathers them from this machine's config, and from the reports.
func (e Exam) checkTaints(nodes []*corev1.Node, reports []agent) (all []checkTaint) {
	for _, a := range reports {
		for _, status := range a.Checks {
			t, err := taint.Parse(status.Taint)
			if err != nil {
				continue // it has none
			}
			c := checkTaint{
				node: a.node, namespace: a.namespace, check: status.Name, taint: t,
				gate: status.Gate != "", unprotected: status.Gate == plan.GateNew, inPod: a.Instance == "" && !a.Standalone,
			}
			for _, change := range a.Keys {
				if change.Key == plan.TaintKey(t) && change.Op == plan.Conflict {
					c.taint.Value, c.hasValue = change.To, true
				}
			}
			all = append(all, c)
		}
	}
	node := named(nodes, e.Name)
	for _, check := range e.Checks {
		if node == nil || check.Taint == nil {
			continue
		}
		c := checkTaint{node: node, check: check.Name, taint: *check.Taint, hasValue: true, gate: check.Gate != "", inPod: e.Credential == nil}
		if i := slices.IndexFunc(all, func(other checkTaint) bool { return other.node == node && other.check == c.check }); i >= 0 {
			c.unprotected, c.namespace = all[i].unprotected, all[i].namespace
			all[i] = c
		} else {
			all = append(all, c)
		}
	}
	return all
}

// gates finds those that will never lift a Node's taint, or that hold nothing back.
func gates(all []checkTaint) []Finding {
	var t tally
	for _, c := range all {
		if !c.gate {
			continue
		}
		if c.unprotected {
			t.add(c.node.Name, Finding{"gates", Warning, fmt.Sprintf("gate %s has not opened, and the Node takes pods, since it came without %s", c.check, c.taint.ToString()), gateNewNodes})
		}
		for _, have := range c.node.Spec.Taints {
			if have.Key != c.taint.Key {
				continue
			}
			sameEffect := have.Effect == c.taint.Effect
			if sameEffect && (!c.hasValue || have.Value == c.taint.Value) || recorded(c.node, have) {
				continue
			}
			f := Finding{"gates", Problem, fmt.Sprintf("the Node has %s, and gate %s lifts only %s", have.ToString(), c.check, c.taint.ToString()),
				"spell the taint alike in the gate and in what adds it, such as the kubelet's --register-with-taints"}
			if !sameEffect {
				f.Status = Warning // it may be meant as another taint
			}
			t.add(c.node.Name, f)
		}
	}
	return t.findings()
}

// recorded reports whether an agent set t, and so will look after it.
func recorded(node *corev1.Node, t corev1.Taint) bool {
	_, listed := fleet.Owners(node)[plan.TaintKey(t)]
	return listed
}
