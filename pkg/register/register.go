// Package register stands in for a kubelet until one comes: it names and
// describes a Node, and keeps it alive by renewing its Lease.
//
// Once a kubelet has reported on the Node, a [Registrar] stands down for good.
// To keep the Node's status repaired as well, give the Registrar to package
// reconcile, which then drives it.
package register

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

var (
	// ErrNameTaken means that another live machine is heartbeating the Node.
	ErrNameTaken = errors.New("another live machine has this name")
	// ErrKubeletStarting means that a kubelet holds the Node's Lease and has
	// not reported on the Node yet. It ends when one does, or the Lease lapses.
	ErrKubeletStarting = errors.New("a kubelet is renewing the Lease; waiting for it to report")
)

// Nodes is the part of clientset.CoreV1().Nodes() that a Registrar uses.
type Nodes interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*corev1.Node, error)
	Create(ctx context.Context, node *corev1.Node, opts metav1.CreateOptions) (*corev1.Node, error)
}

// Leases is the part of clientset.CoordinationV1().Leases("kube-node-lease")
// that a Registrar uses.
type Leases interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(ctx context.Context, lease *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// A Registrar registers one machine. It is safe for concurrent use.
type Registrar struct {
	// OnRenew, if set before use, is told the result of each Lease renewal.
	OnRenew func(error)

	nodes  Nodes
	leases Leases

	machine atomic.Pointer[Machine]
	node    atomic.Pointer[corev1.Node] // nil while there is none
	kubelet atomic.Bool                 // never cleared
	held    atomic.Pointer[heldLease]

	writing sync.Mutex // one Lease request at a time
}

// New returns a Registrar for machine.
func New(nodes Nodes, leases Leases, machine Machine) *Registrar {
	r := &Registrar{nodes: nodes, leases: leases}
	r.SetMachine(machine)
	return r
}

// Machine returns the machine as it was last described.
func (r *Registrar) Machine() Machine { return *r.machine.Load() }

// SetMachine describes the machine anew. Its name must stay the same.
func (r *Registrar) SetMachine(machine Machine) { r.machine.Store(&machine) }

// KubeletReported reports whether a kubelet has ever reported on node.
func KubeletReported(node *corev1.Node) bool { return node.Status.NodeInfo.KubeletVersion != "" }

// SetNode tells the Registrar the Node's latest version, or nil if there is
// none. It reports whether the machine is still standalone.
func (r *Registrar) SetNode(node *corev1.Node) (standalone bool) {
	if node != nil && KubeletReported(node) {
		r.kubelet.Store(true)
	}
	r.node.Store(node)
	return r.Standalone()
}

// Standalone reports whether the Registrar has yet to hear of a kubelet.
func (r *Registrar) Standalone() bool { return !r.kubelet.Load() }

// NewNode returns the bare Node, which [Machine.AddTo] and a plan complete.
func (m Machine) NewNode() *corev1.Node {
	return &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: m.Name},
		Spec:       corev1.NodeSpec{Taints: m.Taints},
	}
}

// Register creates the Node in one request, or adopts the one that exists as
// it is, and takes its Lease. It waits for a kubelet that is starting. Call
// [Registrar.Heartbeat] next.
func (r *Registrar) Register(ctx context.Context) (*corev1.Node, error) {
	for {
		node, err := r.register(ctx)
		if !errors.Is(err, ErrKubeletStarting) || !sleep.For(ctx, time.Second) {
			return node, err
		}
	}
}

func (r *Registrar) register(ctx context.Context) (*corev1.Node, error) {
	machine := r.Machine()
	node, err := r.nodes.Get(ctx, machine.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && r.SetNode(nil) {
		var desired plan.Desired
		bare := machine.NewNode()
		machine.AddTo(&desired, bare)
		p := plan.Compute(bare, desired, time.Now())
		node, err = r.nodes.Create(ctx, p.Apply(p.Changes), metav1.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("register Node %s: %w", machine.Name, err)
	}
	if err := r.Claim(ctx, node); err != nil {
		return nil, err
	}
	return node, nil
}

// NodeName returns override, else $NODE_NAME, else the hostname, trimmed and
// lower-cased as the kubelet does.
func NodeName(override string) (string, error) {
	name := override
	if name == "" {
		name = os.Getenv("NODE_NAME")
	}
	if name == "" {
		var err error
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("read the hostname: %w", err)
		}
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not a Node name: use at most 253 letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return name, nil
}
