package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/enroll"
	"github.com/muster/muster/test/rig"
)

// awaitLeasesHeld waits until a Node holds so many slots, reports and heartbeats.
func awaitLeasesHeld(n rig.Node, want int) {
	n.T.Helper()
	n.Eventually(func() error {
		holders := n.Kubectl("get", "leases", "-A", "-o", "jsonpath={.items[*].metadata.ownerReferences[0].name}")
		if held := slices.DeleteFunc(strings.Fields(holders), func(name string) bool { return name != n.Name }); len(held) != want {
			return fmt.Errorf("%s has %d Leases, want %d", n.Name, len(held), want)
		}
		return nil
	})
}

func TestRetireRemovesARunningHostForGood(t *testing.T) {
	r := joinable(t)
	join := invite(r, "retired-")
	const config = `checks: [{name: retired-disk, file: ok, interval: 100ms, taint: "disk:NoSchedule", maxNodes: 1}]`
	m, waiter := newcomer(r, "retired-1", config), r.Machine("awaits-retirement", config)
	a := m.Start("--join", join)
	m.Await("taint disk:NoSchedule")
	awaitLeasesHeld(m.Node, 3)
	waiter.Start().AwaitMetric(1, "muster_budget_waiting")

	r.Muster("retire", m.Name, "--dry-run").Expect(0, "retired (dry run) credentials, Node, slot retired-disk.")
	r.Muster("enroll", "--list").Expect(0, "retired-1 joined")
	m.Has("taint disk:NoSchedule")

	r.Muster("retire", m.Name).Expect(0, "retired-1 retired credentials, Node, slot retired-disk.")
	awaitLeasesHeld(m.Node, 0)
	waiter.Await("taint disk:NoSchedule")
	a.AwaitLog("may have been revoked")
	// Nor does a restart join again, though the join credential is still good.
	a.Stop()
	m.Do("run", "--once", "--join", join).Expect(1, "may have been revoked")
	if _, err := r.Client.CoreV1().Nodes().Get(t.Context(), m.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Node is back: %v", err)
	}
	r.Muster("retire", m.Name).Expect(0, "not found")

	// The name is free for the machine that replaces it.
	m.Remove("kubeconfig")
	m.Do("run", "--once", "--join", join).Expect(0)
}

func TestRetireLeavesAKubeletsNodeAlone(t *testing.T) {
	r := rig.Shared(t)
	n := r.Node("not-a-host").Create()
	r.Muster("retire", n.Name).Expect(1, "failed", "it is a kubelet's Node")
	r.Muster("retire", "").Expect(1, "name is empty")
	n.Has("condition Ready")
}

func TestListShowsHostsWhoseNodeIsGone(t *testing.T) {
	r := rig.Shared(t)
	r.Machine("listed-gone", "")
	r.Machine("listed-ready", "").Start()
	r.Machine("listed-waiting", "").Do("run", "--once", "--await-kubelet").Expect(0)
	got := map[string]string{}
	for _, host := range decode[enroll.Roster](t, r.Muster("enroll", "--list", "-o", "json").Expect(0)).Hosts {
		if strings.HasPrefix(host.Name, "listed-") || host.Name == "default" {
			got[host.Name] = host.How + " " + host.Node
		}
	}
	equal(t, "hosts", got, map[string]string{"listed-gone": "enrolled gone", "listed-ready": "enrolled Ready", "listed-waiting": "enrolled NotReady"})
	r.Muster("enroll", "--list", "--hosts-namespace=elsewhere", "-n", "muster").Expect(1, "there is no namespace elsewhere")
}
