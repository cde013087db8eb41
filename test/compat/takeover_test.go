//go:build compat

package compat_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/rig"
)

// everyKind has each kind of key and each state of a check that a record holds.
const everyKind = `
# rollout: as by default
labels: {example.com/cpus: "${cpu-count}", theirs: ours}
annotations: {example.com/note: 'say "hi"'}
taints: ["dedicated=db:NoExecute"]
resources: {example.com/dongles: 1000}
publish: ["kernel-*"]
rules: [{when: cpu-count > 1, labels: {example.com/big: "true"}}]
checks:
  - {name: up, file: config.yaml, interval: 200ms, condition: Up, required: true, gate: boot, taint: "starting:NoSchedule"}
  - {name: uncapped, file: never, interval: 200ms, until: cleared, taint: "uncapped:NoSchedule"}
  - {name: closed, file: never, interval: 200ms, gate: boot, taint: "closed:NoSchedule"}
  - {name: disk, exec: [test, -e, $DIR/ok], interval: 200ms, condition: DiskHealthy, taint: "sick:NoSchedule", maxNodes: 2}`

var flags = []string{"--attributes", "rack:r1", "--node-ip", "192.0.2.7"}

// settle waits until the checks of everyKind have had their say, and the node
// controller too.
func settle(m *rig.Machine, a *rig.Agent) {
	m.T.Helper()
	a.AwaitMetric(1, "muster_check_state", `check="up"`, `state="passing"`)
	a.AwaitMetric(3, "muster_check_state", `state="failing"`)
	a.AwaitMetric(1, "muster_budget_slot_held", `check="disk"`)
	m.Await("condition Up=True", "condition DiskHealthy=False", "taint sick:NoSchedule", "taint uncapped:NoSchedule", "taint closed:NoSchedule", "no taint starting:NoSchedule",
		"no taint node.kubernetes.io/not-ready:NoSchedule", "no taint node.kubernetes.io/not-ready:NoExecute")
	m.Eventually(func() error {
		if reason := m.Condition("DiskHealthy").Reason; reason != "DiskFailed" {
			return fmt.Errorf("the reason is still %s", reason)
		}
		return nil
	})
}

// keysOf returns all that a takeover must leave as it is, timestamps included.
// It leaves out the memo, which each release writes in its own way.
func keysOf(node *corev1.Node) *corev1.Node {
	keys := &corev1.Node{Spec: node.Spec, Status: node.Status}
	keys.UID, keys.Labels, keys.Annotations = node.UID, maps.Clone(node.Labels), maps.Clone(node.Annotations)
	delete(keys.Annotations, plan.MemoAnnotation(""))
	return keys
}

// history returns a function that gives every version of the Nodes from now
// until it is called, starting with the present ones.
func history(r *rig.Rig) func() []*corev1.Node {
	nodes := r.Client.CoreV1().Nodes()
	list, err := nodes.List(r.T.Context(), metav1.ListOptions{})
	rig.Must(r.T, err)
	w, err := nodes.Watch(context.Background(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	rig.Must(r.T, err)
	r.T.Cleanup(w.Stop)

	const marker = "end-of-history"
	done := make(chan []*corev1.Node, 1)
	go func() {
		defer close(done)
		var seen []*corev1.Node
		for i := range list.Items {
			seen = append(seen, &list.Items[i])
		}
		for event := range w.ResultChan() {
			node, ok := event.Object.(*corev1.Node)
			if !ok {
				return
			}
			if node.Name == marker {
				done <- seen
				return
			}
			seen = append(seen, node)
		}
	}()
	return func() []*corev1.Node {
		r.T.Helper()
		r.Node(marker).Create()
		seen, complete := <-done
		if !complete {
			r.T.Fatal("the watch of Nodes ended early")
		}
		return seen
	}
}

// A slot is a budget's Lease, as far as another agent can tell.
type slot struct {
	Name, Holder string
	UID          types.UID
}

func slots(r *rig.Rig, check string) (slots []slot) {
	r.T.Helper()
	list, err := r.Client.CoordinationV1().Leases("muster").List(r.T.Context(), metav1.ListOptions{LabelSelector: "muster.internal/check=" + check})
	rig.Must(r.T, err)
	for _, lease := range list.Items {
		slots = append(slots, slot{lease.Name, *lease.Spec.HolderIdentity, lease.UID})
	}
	return slots
}

func awaitNoSlots(r *rig.Rig, check string) {
	r.T.Helper()
	r.Eventually(func() error {
		if held := slots(r, check); len(held) > 0 {
			return fmt.Errorf("still held: %v", held)
		}
		return nil
	})
}

func TestTakeOverAndHandBack(t *testing.T) {
	released, current := versions(t)
	private := rig.Private(t)
	for _, mode := range []string{"standalone", "kubelet"} {
		t.Run(mode, func(t *testing.T) {
			r := private.For(t)
			m := r.Machine(mode, everyKind)
			released.muster(r, "enroll", m.Name, "-o", m.Path("kubeconfig")).Expect(0)
			credential, err := os.ReadFile(m.Path("kubeconfig"))
			rig.Must(t, err)
			if mode == "kubelet" {
				m.Create(rig.Set("label theirs=1", "taint starting:NoSchedule", "taint closed:NoSchedule"))
				r.KeepAlive(m.Name)
			}
			a := released.start(m, flags...)
			settle(m, a)
			want, wantSlots, seen := keysOf(m.Get()), slots(r, "disk"), history(r)
			if len(wantSlots) != 1 {
				t.Fatalf("slots: %v", wantSlots)
			}

			for _, v := range []version{current, released, current} {
				a.Stop()
				a = v.start(m, flags...)
				settle(m, a)
				if diff := cmp.Diff(wantSlots, slots(r, "disk")); diff != "" {
					t.Errorf("slots under the %s agent (-want +got):\n%s", v.name, diff)
				}
			}
			for _, node := range seen() {
				if diff := cmp.Diff(want, keysOf(node)); node.Name == m.Name && diff != "" {
					t.Fatalf("version %s of the Node (-want +got):\n%s", node.ResourceVersion, diff)
				}
			}
			if now, _ := os.ReadFile(m.Path("kubeconfig")); !slices.Equal(now, credential) {
				t.Error("the host's credential was rewritten")
			}

			// Each also gives up the taint and the slot that the other took.
			for _, next := range []version{current, released} {
				a.Stop()
				m.Write("ok", "")
				a = next.start(m, flags...)
				m.Await("no taint sick:NoSchedule")
				awaitNoSlots(r, "disk")
				m.Remove("ok")
				settle(m, a)
			}
			a.Stop()
			current.muster(r, "cleanup", m.Name).Expect(0)
			m.Has("no annotation "+plan.RecordAnnotation(""), "no annotation "+plan.MemoAnnotation(""), "no label example.com/cpus")
			awaitNoSlots(r, "disk")
		})
	}
}

func TestEachUsesTheCredentialThatTheOtherWrote(t *testing.T) {
	released, current := versions(t)
	r := rig.Private(t)
	for _, pair := range [][2]version{{released, current}, {current, released}} {
		writer, reader := pair[0], pair[1]
		m := r.Machine("written-by-"+writer.name, "labels: {a: b} # rollout: as by default")
		aging, err := r.Host(t.Context(), m.Name, time.Now().Add(-40*time.Minute), time.Now().Add(20*time.Minute))
		rig.Must(t, err)
		m.Use(aging)
		a := writer.start(m)
		a.AwaitLog("Renewed this host's credential")
		a.Stop()
		a = reader.start(m)
		a.AwaitMetric(3600, "muster_credential_lifetime_seconds")
		a.Stop()

		writer.muster(r, "enroll", m.Name, "-o", m.Path("kubeconfig")).Expect(0)
		reader.muster(r, m.Args("run", "--once", "--node-labels", "c=d")...).Expect(0)
		m.Has("label c=d")
		reader.muster(r, "enroll", m.Name, "--revoke").Expect(0, "Revoked")
	}
}
