package fleet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

func TestWhyHasTheWorstFirst(t *testing.T) {
	node := &corev1.Node{}
	node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: "NoSchedule"}, {Key: corev1.TaintNodeUnreachable, Effect: "NoExecute"}}
	stored := &report.Stored{Renewed: now}
	stored.Checks = []health.Status{{Name: "clock", State: check.Unknown}, {Name: "dns", State: check.Passing}, {Name: "xid", State: check.Failing}}
	stored.Keys = []plan.Change{{Op: plan.Refused, Key: plan.Key{Kind: plan.Label, Name: "rack"}}}
	var got []string
	for _, f := range (Host{Node: node, Reports: []*report.Stored{stored}}).explain("", now, nil).Findings {
		got = append(got, f.Name)
	}
	if diff := cmp.Diff([]string{"node.kubernetes.io/unreachable:NoExecute", "xid", "rack", "clock", "dedicated:NoSchedule"}, got); diff != "" {
		t.Error(diff)
	}
}
