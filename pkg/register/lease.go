package register

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

// The kubelet's timings, which the node controller's grace period is tuned to.
const (
	leaseDuration = 40 * time.Second
	renewInterval = 10 * time.Second
)

// A live holder renews at least once in this long.
const listenFor = renewInterval + 2*time.Second

type heldLease struct {
	lease   *coordinationv1.Lease
	renewed time.Time // monotonic, unlike the Lease's own
}

func (h *heldLease) covers(node *corev1.Node) bool {
	return h != nil && len(h.lease.OwnerReferences) > 0 && h.lease.OwnerReferences[0].UID == node.UID
}

// Claim makes sure that this machine may speak for node, by taking its Lease.
// It returns [ErrNameTaken] if another machine is renewing it, and may take
// 12 s to tell, or [ErrKubeletStarting] if a kubelet is. It makes no request
// while the Lease is held, or beside a kubelet.
func (r *Registrar) Claim(ctx context.Context, node *corev1.Node) error {
	current := func() bool {
		held := r.held.Load()
		return held.covers(node) && time.Since(held.renewed) < leaseDuration
	}
	if !r.SetNode(node) || current() {
		return nil
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if current() {
		return nil
	}
	return r.acquire(ctx, node)
}

// Heartbeat renews the Lease of the Node last set. It returns nil when a
// kubelet has reported or ctx ends, and [ErrNameTaken] if another machine has
// taken the Lease. Other failures are retried.
func (r *Registrar) Heartbeat(ctx context.Context) error {
	// The first renewal comes at any time, so machines started together spread out.
	delay := wait.Jitter(renewInterval/10, 9)
	var failing bool
	for sleep.For(ctx, delay) && !r.kubelet.Load() {
		delay = wait.Jitter(renewInterval, 0.04)
		node := r.node.Load()
		if node == nil {
			continue
		}
		err := r.renew(ctx, node)
		if errors.Is(err, ErrNameTaken) {
			return err
		}
		if errors.Is(err, ErrKubeletStarting) {
			continue
		}
		if r.OnRenew != nil {
			r.OnRenew(err)
		}
		if err != nil && !apierrors.IsForbidden(err) {
			seconds, _ := apierrors.SuggestsClientDelay(err)
			delay = wait.Jitter(time.Second, 2) + time.Duration(seconds)*time.Second
		}
		if err != nil && !failing && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot renew the Lease; retrying")
		}
		failing = err != nil
	}
	return nil
}

func (r *Registrar) renew(ctx context.Context, node *corev1.Node) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, listenFor+renewInterval)
	defer cancel()

	if held := r.held.Load(); held.covers(node) {
		if err := r.write(ctx, held.lease, node); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		r.held.Store(nil)
	}
	// Someone else touched the Lease. It may be a kubelet that we have yet to hear of.
	node, err := r.nodes.Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the Node: %w", err)
	}
	if !r.SetNode(node) {
		return nil
	}
	return r.acquire(ctx, node)
}

func (r *Registrar) acquire(ctx context.Context, node *corev1.Node) error {
	lease, err := r.leases.Get(ctx, node.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	} else if err != nil {
		return fmt.Errorf("read the Lease: %w", err)
	}
	if err := r.refuseIfLive(ctx, lease, node); err != nil {
		return err
	}
	return r.write(ctx, lease, node)
}

func (r *Registrar) refuseIfLive(ctx context.Context, lease *coordinationv1.Lease, node *corev1.Node) error {
	me, holder := r.Machine().identity(), ptr.Deref(lease.Spec.HolderIdentity, "")
	ready, _ := plan.Ready.Value(node)
	if holder == "" || holder == me || lease.Spec.RenewTime == nil {
		return nil
	}
	taken := fmt.Errorf("refusing Node %s: %w: %q is renewing its Lease; give one of them another name with --hostname-override",
		node.Name, ErrNameTaken, holder)
	if holder == node.Name { // a kubelet's identity; a Machine's has an "@"
		taken = ErrKubeletStarting
	}
	age := time.Since(lease.Spec.RenewTime.Time)
	myID, _, _ := strings.Cut(me, "@")
	switch {
	case age > leaseDuration && (ready == "" || ready == string(corev1.ConditionUnknown)):
		return nil // lapsed, and the node controller agrees
	case age > 0 && age < leaseDuration && !strings.HasPrefix(holder, myID+"@"):
		return taken
	}
	// The two clocks may differ, or this may be our own former address. Only
	// a renewal proves life.
	klog.FromContext(ctx).Info("Waiting to see whether the Lease's holder is alive", "holder", holder)
	if !sleep.For(ctx, listenFor) {
		return ctx.Err()
	}
	later, err := r.leases.Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the Lease: %w", err)
	}
	if later.ResourceVersion != lease.ResourceVersion && ptr.Deref(later.Spec.HolderIdentity, "") != me {
		return taken
	}
	return nil
}

func (r *Registrar) write(ctx context.Context, lease *coordinationv1.Lease, node *corev1.Node) (err error) {
	if r.kubelet.Load() {
		return nil
	}
	// The node controller counts only a later time, so never follow the clock back.
	now := time.Now()
	if last := lease.Spec.RenewTime; last != nil && now.Sub(last.Time) < time.Millisecond {
		now = last.Add(time.Millisecond)
	}
	lease = lease.DeepCopy()
	lease.ManagedFields = nil
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	lease.Spec.HolderIdentity = new(r.Machine().identity())
	lease.Spec.LeaseDurationSeconds = new(int32(leaseDuration / time.Second))
	lease.Spec.RenewTime = &metav1.MicroTime{Time: now}

	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	if lease.ResourceVersion == "" {
		lease, err = r.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the Lease: %w", err)
	}
	r.held.Store(&heldLease{lease, time.Now()})
	return nil
}
