// Package budget caps how many Nodes do something at once, with no controller.
//
// A slot is a Lease named after its budget and an index below the cap. The API
// server lets one creator of a name win, so the cap holds through any race, and
// no slot depends on anyone's clock. A slot is taken before its taint is written
// and freed after it is gone. It is owned by the holder's Node, so that it goes
// when the Node does.
package budget

import (
	"context"
	"fmt"
	"path"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/pkg/plan"
)

// DefaultNamespace is where slots live unless told otherwise.
const DefaultNamespace = "muster"

// A slot's labels and annotations. They and its name are a stored format.
const (
	budgetLabel   = "muster.internal/check"
	poolLabel     = "muster.internal/pool"
	holderLabel   = "muster.internal/holder"
	instanceLabel = "muster.internal/instance"

	// perAnnotation is the label that poolLabel has a value of.
	perAnnotation = "muster.internal/per"
)

// Leases is the part of a client for one namespace's Leases that slots need.
type Leases interface {
	List(ctx context.Context, opts metav1.ListOptions) (*coordinationv1.LeaseList, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
	Create(ctx context.Context, lease *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// A Holder is the agent that takes slots.
type Holder struct{ Node, Instance string }

func (h Holder) labels(need caps.Need) map[string]string {
	return map[string]string{budgetLabel: need.Budget, poolLabel: need.Pool, holderLabel: plan.LabelSafe(h.Node), instanceLabel: h.Instance}
}

// lease returns a slot to create. count is zero unless the Nodes were counted for it.
func (h Holder) lease(need caps.Need, name string, count census) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: h.labels(need),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: h.Node, UID: need.Node}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &h.Node, AcquireTime: new(metav1.NowMicro())},
	}
	if need.Per != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, perAnnotation, need.Per)
	}
	count.shareOn(lease)
	return lease
}

// A Slot is one Node's share of a budget. Its JSON is stored in snapshots.
type Slot struct {
	Name   string `json:"name"`
	Budget string `json:"budget"`
	Holder `json:"-"`
	// Group is the label that the slot is counted under, as in "rack=r12", or "".
	Group string `json:"group,omitempty"`
	// Rollout is set for any Lease that is held for an edit. One that is no slot has no Budget.
	Rollout bool `json:"-"`

	uid, owner types.UID
}

// String gives the group's name in place of its hash, as in "disk.0(rack=r12)".
func (s Slot) String() string {
	if s.Group == "" {
		return s.Name
	}
	return fmt.Sprintf("%s%s(%s)", s.Budget, path.Ext(s.Name), s.Group)
}

func slotOf(lease *coordinationv1.Lease) Slot {
	slot := Slot{
		Name: lease.Name, Budget: lease.Labels[budgetLabel], Group: lease.Labels[poolLabel], uid: lease.UID,
		Holder: Holder{ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Labels[instanceLabel]},
	}
	_, slot.Rollout = lease.Labels[rolloutLabel]
	if per := lease.Annotations[perAnnotation]; per != "" {
		slot.Group = per + "=" + slot.Group
	}
	if len(lease.OwnerReferences) > 0 {
		slot.owner = lease.OwnerReferences[0].UID
	}
	return slot
}

// List returns a Node's slots and its other Leases in a rollout, or every Node's if node is empty.
func List(ctx context.Context, leases Leases, node string) ([]Slot, error) {
	opts := metav1.ListOptions{LabelSelector: holderLabel, Limit: 500}
	if node != "" {
		// With a limit the server would walk etcd, past every other Node's Leases.
		opts = metav1.ListOptions{LabelSelector: holderLabel + "=" + plan.LabelSafe(node)}
	}
	var slots []Slot
	err := kube.Each(ctx, leases.List, opts, func(lease *coordinationv1.Lease) error {
		if slot := slotOf(lease); node == "" || slot.Node == node {
			slots = append(slots, slot)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list budget slots: %w", err)
	}
	return slots, nil
}

// DryRun reports why node could not take a slot. It takes none.
func DryRun(ctx context.Context, leases Leases, node *corev1.Node) error {
	lease := Holder{Node: node.Name}.lease(caps.Need{Group: caps.Group{Budget: "dry-run"}, Node: node.UID}, "dry-run.0", census{})
	_, err := leases.Create(ctx, lease, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Free gives a slot up, unless it has since passed to another Node.
func Free(ctx context.Context, leases Leases, slot Slot) error {
	err := leases.Delete(ctx, slot.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &slot.uid}})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("free budget slot %s: %w", slot.Name, err)
	}
	return nil
}

func slotSelector(n caps.Need) string {
	return labels.Set{budgetLabel: n.Budget, poolLabel: n.Pool}.String()
}
