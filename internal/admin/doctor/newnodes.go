package doctor

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/pkg/taint"
)

const (
	// gatesAnnotation, on a DaemonSet, lists the taints that manifests/gates adds.
	gatesAnnotation = "muster.internal/gates"
	// agentStarts is ample time for a new Node's pod to start and report.
	agentStarts = 10 * time.Minute

	gateNewNodes = "add the taint with the chart's admission policy or manifests/gates, from Kubernetes 1.36, or with the kubelet's --register-with-taints"
)

// arrival is what is known of the taints that a new Node comes with. A DaemonSet's
// agent starts too late to add them, so its gates protect nothing without one of these.
type arrival struct {
	// admitted are those that the API server adds, by install. It lacks an install
	// if we may not ask.
	admitted map[string][]corev1.Taint
	// pools are Karpenter's startup taints, by NodePool.
	pools   map[string][]corev1.Taint
	kubelet kubelet
}

// admitted makes a Node like one of each install's, in a dry run. That a policy
// exists would prove nothing: it may be unbound, or select other Nodes.
func (e Exam) admitted(ctx context.Context, all []checkTaint) map[string][]corev1.Taint {
	samples := map[string]*corev1.Node{}
	for _, c := range all {
		if c.gate && c.inPod {
			samples[c.namespace] = c.node
		}
	}
	admitted := map[string][]corev1.Taint{}
	for namespace, sample := range samples {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: madeUpNode, Labels: sample.Labels}}
		if created, err := e.Client.Nodes().Create(ctx, node, metav1.CreateOptions{DryRun: dryRun}); err == nil {
			admitted[namespace] = created.Spec.Taints
		}
	}
	return admitted
}

// newNodes says whether each gate protects a new Node, and how.
func (a arrival) newNodes(all []checkTaint) []Finding {
	var t tally
	for _, c := range all {
		if c.gate && c.inPod {
			t.add(c.node.Name, a.protection(c))
		}
	}
	return t.findings()
}

func (a arrival) protection(c checkTaint) Finding {
	protects := "gate " + c.check + " protects a new Node, since "
	name := c.taint.ToString()
	admitted, asked := a.admitted[c.namespace]
	here := a.kubelet.node == c.node
	switch {
	case hasTaint(admitted, c.taint):
		return Finding{"new Nodes", OK, protects + "the API server adds " + name, ""}
	case hasTaint(a.pools[c.node.Labels[nodePoolLabel]], c.taint):
		return Finding{"new Nodes", OK, protects + "Karpenter adds " + name, ""}
	case here && hasTaint(a.kubelet.taints, c.taint):
		return Finding{"new Nodes", OK, protects + "the kubelet registers with " + name, ""}
	}
	const onlyIf = " protects a new Node only if "
	switch noFlag := here && a.kubelet.allTaints; {
	case asked && noFlag:
		return Finding{"new Nodes", Warning, "gate " + c.check + " does not protect a new Node, since nothing adds " + name, gateNewNodes}
	case asked:
		return Finding{"new Nodes", Warning, "gate " + c.check + onlyIf + "its kubelet registers with " + name + ", which no admission policy adds",
			"run `muster doctor` on a node to see; if it does not, " + gateNewNodes}
	case noFlag:
		return Finding{"new Nodes", Warning, "gate " + c.check + onlyIf + "an admission policy adds " + name + ", which the kubelet does not register with", useAdmins}
	}
	return Finding{"new Nodes", Warning, "cannot tell whether a new Node comes with " + name + ", which gate " + c.check + " needs", useAdmins}
}

// stranded finds the Nodes that have a taint from a DaemonSet's policy, and no gate to lift it.
func stranded(sets []daemonSet, nodes []*corev1.Node, all []checkTaint, now time.Time) []Finding {
	driven := map[*corev1.Node][]corev1.Taint{}
	for _, c := range all {
		driven[c.node] = append(driven[c.node], c.taint)
	}
	var listed []corev1.Taint
	for _, set := range sets {
		for spec := range strings.SplitSeq(set.Annotations[gatesAnnotation], ",") {
			if t, err := taint.Parse(strings.TrimSpace(spec)); err == nil {
				listed = append(listed, t)
			}
		}
	}
	var t tally
	for _, node := range nodes {
		for _, have := range node.Spec.Taints {
			if hasTaint(listed, have) && !hasTaint(driven[node], have) && now.Sub(node.CreationTimestamp.Time) > agentStarts {
				t.add(node.Name, Finding{"gates", Problem, "the Node has " + have.ToString() + ", and no agent there has a gate to lift it",
					"get the agent running there, or drop the taint from the DaemonSet's annotation " + gatesAnnotation + " and run `muster taint NODE " + have.Key + "-`"})
			}
		}
	}
	return t.findings()
}

func hasTaint(list []corev1.Taint, t corev1.Taint) bool {
	_, found := taint.Find(list, t)
	return found
}
