package check

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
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
	c := plan.ConditionOf(cmp.Or(node, &corev1.Node{}), string(p.Type))
	message := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Message), ": ")
	switch c.Status {
	case "", corev1.ConditionUnknown:
		return probe.Outcome{State: Undecided, Message: string(p.Type) + " is not reported"}
	case p.Healthy:
		return probe.Outcome{State: Passing, Message: message}
	}
	return probe.Outcome{State: Failing, Message: message}
}
