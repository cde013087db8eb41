package e2e_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/test/rig"
)

const attachDetach = "annotation volumes.kubernetes.io/controller-managed-attach-detach"

func lease(m *rig.Machine) *coordinationv1.Lease {
	m.T.Helper()
	l, err := m.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(m.T.Context(), m.Name, metav1.GetOptions{})
	rig.Must(m.T, err)
	return l
}

func TestNodeIsCreatedWholeInOneRequest(t *testing.T) {
	m := rig.Shared(t).Machine("whole", `
labels: {example.com/version: 1.10}
annotations: {example.com/note: "say \"hi\"\n$${x} {\"a\":null}"}
taints: ["dedicated=db:NoSchedule", "dedicated=db:PreferNoSchedule"]
resources: {example.com/dongles: 1000}`)
	a := m.Start("--attributes", "rack:r 12;gen:2024", "--resources", "cpus:3;mem:1024;gpus:2", "--node-ip", "192.0.2.7", "--register-with-taints", "new:NoSchedule")

	m.Has("label kubernetes.io/hostname=whole", "label kubernetes.io/os=linux", "label kubernetes.io/arch="+runtime.GOARCH,
		"label attribute.muster.internal/rack=r_12", "label attribute.muster.internal/gen=2024", "label example.com/version=1.10",
		"label node.kubernetes.io/exclude-from-external-load-balancers", attachDetach+"=true",
		"annotation example.com/note=say \"hi\"\n${x} {\"a\":null}",
		"taint dedicated:NoSchedule=db", "taint dedicated:PreferNoSchedule=db", "taint new:NoSchedule",
		"resource example.com/dongles=1k", "resource resource.muster.internal/gpus=2", "resource cpu=3", "resource memory=1Gi", "no resource pods",
		"field addresses=192.0.2.7, whole", "condition Ready=True")
	node := m.Get()
	equal(t, "the first condition", node.Status.Conditions[0].Type, corev1.NodeReady)
	equal(t, "the OS image", node.Status.NodeInfo.OSImage, "Test Linux")
	equal(t, "the kubelet's version", node.Status.NodeInfo.KubeletVersion, "")
	equal(t, "the Lease's owner", lease(m).OwnerReferences[0].UID, node.UID)
	equal(t, "patches", a.Writes(), 0)
	equal(t, "the Event's Node", m.AwaitEvents("Registered", 1)[0].InvolvedObject.UID, node.UID)

	// A taint that was only for creation is nobody's.
	m.Edit(rig.Set("no taint new:NoSchedule", "no label example.com/version"))
	m.Await("label example.com/version=1.10", "no taint new:NoSchedule")
}

func TestLongNameGivesAValidHostnameLabel(t *testing.T) {
	name := strings.Repeat("a", 62) + ".example.com"
	m := rig.Shared(t).Machine(name, "")
	m.Start("--hostname-override", " "+strings.ToUpper(name))
	m.Has("label kubernetes.io/hostname=" + strings.Repeat("a", 62))
}

func TestDeletedNodeIsCreatedAgain(t *testing.T) {
	m := rig.Shared(t).Machine("reborn", "labels: {a: b}")
	m.Start()
	before := m.Get().UID
	m.Delete()
	uid := m.Await("label a=b", "condition Ready=True").UID
	if uid == before {
		t.Fatal("the Node was not replaced")
	}
	m.Eventually(func() error {
		l, err := m.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), m.Name, metav1.GetOptions{})
		if err == nil && l.OwnerReferences[0].UID != uid {
			err = fmt.Errorf("the Lease is owned by %v", l.OwnerReferences)
		}
		return err
	})
}

func TestReadyReturnsAfterTheControllerGaveUp(t *testing.T) {
	m := rig.Shared(t).Machine("lapsed", "")
	m.Start().Stop()
	m.Await("condition Ready=Unknown", "condition MemoryPressure=Unknown")

	// Even another machine may have the name now.
	m.Write("root/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
	m.Start()
	m.Await("condition Ready=True", "no condition MemoryPressure", "no condition DiskPressure", "no condition PIDPressure",
		"no taint node.kubernetes.io/unreachable:NoSchedule")
}

func TestLeaseAdvancesAfterTheClockSteppedBack(t *testing.T) {
	m := rig.Shared(t).Machine("stepped", "")
	m.Start().Stop()
	l := lease(m)
	future := metav1.NewMicroTime(time.Now().Add(time.Hour))
	l.Spec.RenewTime = &future
	_, err := m.Client.CoordinationV1().Leases(l.Namespace).Update(t.Context(), l, metav1.UpdateOptions{})
	rig.Must(t, err)

	a := m.Start()
	first := lease(m).Spec.RenewTime
	a.AwaitRise("muster_lease_renewals_total", `result="success"`)
	if second := lease(m).Spec.RenewTime; !future.Before(first) || !first.Before(second) {
		t.Errorf("renewTime went %v, %v, %v; each must be later", future, first, second)
	}
}

func TestSecondMachineWithTheSameNameIsRefused(t *testing.T) {
	r := rig.Shared(t)
	first := r.Machine("twin", "labels: {who: first}")
	a := first.Start("--node-ip", "192.0.2.1")
	end := first.Always("label who=first")

	second := r.Machine("twin", "labels: {who: second}")
	second.Do("run", "--listen=", "--node-ip", "192.0.2.2").Expect(1, "another live machine has this name", "192.0.2.1", "--hostname-override")
	// A clone has the same machine ID.
	second.Do("run", "--listen=", "--node-ip", "192.0.2.2", "--host-root", first.Path("root")).Expect(1, "another live machine has this name")
	end()
	a.AwaitRise("muster_lease_renewals_total", `result="success"`)
}

func TestAgentStandsDownForGoodWhenAKubeletReports(t *testing.T) {
	m := rig.Shared(t).Machine("handed-over", "labels: {a: b}\ntaints: ['t:NoSchedule']")
	a := m.Start()
	m.EditStatus(rig.AsKubelet)
	m.Await("no label node.kubernetes.io/exclude-from-external-load-balancers")
	a.AwaitMetric(1, "muster_mode", `mode="kubelet"`)

	// The pretend kubelet sends no heartbeat, and neither may the agent.
	m.Await("condition Ready=Unknown", "label a=b", "taint t:NoSchedule", "resource pods=10")
	renewed := lease(m).Spec.RenewTime
	a.Stop()
	a = m.Start()
	equal(t, "mode after a restart", a.Status().Mode, agent.BesideKubelet)
	equal(t, "renewTime", lease(m).Spec.RenewTime, renewed)
	m.Has("condition Ready=Unknown")

	m.Delete()
	a.AwaitLog("Waiting for the Node to exist")
	if _, err := m.Client.CoreV1().Nodes().Get(t.Context(), m.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a decommissioned Node came back: %v", err)
	}
}

func TestAgentThatDoesNotRegisterWaitsForItsNode(t *testing.T) {
	m := rig.Shared(t).Machine("awaited", "labels: {a: b}")
	a := m.Spawn("--register-node=false")
	a.AwaitLog("Waiting for the Node to exist")
	a.AwaitHTTP("/healthz", http.StatusOK)
	a.AwaitHTTP("/readyz", http.StatusServiceUnavailable)
	for range 2 {
		m.Create()
		m.Await("label a=b", "no "+attachDetach)
		a.AwaitMetric(1, "muster_registered")
		m.Delete()
		a.AwaitMetric(0, "muster_registered")
	}
}

func TestAttachDetachIsKeptInBothDirections(t *testing.T) {
	m := rig.Shared(t).Machine("attach", "")
	m.Create()
	a := m.Start("--enable-controller-attach-detach")
	m.Has(attachDetach + "=true")
	a.AwaitLog("Overrode the kubelet's attach-detach setting")
	a.Stop()

	m.Start().Stop()
	m.Has(attachDetach + "=true")

	m.Start("--enable-controller-attach-detach=false")
	m.Has("no " + attachDetach)
	m.Edit(rig.Set(attachDetach + "=true"))
	m.Await("no " + attachDetach)
}

func TestBadSettingsAreAllListedAndTouchNothing(t *testing.T) {
	m := rig.Shared(t).Machine("refused", "labels: {a: 'not valid'}\nlabls: {}")
	m.Do("run", "--listen=", "--node-taints", "x", "--node-ip", "nowhere").
		Expect(1, "config.yaml:2:", "config.yaml:3:", "--node-taints", "--node-ip")
	if _, err := m.Client.CoreV1().Nodes().Get(t.Context(), m.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Node was touched: %v", err)
	}
}
