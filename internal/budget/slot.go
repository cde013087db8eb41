// Package budget caps how many Nodes carry a check's taint, with no controller.
//
// A slot is a Lease named after the check and an index below the cap. The API
// server lets one creator of a name win, so the cap holds through any race. A
// slot is taken before its taint is written and freed after it is gone, and it
// is owned by the holder's Node, so that it goes when the Node does.
package budget

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/pkg/plan"
)

// DefaultNamespace is where slots live unless told otherwise.
const DefaultNamespace = "muster"

// A slot's labels. They and its name are a stored format.
const (
	checkLabel    = "muster.internal/check"
	poolLabel     = "muster.internal/pool"
	holderLabel   = "muster.internal/holder"
	instanceLabel = "muster.internal/instance"
)

// A Request asks for one of a check's slots.
type Request struct {
	Check string
	// Pool is the value of the label that the count is per, if any.
	Pool string
	// One of Count and Percent is set.
	Count   int
	Percent float64
}

// prefix starts the names of the request's slots. A label's value may not be
// valid in a name, so it is hashed.
func (r Request) prefix() string {
	if r.Pool == "" {
		return r.Check + "."
	}
	return fmt.Sprintf("%s.%.6x.", r.Check, sha256.Sum256([]byte(r.Pool)))
}

func (r Request) selector() string {
	return labels.Set{checkLabel: r.Check, poolLabel: r.Pool}.String()
}

// share rounds down, but leaves room for one Node.
func share(percent float64, nodes int64) int {
	return max(1, int(math.Floor(percent*float64(nodes)/100+1e-9)))
}

func (r Request) lease(index int, node *corev1.Node, instance string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            r.prefix() + strconv.Itoa(index),
			Labels:          map[string]string{checkLabel: r.Check, poolLabel: r.Pool, holderLabel: plan.LabelSafe(node.Name), instanceLabel: instance},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, AcquireTime: new(metav1.NowMicro())},
	}
}

// A Slot is one Node's right to carry one check's taint.
type Slot struct {
	Name, Check, Pool, Node, Instance string

	lease *coordinationv1.Lease
}

func slotOf(lease *coordinationv1.Lease) Slot {
	return Slot{
		Name: lease.Name, Check: lease.Labels[checkLabel], Pool: lease.Labels[poolLabel],
		Node: ptr.Deref(lease.Spec.HolderIdentity, ""), Instance: lease.Labels[instanceLabel], lease: lease,
	}
}

// backs reports whether s is node's, and not an earlier Node's of that name.
func (s Slot) backs(node *corev1.Node) bool {
	return node != nil && len(s.lease.OwnerReferences) > 0 && s.lease.OwnerReferences[0].UID == node.UID
}

// List returns a Node's slots, or every Node's if node is empty.
func List(ctx context.Context, leases *kube.Leases, node string) ([]Slot, error) {
	selector := checkLabel
	if node != "" {
		selector = holderLabel + "=" + plan.LabelSafe(node)
	}
	var slots []Slot
	for opts := (metav1.ListOptions{LabelSelector: selector, Limit: 500}); ; {
		list, err := leases.List(ctx, opts)
		if err != nil {
			return nil, fmt.Errorf("list budget slots: %w", err)
		}
		for i := range list.Items {
			if slot := slotOf(&list.Items[i]); node == "" || slot.Node == node {
				slots = append(slots, slot)
			}
		}
		if opts.Continue = list.Continue; opts.Continue == "" {
			return slots, nil
		}
	}
}

// DryRun reports why node could not take a slot. It takes none.
func DryRun(ctx context.Context, leases *kube.Leases, node *corev1.Node) error {
	_, err := leases.Create(ctx, Request{Check: "dry-run"}.lease(0, node, ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Free gives a slot up, unless it has since passed to another Node.
func Free(ctx context.Context, leases *kube.Leases, slot Slot) error {
	err := leases.Delete(ctx, slot.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &slot.lease.UID}})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("free budget slot %s: %w", slot.Name, err)
	}
	return nil
}
