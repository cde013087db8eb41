package budget

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/turns"
)

// A rollout's Leases have this label, with the role as its value, and their JSON
// in the annotation of the same name. Its slots have a slot's labels as well.
const rolloutLabel = "muster.internal/rollout"

// newsLabel has the Unix time from which a Lease is news to every Node, which is 0
// unless its claim is routine. Agents list by it, so that a list does not grow with the fleet.
const newsLabel = "muster.internal/news-from"

// allLeases selects all of a rollout's Leases, and newsAt those that are news by then.
const allLeases = rolloutLabel

func newsAt(t time.Time) string { return fmt.Sprintf("%s<%d", newsLabel, t.Unix()+1) }

func isNewsAt(lease *coordinationv1.Lease, t time.Time) bool {
	from, err := strconv.ParseInt(lease.Labels[newsLabel], 10, 64)
	return err == nil && from <= t.Unix()
}

func encodeClaim(c turns.Claim) string {
	text, _ := json.Marshal(c) // strings, numbers and the times of this era always marshal
	return string(text)
}

func (h Holder) claimLease(c turns.Claim, node types.UID, count census) *coordinationv1.Lease {
	lease := h.lease(caps.Need{Group: c.Group, Node: node}, c.Name, count)
	if c.Role != turns.Slot {
		delete(lease.Labels, budgetLabel)
		delete(lease.Labels, poolLabel)
	}
	lease.Labels[rolloutLabel], lease.Labels[newsLabel] = string(c.Role), "0"
	if c.Since = lease.Spec.AcquireTime.Time; c.Routine() {
		lease.Labels[newsLabel] = strconv.FormatInt(c.Due().Unix(), 10)
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, rolloutLabel, encodeClaim(c))
	return lease
}

// claimOf takes a Lease that it cannot read, such as an older agent's slot, for
// one that is held with no end.
func claimOf(lease *coordinationv1.Lease) turns.Claim {
	var c turns.Claim
	if json.Unmarshal([]byte(lease.Annotations[rolloutLabel]), &c) != nil {
		c = turns.Claim{}
	}
	c.Name, c.Node = lease.Name, ptr.Deref(lease.Spec.HolderIdentity, "")
	// The server's clock stands in for a holder's that is behind.
	c.Since = lease.CreationTimestamp.Time
	if at := lease.Spec.AcquireTime; at != nil && at.After(c.Since) {
		c.Since = at.Time
	}
	return c
}

// ordersOf finds none in a Lease that has a holder, since an agent may have written it.
func ordersOf(lease *coordinationv1.Lease) (given turns.Orders, err error) {
	text, ok := lease.Annotations[rolloutLabel]
	if !ok || ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
		return given, nil
	}
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return turns.Orders{}, fmt.Errorf("read Lease %s: %w; delete it, and give its orders again", lease.Name, err)
	}
	return given, nil
}

func viewOf(leases map[string]*coordinationv1.Lease, at time.Time) (view turns.View, err error) {
	view = turns.View{At: at, Claims: make(map[string]turns.Claim, len(leases))}
	for name, lease := range leases {
		if name == turns.OrdersName {
			view.Orders, err = ordersOf(lease)
		} else {
			view.Claims[name] = claimOf(lease)
		}
	}
	return view, err
}

// listRollout is not paged, since there is at most a Lease or two for each slot.
func listRollout(ctx context.Context, leases Leases, selector string) (byName map[string]*coordinationv1.Lease, version string, err error) {
	list, err := leases.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, "", fmt.Errorf("list the rollout's Leases: %w", err)
	}
	byName = make(map[string]*coordinationv1.Lease, len(list.Items))
	for i := range list.Items {
		list.Items[i].ManagedFields = nil
		byName[list.Items[i].Name] = &list.Items[i]
	}
	return byName, list.ResourceVersion, nil
}

// ReadRollout returns the rollout as it is now.
func ReadRollout(ctx context.Context, leases Leases) (turns.View, error) {
	byName, _, err := listRollout(ctx, leases, allLeases)
	if err != nil {
		return turns.View{}, err
	}
	return viewOf(byName, time.Now())
}

// ChangeOrders rewrites the install's orders.
func ChangeOrders(ctx context.Context, leases Leases, change func(*turns.Orders)) error {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		found, err := leases.List(ctx, byName(turns.OrdersName))
		if err != nil {
			return err
		}
		var given turns.Orders
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: turns.OrdersName, Labels: map[string]string{rolloutLabel: "orders", newsLabel: "0"}}}
		if len(found.Items) > 0 {
			lease.ResourceVersion = found.Items[0].ResourceVersion
			if given, err = ordersOf(&found.Items[0]); err != nil {
				return err
			}
		}
		change(&given)
		text, _ := json.Marshal(given) // strings and the times of this era always marshal
		lease.Annotations = map[string]string{rolloutLabel: string(text)}
		if lease.ResourceVersion == "" {
			_, err = leases.Create(ctx, lease, metav1.CreateOptions{FieldManager: "muster"})
		} else {
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: "muster"})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write the rollout's orders: %w", err)
	}
	return nil
}

// FreeClaims deletes the rollout's Leases that drop picks, as they are now.
func FreeClaims(ctx context.Context, leases Leases, drop func(turns.Claim) bool) error {
	byName, _, err := listRollout(ctx, leases, allLeases)
	if err != nil {
		return err
	}
	for name, lease := range byName {
		if name != turns.OrdersName && drop(claimOf(lease)) {
			if err := Free(ctx, leases, slotOf(lease)); err != nil {
				return err
			}
		}
	}
	return nil
}
