package budget

import (
	"context"
	"fmt"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/caps"
)

// attempts is how many races for a slot are run before waiting.
const attempts = 3

// acquire takes a slot, unless we have one or there is no room, and returns the
// pool as it then was.
func (k *Keeper) acquire(ctx context.Context, need caps.Need, carried bool) (pool, error) {
	var (
		p       pool
		counted census
		err     error
	)
	// Names that are in use, or were, although a list by label may not show them.
	var suspects []string
	if name := k.heldFor(need); name != "" {
		suspects = append(suspects, name)
	}
	for range attempts {
		if p, err = k.survey(ctx, need, suspects); err != nil {
			return pool{}, err
		}
		if p.mine != "" {
			return p, nil
		}
		p.carried = carried
		// Any percentage allows one Node, so the first taint waits for no count.
		if need.Percent > 0 && len(p.taken) > 0 && !carried {
			if p.count.Nodes == 0 {
				p.count = counted
			}
			if err := k.count(ctx, &p); err != nil {
				return pool{}, fmt.Errorf("count the Nodes: %w", err)
			}
			counted = p.count
		}
		if p.room() <= 0 {
			return p, nil
		}
		name := p.pick()
		lease, err := k.leases.Create(ctx, k.holder.lease(need, name, p.count), metav1.CreateOptions{FieldManager: "muster"})
		if apierrors.IsAlreadyExists(err) {
			suspects = append(suspects, name)
			continue
		}
		if err != nil {
			k.listed, k.unansweredUntil = false, time.Now().Add(lateReply)
			return pool{}, fmt.Errorf("take a budget slot: %w", err)
		}
		k.held[name] = slotOf(lease)
		p.mine, p.version = name, lease.ResourceVersion
		return p, nil
	}
	return p, nil
}

// count finds out how large the pool's group is, unless that is known. The
// cluster's Nodes are far cheaper to count, which is enough if the pool is full
// even for so many.
func (k *Keeper) count(ctx context.Context, p *pool) (err error) {
	if p.count.Nodes > 0 {
		return nil
	}
	if p.cluster, err = k.crowd.Count(ctx); err != nil || caps.Share(p.need.Percent, p.cluster) <= len(p.taken) {
		return err
	}
	p.count, err = takeCensus(ctx, k.fleet, p.need.Group)
	return err
}

// survey reads a need's slots. Someone may have edited a slot's labels, so it
// also looks by name for each suspect that the labels do not find.
func (k *Keeper) survey(ctx context.Context, need caps.Need, suspects []string) (pool, error) {
	list, err := k.leases.List(ctx, metav1.ListOptions{LabelSelector: slotSelector(need)})
	if err != nil {
		return pool{}, fmt.Errorf("list budget slots: %w", err)
	}
	p := pool{need: need, version: list.ResourceVersion, taken: map[string]bool{}}
	add := func(leases []coordinationv1.Lease) {
		for i := range leases {
			p.add(&leases[i])
			if k.adopt(ctx, need, &leases[i]) && p.mine == "" {
				p.mine = leases[i].Name
			}
		}
	}
	add(list.Items)
	for _, name := range suspects {
		if p.taken[name] {
			continue
		}
		if list, err = k.leases.List(ctx, byName(name)); err != nil {
			return pool{}, fmt.Errorf("read budget slot %s: %w", name, err)
		}
		if len(list.Items) == 0 {
			delete(k.held, name)
		}
		add(list.Items)
	}
	return p, nil
}

// adopt notes a slot that is ours, mends its labels, and reports whether it meets need.
func (k *Keeper) adopt(ctx context.Context, need caps.Need, lease *coordinationv1.Lease) bool {
	slot := slotOf(lease)
	if slot.Holder != k.holder && slot.uid != k.held[slot.Name].uid {
		delete(k.held, slot.Name)
		return false
	}
	k.held[slot.Name] = slot
	if slot.owner != need.Node || !need.Covers(slot.Name) {
		return false
	}
	mended := lease.DeepCopy()
	for key, value := range k.holder.labels(need) {
		metav1.SetMetaDataLabel(&mended.ObjectMeta, key, value)
	}
	if !maps.Equal(mended.Labels, lease.Labels) {
		// Its name holds our place whether or not this works, and the next survey tries again.
		_, _ = k.leases.Update(ctx, mended, metav1.UpdateOptions{FieldManager: "muster"})
	}
	return true
}
