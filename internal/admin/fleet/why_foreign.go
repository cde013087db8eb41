package fleet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/pkg/plan"
)

const nodeController = "the node controller"

// conditionTaints are those that the node controller sets while a condition is bad.
var conditionTaints = map[string]corev1.NodeConditionType{
	corev1.TaintNodeNotReady:           corev1.NodeReady,
	corev1.TaintNodeUnreachable:        corev1.NodeReady,
	corev1.TaintNodeMemoryPressure:     corev1.NodeMemoryPressure,
	corev1.TaintNodeDiskPressure:       corev1.NodeDiskPressure,
	corev1.TaintNodePIDPressure:        corev1.NodePIDPressure,
	corev1.TaintNodeNetworkUnavailable: corev1.NodeNetworkUnavailable,
}

// knownTaints are other tools' taints whose keys give them away.
var knownTaints = map[string]struct{ setBy, why, ends string }{
	corev1.TaintNodeUnschedulable:                    {nodeController, "the Node is cordoned", "on `kubectl uncordon`"},
	"node.cloudprovider.kubernetes.io/uninitialized": {"the kubelet", "it uses an external cloud provider", "when the cloud controller has set the Node up"},
	"node.cloudprovider.kubernetes.io/shutdown":      {"the cloud controller", "the machine is switched off", "when it runs again"},
	"node-role.kubernetes.io/control-plane":          {"the cluster's installer", "it is a control plane Node", ""},
	"ToBeDeletedByClusterAutoscaler":                 {"cluster-autoscaler", "it is draining the Node to delete it", "if it gives that up"},
	"DeletionCandidateOfClusterAutoscaler":           {"cluster-autoscaler", "it finds the Node unneeded", "when the Node is needed again"},
	"karpenter.sh/disrupted":                         {"Karpenter", "it is draining the Node to replace or delete it", "if it gives that up"},
	"karpenter.sh/unregistered":                      {"Karpenter", "the Node is new", "when Karpenter has registered it"},
}

// describeForeignTaint says what can be known. Kubernetes records who last wrote
// the whole list of taints, and not who added one.
func (x explainer) describeForeignTaint(f *Finding, t corev1.Taint) {
	if condition, ok := conditionTaints[t.Key]; ok {
		f.SetBy, f.Ends = nodeController, fmt.Sprintf("when the condition %s recovers", condition)
		if c := plan.ConditionOf(x.Node, string(condition)); c.Type != "" {
			f.Since, f.Why, f.Output = c.LastTransitionTime.UTC(), fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Reason), c.Message
		}
		return
	}
	if known, ok := knownTaints[t.Key]; ok {
		f.SetBy, f.Why, f.Ends = known.setBy, known.why, known.ends
		return
	}
	f.SetBy, f.Ends = "another writer", fmt.Sprintf("on `muster taint %s %s-`, unless that writer puts it back", x.Node.Name, f.Name)
	if last := lastWriter(x.Node, plan.TaintKey(t)); last.Time != nil && last.Manager != "muster" {
		f.Why = fmt.Sprintf("%s was the last to write this Node's taints, at or before %s", last.Manager, last.Time.UTC().Format(time.RFC3339))
	}
	isGate := func(s health.Status) bool { return s.Taint == f.Name && s.Gate == plan.GateClosed }
	if i := slices.IndexFunc(x.checks, isGate); i >= 0 {
		f.Check, f.Output, f.Ends = x.checks[i].Name, x.checks[i].Message, "when check "+x.checks[i].Name+" passes: its gate lifts it"
	}
}

// lastWriter returns the newest entry of the managed fields that has key, or the zero one.
func lastWriter(node *corev1.Node, key plan.Key) (last metav1.ManagedFieldsEntry) {
	field := `"f:` + key.Name + `"`
	switch key.Kind {
	case plan.Taint:
		field = `"f:taints"`
	case plan.Condition:
		field = strings.ReplaceAll(`{"type":"`+key.Name+`"}`, `"`, `\"`)
	}
	for _, entry := range node.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) && !entry.Time.Before(last.Time) {
			last = entry
		}
	}
	return last
}
