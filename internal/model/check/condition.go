package check

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/probe"
)

// NodeCondition passes while a condition that something else reports has the
// healthy status. A missing or Unknown condition says nothing.
type NodeCondition struct {
	Type    corev1.NodeConditionType
	Healthy corev1.ConditionStatus
}

// Kind implements [probe.Probe].
func (NodeCondition) Kind() string { return "nodeCondition" }

// Read returns what the Node, which may be nil, says.
func (p NodeCondition) Read(node *corev1.Node) probe.Outcome {
	var conditions []corev1.NodeCondition
	if node != nil {
		conditions = node.Status.Conditions
	}
	for _, c := range conditions {
		if c.Type != p.Type || c.Status == corev1.ConditionUnknown {
			continue
		}
		message := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Message), ": ")
		if c.Status == p.Healthy {
			return probe.Outcome{State: Passing, Message: message}
		}
		return probe.Outcome{State: Failing, Message: message}
	}
	return probe.Outcome{State: Undecided, Message: string(p.Type) + " is not reported"}
}
