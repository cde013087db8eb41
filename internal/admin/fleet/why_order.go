package fleet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

// rank is lower for a worse finding. A taint that someone put there on purpose,
// such as one that dedicates the Node, comes last.
func (x explainer) rank(f Finding) int {
	key, _, _ := strings.Cut(f.Name, ":")
	switch status := x.check(f.Check); {
	case key == corev1.TaintNodeUnreachable, key == corev1.TaintNodeNotReady:
		return 0
	case status.State == check.Failing && status.Silence == nil:
		return 1
	case status.Held != "":
		return 2
	case slices.Contains([]plan.Op{plan.Refused, plan.Conflict, plan.Contested}, plan.Op(f.State)):
		return 3
	case f.Check != "", strings.HasPrefix(key, "node.kubernetes.io/"):
		return 4
	case f.State != present:
		return 5
	}
	return 6
}
