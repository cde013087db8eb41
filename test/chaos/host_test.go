//go:build chaos

package chaos_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/test/rig"
)

const (
	maxNodes      = 2
	budgetedTaint = "taint disk:NoSchedule"
	gateTaint     = "taint gate:NoSchedule"
	// rivalMark changes in each of the test's own writes, and in no other.
	rivalMark = "rival/mark"
)

// One rival taint shares its key with one of ours.
var rivalKeys = []string{"label rival", "annotation rival", "taint rival:NoSchedule", "taint disk:PreferNoSchedule", "condition Rival"}

// A host is a machine whose agent talks through a faulty proxy.
type host struct {
	*rig.Machine
	agent *rig.Agent
	// armed has the faults that its next requests will meet.
	armed chan rig.Interceptor
	sever func()

	revision int
	kubelet  bool
}

func newHost(r *rig.Rig, name string) *host {
	h := &host{Machine: r.Machine(name, ""), armed: make(chan rig.Interceptor, 2)}
	h.sever = h.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		select {
		case fault := <-h.armed:
			fault(w, req, next)
		default:
			next.ServeHTTP(w, req)
		}
	})
	h.mend()
	h.Write("disk-ok", "")
	h.agent = h.Start()
	return h
}

// configure writes the next good config. Every third has no budgeted check.
func (h *host) configure() {
	h.revision++
	config := fmt.Sprintf(`
inventory: hosts.csv
labels: {stable: "yes", zone: "${inventory-zone}", revision: %d, only-%d: x, node-restriction.kubernetes.io/refused: x}
resources: {example.com/dongles: %[1]d}
checks:
  - {name: sick, file: /absent, interval: 200ms, condition: Sick, taint: "sick:PreferNoSchedule"}
  - {name: gate, exec: [test, -e, $DIR/disk-ok], interval: 200ms, taint: "gate:NoSchedule", gate: boot}
`, h.revision, h.revision%2)
	if h.revision%3 != 0 {
		config += fmt.Sprintf(`  - {name: disk, file: $DIR/disk-ok, interval: 50ms, condition: Disk, taint: "disk:NoSchedule", maxNodes: %d}`, maxNodes)
	}
	h.Configure(config)
}

func (h *host) mend() {
	h.configure()
	h.Write("hosts.csv", "host,zone\n"+h.Name+",a\n")
}

// restart kills the agent. It would not start with a broken config.
func (h *host) restart() {
	h.agent.Process.Stop(os.Kill)
	h.configure()
	h.agent = h.Spawn()
}

// rival makes a change as another writer, and reports whether there was a Node to change.
func (h *host) rival(status bool, change func(*corev1.Node)) (node *corev1.Node, ok bool) {
	nodes := h.Client.CoreV1().Nodes()
	write := nodes.Update
	if status {
		write = nodes.UpdateStatus
	}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if node, err = nodes.Get(h.T.Context(), h.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		change(node)
		node.Annotations[rivalMark] = fmt.Sprint(time.Now().UnixNano())
		node, err = write(h.T.Context(), node, metav1.UpdateOptions{})
		return err
	})
	return node, err == nil
}

// startKubelet reports once and takes the Lease, and then falls silent.
func (h *host) startKubelet() bool {
	node, ok := h.rival(true, rig.AsKubelet)
	if !ok {
		return false
	}
	h.kubelet = true
	leases := h.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	h.Eventually(func() error {
		lease, err := leases.Get(context.Background(), h.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: h.Name}}
		}
		lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &node.Name, RenewTime: new(metav1.NowMicro())}
		_, err = leases.Update(context.Background(), lease, metav1.UpdateOptions{}) // which creates a missing Lease
		return err
	})
	return true
}
