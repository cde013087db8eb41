//go:build chaos

package chaos_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const (
	budgetedTaint = "taint disk:NoSchedule"
	gateTaint     = "taint gate:NoSchedule"
	// A rule's taint and a latched check's share one budget.
	ruleTaint    = "taint fan:NoSchedule"
	latchedTaint = "taint array:NoSchedule"
	// rivalMark changes in each of the test's own writes, and in no other.
	rivalMark = "rival/mark"
	// hurriedMark is on a Node while a person lets it skip its turns.
	hurriedMark = "annotation rival/hurried"
)

// maxNodes is the cap of each budget, and of the rollout.
func maxNodes() int {
	if *defaults {
		return 1
	}
	return 2
}

// One rival taint shares its key with one of ours.
var rivalKeys = []string{"label rival", "annotation rival", "taint rival:NoSchedule", "taint disk:PreferNoSchedule", "condition Rival"}

// probed are the files whose absence fails a check.
var probed = []string{"disk-ok", "fan-ok", "array-ok"}

// A host is a machine whose agent talks through a faulty proxy.
type host struct {
	*rig.Machine
	agent *rig.Agent
	// armed has the faults that its next requests will meet.
	armed chan rig.Interceptor
	sever func()
	// slotOutage, while it lasts, meets every request about slots and reports.
	slotOutage atomic.Pointer[outage]
	ceiling    atomic.Pointer[rate.Limiter]
	writes     atomic.Int64

	revision, renames int
	kubelet           bool
	// unpaced leaves the rollout out, to show that the checker would notice.
	unpaced bool
	// given, if set, is the only config that it gets.
	given string
}

type outage struct {
	ends      time.Time
	intercept rig.Interceptor
}

// mixed hosts go back and forth between the last release and this one, so they
// use only what both have. The checker tells them by name.
func mixed(name string) bool { return strings.HasPrefix(name, "mixed-") }

func newHost(r *rig.Rig, name string, changes ...func(*host)) *host {
	h := &host{Machine: r.Machine(name, ""), armed: make(chan rig.Interceptor, 2)}
	for _, change := range changes {
		change(h)
	}
	h.sever = h.Intercept(h.proxy)
	h.plugParts()
	h.mend()
	for _, file := range probed {
		h.Write(file, "")
	}
	h.spawn()
	h.agent.AwaitHTTP("/readyz", http.StatusOK)
	return h
}

func (h *host) proxy(w http.ResponseWriter, req *http.Request, next http.Handler) {
	if req.Method != http.MethodGet && !strings.Contains(req.URL.Path, corev1.NamespaceNodeLease) {
		h.writes.Add(1)
		if ceiling := h.ceiling.Load(); ceiling != nil && !ceiling.Allow() {
			h.T.Errorf("%s passed the write ceiling with %s %s", h.Name, req.Method, req.URL.Path)
		}
	}
	if o := h.slotOutage.Load(); o != nil && time.Now().Before(o.ends) && strings.Contains(req.URL.Path, "/namespaces/muster/leases") {
		o.intercept(w, req, next)
		return
	}
	select {
	case fault := <-h.armed:
		fault(w, req, next)
	default:
		next.ServeHTTP(w, req)
	}
}

// configure writes the next good config. Every third has no check with a budget of its own.
func (h *host) configure() {
	if h.given != "" {
		h.Configure(h.given)
		return
	}
	h.revision++
	config := fmt.Sprintf(`
inventory: hosts.csv
labels: {stable: "yes", zone: "${inventory-zone}", revision: %d, only-%d: x, node-restriction.kubernetes.io/refused: x}
annotations: {revision: %[1]d}
resources: {example.com/dongles: %[1]d}
checks:
  - {name: sick, file: absent, interval: 200ms, condition: Sick, taint: "sick:PreferNoSchedule", maxNodes: 100%%}
  - {name: gate, file: disk-ok, interval: 200ms, taint: "gate:NoSchedule", gate: boot}
`, h.revision, h.revision%2)
	limit := fmt.Sprint(", maxNodes: ", maxNodes())
	if *defaults && !mixed(h.Name) { // the last release has no cap by default
		limit = ""
	}
	if h.revision%3 != 0 {
		config += `  - {name: disk, file: disk-ok, interval: 50ms, condition: Disk, taint: "disk:NoSchedule"` + limit + "}"
	}
	if !mixed(h.Name) {
		config += fmt.Sprintf(`
  - {name: fan, exec: [test, -e, $DIR/fan-ok], interval: 500ms, failureThreshold: 1}
  - {name: array, file: array-ok, interval: 100ms, until: cleared, condition: Array, taint: "array:NoSchedule", budget: shared}%s
rules: [{when: check-fan = false, taints: ["fan:NoSchedule"], budget: shared}]
budgets: {shared: {maxNodes: %d}}`, h.partChecks(), maxNodes())
	}
	if *defaults {
		config += "\n# rollout: as by default"
	} else if !h.unpaced {
		config += paced
	}
	h.Configure(config)
}

func (h *host) mend() {
	h.configure()
	h.Write("hosts.csv", "host,zone\n"+h.Name+",a\n")
}

func (h *host) spawn() {
	const slack = 5 // requests bunch up on their way here
	h.ceiling.Store(rate.NewLimiter(1, kube.WriteBurst+slack))
	h.agent = h.Spawn()
}

// restart kills the agent, does something while it is down, and starts it again.
// It reports false, and does nothing, while the agent alone remembers its record.
func (h *host) restart(meanwhile func()) bool {
	node, err := h.Client.CoreV1().Nodes().Get(h.T.Context(), h.Name, metav1.GetOptions{})
	if err == nil && !has(node, "annotation "+plan.RecordAnnotation("")) {
		return false
	}
	h.agent.Process.Stop(os.Kill)
	meanwhile()
	h.configure() // it would not start with a broken config
	h.spawn()
	return true
}

// order gives an order as the muster command does, or with no lifetime takes it back.
func (h *host) order(annotation string, lifetime time.Duration) bool {
	claim := "no annotation " + annotation
	if lifetime > 0 {
		claim = "annotation " + annotation + "=" + orders.Order{At: time.Now(), Until: time.Now().Add(lifetime)}.Encode()
	}
	_, ok := h.rival(false, rig.Set(claim))
	return ok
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
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, rivalMark, fmt.Sprint(time.Now().UnixNano()))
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

// swapRelease has the next agent be the last release if this one was not.
func (h *host) swapRelease() {
	if h.Program != "" {
		h.Program = ""
		return
	}
	var err error
	h.Program, _, err = cluster.Released(h.T.Context())
	rig.Must(h.T, err)
}
