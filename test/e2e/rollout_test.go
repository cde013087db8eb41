package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/test/rig"
)

const (
	quickSoak = "rollout: {maxNodes: 1, soak: 200ms}\n"
	// endlessSoak keeps a canary soaking for as long as a test runs.
	endlessSoak = "rollout: {maxNodes: 1, soak: 1h}\n"
)

// A pacedFleet has its rollout's Leases in a namespace of its own.
type pacedFleet struct {
	*rig.Rig
	name     string
	machines []*rig.Machine
	agents   []*rig.Agent
}

func newPacedFleet(r *rig.Rig, name, config string, count int) *pacedFleet {
	r.T.Helper()
	r.Kubectl("create", "namespace", name)
	r.Kubectl("create", "role", "leases", "--namespace", name, "--verb=*", "--resource=leases")
	r.Kubectl("create", "rolebinding", "leases", "--namespace", name, "--role=leases", "--group=system:serviceaccounts:muster-hosts")
	f := &pacedFleet{Rig: r, name: name}
	for i := range count {
		m := r.Machine(fmt.Sprint(name, "-", i), config)
		m.Create()
		m.KeepAlive(m.Name)
		f.machines = append(f.machines, m)
	}
	return f
}

func (f *pacedFleet) start() *pacedFleet {
	for _, m := range f.machines {
		f.agents = append(f.agents, m.Start("--namespace", f.name))
	}
	return f
}

func (f *pacedFleet) configure(config string) {
	for _, m := range f.machines {
		m.Configure(config)
	}
}

func (f *pacedFleet) rollout(args ...string) rig.Output {
	return f.Muster(slices.Concat([]string{"rollout"}, args, []string{"-n", f.name})...)
}

func (f *pacedFleet) awaitStatus(text string) rig.Output {
	f.T.Helper()
	return awaitOutput(f.Rig, text, "rollout", "status", "-n", f.name)
}

func (f *pacedFleet) leases(selector string) []coordinationv1.Lease {
	list, err := f.Client.CoordinationV1().Leases(f.name).List(f.T.Context(), metav1.ListOptions{LabelSelector: selector})
	rig.Must(f.T, err)
	return list.Items
}

func TestAnEditHaltsOnANodeThatIsNotReadyAndARevertSparesTheRest(t *testing.T) {
	const good, mistake = endlessSoak + "labels: {rack: r1}", endlessSoak + "labels: {added: x}\ntaints: ['bad:NoSchedule']"
	f := newPacedFleet(rig.Shared(t), "halted", good, 2).start()
	canary, other := f.machines[0], f.machines[1]
	spared := other.Always("label rack=r1", "no label added", "no taint bad:NoSchedule")

	canary.Configure(mistake)
	canary.Await("no label rack", "label added", "taint bad:NoSchedule")
	other.Configure(mistake)
	f.agents[1].AwaitMetric(3, "muster_rollout_waiting")
	canary.EditStatus(rig.Set("condition Ready=False"))
	canary.AwaitEvents("RolloutHalting", 1)
	f.agents[1].Stop()
	other.Start("--namespace", f.name).AwaitMetric(1, "muster_rollout_waits_for", `reason="halted"`)
	awaitOutput(f.Rig, "waits: halted: halted-0 is not Ready since it took the edit", "why", other.Name, "-n", f.name).
		Expect(0, "label rack: waiting for the rollout to remove it")
	awaitOutput(f.Rig, "halting-rollout", "nodes", canary.Name, "-n", f.name)
	f.awaitStatus("+ taint bad:NoSchedule").Expect(2, "1 1 1 halted", "Halted: halted-0 is not Ready")

	// The revert has yet to reach the other Node, which must not become the canary.
	canary.Configure(good)
	canary.Await("label rack=r1", "no label added", "no taint bad:NoSchedule")
	awaitOutput(f.Rig, "halted-0 has taken the edit back", "why", other.Name, "-n", f.name)
	other.Configure(good)
	f.rollout("status", "--wait").Expect(0)
	spared()
}

func TestANewCheckIsTriedEverywhereAndReachesOneNodeUntilItIsWaived(t *testing.T) {
	f := newPacedFleet(rig.Shared(t), "tried", quickSoak, 3).start()
	f.rollout("pause", "--reason", "a look first").Expect(0, "Paused")
	f.configure(quickSoak + "checks: [{name: tried, file: absent, interval: 100ms, condition: Tried}]")
	f.awaitStatus("On trial: check tried fails on 3 Nodes").Expect(2, "Paused by", "a look first", "0 0 3 awaiting-resume")
	f.agents[0].AwaitMetric(1, "muster_check_on_trial")

	f.rollout("resume").Expect(0, "The pause has ended")
	f.awaitStatus("1 0 2 halted").Expect(2, "fails check tried since it took the edit")
	f.rollout("resume").Expect(0, "although tried-", "fails check tried")
	f.rollout("status", "--wait").Expect(0)
	for _, m := range f.machines {
		m.Has("condition Tried=False")
	}
}

func TestOnlyAPersonApprovesAnEvictionThatNothingCaps(t *testing.T) {
	f := newPacedFleet(rig.Shared(t), "approved", endlessSoak, 2).start()
	first, second := f.machines[0], f.machines[1]
	f.rollout("approve").Expect(2, "No edit is waiting")
	spared := second.Always("no taint gone:NoExecute")
	f.configure(endlessSoak + "taints: ['gone:NoExecute']")
	f.awaitStatus("Waiting on approved-0, approved-1: it adds a NoExecute taint that no budget caps").Expect(2, "awaiting-approval")
	first.AwaitEvents("RolloutAwaitingApproval", 1)

	// An agent can put the right words only in a Lease that it holds, where they count for nothing.
	wait := rules.RolloutOf(second.Get(), "").Wait
	forged, err := json.Marshal(turns.Orders{Approvals: []turns.Approval{{At: time.Now(), Edits: []string{wait.Edit}, Now: true}}})
	rig.Must(t, err)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: turns.OrdersName, Labels: map[string]string{"muster.internal/rollout": "orders", "muster.internal/news-from": "0"}, Annotations: map[string]string{"muster.internal/rollout": string(forged)},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: second.Name, UID: second.Get().UID}},
	}}
	asAgent := kubernetes.NewForConfigOrDie(second.Credentials).CoordinationV1().Leases(f.name)
	refused := func(what string, err error) {
		t.Helper()
		if !apierrors.IsForbidden(err) {
			t.Errorf("an agent's try to %s the orders gave %v", what, err)
		}
	}
	_, err = asAgent.Create(t.Context(), lease, metav1.CreateOptions{})
	refused("create", err)
	lease.Spec.HolderIdentity = &second.Name
	_, err = asAgent.Create(t.Context(), lease, metav1.CreateOptions{})
	rig.Must(t, err)
	_, err = asAgent.Patch(t.Context(), lease.Name, types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`), metav1.PatchOptions{})
	refused("disown", err)
	second.Edit(rig.Set("annotation muster.internal/approved=" + wait.ID))

	f.rollout("approve", first.Name).Expect(0, "Approved edit "+wait.Edit+" on approved-0.")
	first.Await("taint gone:NoExecute")
	refused("delete", asAgent.Delete(t.Context(), lease.Name, metav1.DeleteOptions{}))
	for _, verb := range [][]string{{"approve", "--now"}, {"pause"}} {
		f.rollout(append(verb, "--kubeconfig", second.Path("kubeconfig"))...).Expect(1, "an agent may write only its own")
	}
	spared()

	f.rollout("approve", "--now").Expect(0, "on approved-1.")
	second.Await("taint gone:NoExecute")
}

func TestACanaryThatDiesHaltsTheEditUntilAPersonGoesOn(t *testing.T) {

	for name, command := range map[string][]string{"resumed": {"rollout", "resume"}, "taken-out": {"out", "taken-out-0", "--reason", "dead"}} {
		t.Run(name, func(t *testing.T) {
			f := newPacedFleet(rig.Shared(t), name, quickSoak+"labels: {a: 1}", 2)
			canary, other := f.machines[0], f.machines[1]
			// It cannot say that it has passed, however slow this test is to kill it.
			canary.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				body, _ := io.ReadAll(r.Body)
				if bytes.Contains(body, []byte(`"passed":true`)) && strings.Contains(r.URL.Path, "/leases") {
					panic(http.ErrAbortHandler)
				}
				r.Body = io.NopCloser(bytes.NewReader(body))
				next.ServeHTTP(w, r)
			})
			f.start()
			spared := other.Always("label a=1")
			canary.Configure(quickSoak + "labels: {a: 2}")
			f.agents[0].AwaitLog("Cannot reach the rollout's Leases")
			f.agents[0].Process.Stop(os.Kill)
			other.Configure(quickSoak + "labels: {a: 2}")
			f.agents[1].AwaitMetric(1, "muster_rollout_waits_for", `reason="halted"`)
			f.rollout("status").Expect(2, "the agent of "+canary.Name+" has been silent")
			spared()
			f.Muster(append(command, "-n", name)...).Expect(0)
			other.Await("label a=2")
		})
	}
}

func TestASingleRunTakesATurnOnlyIfOneIsFreeAndLeavesNoSlot(t *testing.T) {
	f := newPacedFleet(rig.Shared(t), "single", quickSoak+"labels: {a: 1}", 2)
	once := func(m *rig.Machine) rig.Output { return m.Do("run", "--once", "--namespace", f.name) }
	single, daemon := f.machines[0], f.machines[1]
	once(single).Expect(0)
	single.Configure(quickSoak + "labels: {a: 2}")
	once(single).Expect(0)
	single.Has("label a=2")
	if slots := f.leases("muster.internal/check"); len(slots) > 0 {
		t.Errorf("it left the slot %s", slots[0].Name)
	}

	daemon.Start("--namespace", f.name)
	daemon.Configure(endlessSoak + "labels: {a: 3}")
	daemon.Await("label a=3")
	single.Configure(quickSoak + "labels: {a: 4}")
	once(single).Expect(2, "waits: one canary goes first")
	single.Has("label a=2")
	for _, lease := range f.leases("muster.internal/holder=" + single.Name) {
		if !strings.Contains(lease.Annotations["muster.internal/rollout"], `"passed":true`) {
			t.Errorf("it left the Lease %s", lease.Name)
		}
	}
}

func TestAnAgentThatCannotTakeATurnHoldsTheEditAndSaysWhatToDo(t *testing.T) {
	r := rig.Shared(t)
	for name, c := range map[string]struct{ namespace, cause string }{
		"kubelet":      {"kubelets-install", "cannot list resource"},
		"no-namespace": {"nowhere", `namespaces \"nowhere\" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			m := r.For(t).Machine("blocked-"+name, "labels: {a: 1} # rollout: as by default")
			m.Create()
			credentials, err := r.Kubelet(m.Name)
			rig.Must(t, err)
			if name != "kubelet" {
				credentials = r.Config
			}
			m.Use(credentials)
			a := m.Start("--namespace", c.namespace)
			m.Configure("labels: {a: 2} # rollout: as by default")
			a.AwaitLog("this agent cannot take a turn")
			a.AwaitLog(c.cause)
			m.Has("label a=1")
			m.Muster("rollout", "approve", m.Name, "--now", "-n", c.namespace).Expect(0)
			m.Await("label a=2")
		})
	}
}
