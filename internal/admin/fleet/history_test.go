package fleet_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/pkg/plan"
)

func TestHistoryCountsEachHourOfANodeOnce(t *testing.T) {
	now := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	ago := func(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }
	ended := func(check string, from, to int) health.Fault {
		return health.Fault{Check: check, Since: ago(from), Ended: ago(to), How: health.Recovered}
	}
	node := func(name string, memory health.Memory) *corev1.Node {
		memo, _ := json.Marshal(memory)
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"rack": "r1"}, Annotations: map[string]string{plan.MemoAnnotation("host"): string(memo)},
		}}
	}
	nodes := []*corev1.Node{
		node("n1", health.Memory{History: []health.Fault{ended("xid", 9000, 8000), ended("xid", 30, 20), ended("disk", 25, 22), ended("xid", 5, 4)}}),
		node("n2", health.Memory{Checks: map[string]health.CheckMemory{"disk": {Fault: health.OpenFault{Fault: health.Fault{Since: ago(2)}}}}}),
	}
	for _, c := range []struct {
		history fleet.History
		want    []fleet.Toll
	}{
		{fleet.History{By: "node"}, []fleet.Toll{{Group: "n1", Faults: 3, Nodes: 1, Hours: 11}, {Group: "n2", Faults: 1, Open: 1, Nodes: 1, Hours: 2}}},
		{fleet.History{By: "check"}, []fleet.Toll{{Group: "xid", Faults: 2, Nodes: 1, Hours: 11}, {Group: "disk", Faults: 2, Open: 1, Nodes: 2, Hours: 5}}},
		{fleet.History{By: "rack", From: ago(21)}, []fleet.Toll{{Group: "r1", Faults: 3, Open: 1, Nodes: 2, Hours: 4}}},
	} {
		c.history.Now = now
		for _, node := range nodes {
			c.history.Add(node)
		}
		if diff := cmp.Diff(c.want, c.history.Tolls(), cmpopts.IgnoreFields(fleet.Toll{}, "Latest")); diff != "" {
			t.Errorf("by %s (-want +got):\n%s", c.history.By, diff)
		}
	}
}
