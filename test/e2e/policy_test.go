package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/test/rig"
)

// podCredentials returns what a kubelet gives the DaemonSet's pod on a Node, or
// with no Node, a token of the same account that is bound to nothing.
func podCredentials(r *rig.Rig, node string) *rest.Config {
	r.T.Helper()
	return podToken(r, "muster", "muster", node)
}

func podToken(r *rig.Rig, namespace, account, node string) *rest.Config {
	r.T.Helper()
	var request authenticationv1.TokenRequest
	if node != "" {
		pod, err := r.Client.CoreV1().Pods(namespace).Create(r.T.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "muster-"},
			Spec: corev1.PodSpec{
				NodeName: node, ServiceAccountName: account, Containers: []corev1.Container{{Name: "muster", Image: "muster"}},
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			},
		}, metav1.CreateOptions{})
		rig.Must(r.T, err)
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	token, err := r.Client.CoreV1().ServiceAccounts(namespace).CreateToken(r.T.Context(), account, &request, metav1.CreateOptions{})
	rig.Must(r.T, err)
	return r.WithToken(token.Status.Token)
}

func leaseOf(name, holder string, owner *corev1.Node) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	if owner != nil {
		lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: owner.Name, UID: owner.UID}}
	}
	return lease
}

func reportOf(name string, node *corev1.Node) *coordinationv1.Lease {
	lease := leaseOf(name, node.Name, node)
	lease.Labels = map[string]string{"muster.internal/report": ""}
	return lease
}

func eventAbout(node string) *corev1.Event {
	return &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "e-"}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: node}}
}

func TestPolicyLetsAnAgentKeepItsOwnLeasesAndEvents(t *testing.T) {
	r, ctx := rig.Shared(t), t.Context()
	long := strings.Repeat("a-long-name.", 20) + "example.com"
	for name, report := range map[string]string{"reporter.example.com": "report-gpu.reporter.example.com", long: "report." + long[:230] + "-0123456789ab"} {
		node, err := r.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		rig.Must(t, err)
		t.Cleanup(func() { _ = r.Client.CoreV1().Nodes().Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{}) })
		host, err := r.Host(ctx, name, time.Now(), time.Now().Add(time.Hour))
		rig.Must(t, err)
		client := kubernetes.NewForConfigOrDie(host)
		leases := client.CoordinationV1().Leases("muster")
		for _, lease := range []*coordinationv1.Lease{reportOf(report, node), leaseOf("report.0", name, node), leaseOf("report.0123456789ab.0", name, node)} {
			stored, err := leases.Create(ctx, lease, metav1.CreateOptions{})
			rig.Must(t, err)
			rig.Must(t, failure(leases.Update(ctx, stored, metav1.UpdateOptions{})))
			rig.Must(t, failure(leases.Patch(ctx, lease.Name, types.MergePatchType, []byte(`{"metadata":{"annotations":{"a":"b"}}}`), metav1.PatchOptions{})))
			rig.Must(t, leases.Delete(ctx, lease.Name, metav1.DeleteOptions{}))
		}
		event, err := client.CoreV1().Events("default").Create(ctx, eventAbout(name), metav1.CreateOptions{})
		rig.Must(t, err)
		rig.Must(t, failure(client.CoreV1().Events("default").Patch(ctx, event.Name, types.MergePatchType, []byte(`{"count":2}`), metav1.PatchOptions{})))
	}
}

func TestPolicyConfinesEachAgent(t *testing.T) {
	for _, kind := range []string{"pod", "host"} {
		t.Run(kind, func(t *testing.T) {
			r, ctx := rig.Shared(t), t.Context()
			m := r.Machine("confined-"+kind, "")
			own := m.Create(rig.Set("label node-restriction.kubernetes.io/pci=yes"), func(n *corev1.Node) { n.Spec.Unschedulable = true }).Get()
			other := r.Machine("neighbour-"+kind, "").Create().Get()
			if kind == "pod" {
				m.Use(podCredentials(r, own.Name))
			}
			client := kubernetes.NewForConfigOrDie(m.Credentials)
			patch := func(node *corev1.Node, body string, subresources ...string) error {
				_, err := client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresources...)
				return err
			}
			lease := func(namespace string, lease *coordinationv1.Lease) error {
				return failure(client.CoordinationV1().Leases(namespace).Create(ctx, lease, metav1.CreateOptions{}))
			}
			theirs, err := r.Client.CoordinationV1().Leases("muster").Create(ctx, leaseOf("theirs-"+kind, other.Name, other), metav1.CreateOptions{})
			rig.Must(t, err)
			taken := leaseOf(theirs.Name, own.Name, own)
			taken.ResourceVersion = theirs.ResourceVersion
			theirReport, err := r.Client.CoordinationV1().Leases("muster").Create(ctx, reportOf("report-host."+other.Name, other), metav1.CreateOptions{})
			rig.Must(t, err)
			takenReport := reportOf(theirReport.Name, own)
			takenReport.ResourceVersion = theirReport.ResourceVersion
			slots := client.CoordinationV1().Leases("muster")
			theirEvent, err := r.Client.CoreV1().Events("default").Create(ctx, eventAbout(other.Name), metav1.CreateOptions{})
			rig.Must(t, err)
			// RBAC stops a pod before the policy does.
			hostsOnly := func(text string) string { return map[string]string{"host": text, "pod": "cannot create"}[kind] }

			for _, c := range []struct {
				name string
				err  error
				want string
			}{
				{"label another Node", patch(other, `{"metadata":{"labels":{"a":"b"}}}`), "only its own Node"},
				{"another Node's status", patch(other, `{"status":{"phase":"Running"}}`, "status"), "only its own Node"},
				{"create another Node", failure(client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "invented"}}, metav1.CreateOptions{})), hostsOnly("only its own Node")},
				{"delete its Node", client.CoreV1().Nodes().Delete(ctx, own.Name, metav1.DeleteOptions{}), "cannot delete"},
				{"uncordon", patch(own, `{"spec":{"unschedulable":null}}`), "nothing in spec but taints"},
				{"set providerID", patch(own, `{"spec":{"providerID":"a://b"}}`), "nothing in spec but taints"},
				{"set podCIDR", patch(own, `{"spec":{"podCIDR":"10.0.0.0/24"}}`), "nothing in spec but taints"},
				{"add a restricted label", patch(own, `{"metadata":{"labels":{"a.node-restriction.kubernetes.io/b":"c"}}}`), "node-restriction.kubernetes.io labels"},
				{"change a restricted label", patch(own, `{"metadata":{"labels":{"node-restriction.kubernetes.io/pci":"no"}}}`), "node-restriction.kubernetes.io labels"},
				{"remove one through status", patch(own, `{"metadata":{"labels":{"node-restriction.kubernetes.io/pci":null}}}`, "status"), "node-restriction.kubernetes.io labels"},
				{"add a finalizer", patch(own, `{"metadata":{"finalizers":["example.com/stay"]}}`), "finalizers"},
				{"add an owner", patch(own, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"1"}]}}`), "owner references"},
				{"heartbeat for another", lease("kube-node-lease", leaseOf(other.Name, own.Name, own)), hostsOnly("only its own Lease")},
				{"take a slot for another", lease("muster", leaseOf("a-"+kind, other.Name, own)), "its own budget slots"},
				{"take a slot that outlives it", lease("muster", leaseOf("b-"+kind, own.Name, nil)), "must be owned by its Node"},
				{"free another's slot", client.CoordinationV1().Leases("muster").Delete(ctx, theirs.Name, metav1.DeleteOptions{}), "its own budget slots"},
				{"rewrite another's slot", failure(client.CoordinationV1().Leases("muster").Update(ctx, theirs, metav1.UpdateOptions{})), "its own budget slots"},
				{"take over another's slot", failure(client.CoordinationV1().Leases("muster").Update(ctx, taken, metav1.UpdateOptions{})), "its own budget slots"},
				{"report for another", lease("muster", reportOf("report."+other.Name, other)), "its own report"},
				{"rewrite another's report", failure(slots.Update(ctx, theirReport, metav1.UpdateOptions{})), "its own report"},
				{"patch another's report", failure(slots.Patch(ctx, theirReport.Name, types.MergePatchType, []byte(`{"metadata":{"annotations":{"a":"b"}}}`), metav1.PatchOptions{})), "its own report"},
				{"take over another's report", failure(slots.Update(ctx, takenReport, metav1.UpdateOptions{})), "its own report"},
				{"delete another's report", slots.Delete(ctx, theirReport.Name, metav1.DeleteOptions{}), "its own report"},
				{"take another's report name", lease("muster", leaseOf("report."+other.Name, own.Name, own)), "named after its own Node"},
				{"take it for an instance", lease("muster", reportOf("report-gpu."+other.Name, own)), "named after its own Node"},
				{"report under a slot's name", lease("muster", reportOf("report.7", own)), "named after its own Node"},
				{"take over another's Event", failure(client.CoreV1().Events("default").Patch(ctx, theirEvent.Name, types.MergePatchType,
					fmt.Appendf(nil, `{"involvedObject":{"name":%q}}`, own.Name), metav1.PatchOptions{})), "Events only about its own Node"},
				{"a Lease elsewhere", lease("kube-system", leaseOf("c-"+kind, own.Name, own)), "cannot create"},
				{"an Event about another", failure(client.CoreV1().Events("default").Create(ctx, eventAbout(other.Name), metav1.CreateOptions{})), "Events only about its own Node"},
				{"another host's token", failure(client.CoreV1().ServiceAccounts("muster-hosts").CreateToken(ctx, other.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})), hostsOnly("only its own token")},
				{"a token that names another Node", failure(client.CoreV1().ServiceAccounts("muster-hosts").CreateToken(ctx, own.Name, &authenticationv1.TokenRequest{
					Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: other.Name}},
				}, metav1.CreateOptions{})), hostsOnly("only its own token")},
				{"read Secrets", failure(client.CoreV1().Secrets("muster").List(ctx, metav1.ListOptions{})), "cannot list"},
				{"read Pods", failure(client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})), "cannot list"},
			} {
				if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
					t.Errorf("%s: got %v, want a refusal with %q", c.name, c.err, c.want)
				}
			}
		})
	}
}

func TestTokenBoundToNoNodeWritesNothing(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("unbound", "labels: {a: b}")
	m.Create()
	m.Use(podCredentials(r, ""))
	m.Do("run", "--once", "--register-node=false").Expect(1, "names no Node")
	m.Has("no label a")
}

// Every other test here runs as an enrolled host.
func TestPodsTokenAllowsAllThatTheAgentDoes(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("in-a-pod", `
labels: {a: b, node-role.kubernetes.io/storage: ""}
annotations: {c: d}
resources: {example.com/dongles: 2}
checks:
  - {name: pod-disk, file: ok, interval: 100ms, condition: DiskOK, taint: "disk:NoSchedule", maxNodes: 50%}`)
	m.Create(rig.Set("label node-restriction.kubernetes.io/pci=yes"), func(n *corev1.Node) { n.Spec.Unschedulable = true })
	m.Use(podCredentials(r, m.Name))
	a := m.Start("--register-node=false")
	m.Await("label a=b", "label node-role.kubernetes.io/storage", "annotation c=d", "resource example.com/dongles=2", "condition DiskOK=False", "taint disk:NoSchedule")
	a.AwaitMetric(1, "muster_budget_slot_held")
	m.Write("ok", "")
	m.Await("condition DiskOK=True", "no taint disk:NoSchedule")
	a.AwaitMetric(0, "muster_budget_slot_held")
	m.Eventually(func() error { // Events may still be on their way
		if sent, stored := a.Metric("muster_api_requests_total", `verb="POST"`), a.Metric("muster_api_requests_total", `code="201"`); sent != stored {
			return fmt.Errorf("%v of %v creations succeeded", stored, sent)
		}
		return nil
	})
	equal(t, "refusals", a.Metric("muster_api_requests_total", `code="403"`), 0)
}
