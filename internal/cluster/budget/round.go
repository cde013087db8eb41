package budget

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/turns"
)

// rolloutCountGoodFor is how long a count that another Node shares may be used.
const rolloutCountGoodFor = 15 * time.Minute

// A round is one go at what is wanted.
type round struct {
	*Board
	ctx     context.Context
	want    turns.Want
	running bool
	putOff  map[string]time.Time
}

func (r *round) run() error {
	r.stopWatches()
	if len(r.want.Watch) == 0 {
		r.kept, r.losses = false, 0
		maps.DeleteFunc(r.known, func(_ string, lease *coordinationv1.Lease) bool { return !r.ours(lease) })
	}
	if !r.stale && !r.mustList() {
		return r.act()
	}
	// Others wait for what is freed, and a list is the first request that a busy server refuses.
	if err := r.free(); err != nil {
		return err
	}
	spread := r.spread() // a whole fleet may have the same reason to list
	if r.mustList() {
		spread = 0
	}
	if urgent := r.mustList() && r.awaited(); !urgent && !r.due("list", spread) {
		return nil
	}
	if err := r.list(false); err != nil {
		return err
	}
	return r.act()
}

// unseen reports whether the caller has yet to see the last list. It may then
// want something else, so no watch is started and no race is run for it.
func (r *round) unseen() bool { return r.running && r.kept && !r.want.Saw.Equal(r.listedAt) }

// mustList reports whether nothing can be done before the Leases are listed.
func (r *round) mustList() bool {
	old := time.Since(r.listedAt) > turns.FreshFor/2
	unread := len(r.want.Watch) > 0 && !r.kept
	return unread || r.unconfirmed() || old && (r.want.Fresh || r.running && r.missesNews())
}

func (r *round) act() error {
	if r.running {
		r.startWatches()
	}
	if err := r.count(); err != nil {
		return err
	}
	for _, c := range r.want.Hold {
		if err := r.hold(c); err != nil {
			r.stale, r.unsure, r.putOff["list"] = true, true, time.Now() // a write may have landed although its reply did not
			return err
		}
	}
	return r.free()
}

// spread is wider for a Node that keeps losing races.
func (r *round) spread() time.Duration {
	return min(r.want.Spread<<min(r.losses, 10), kube.LongestSpread)
}

// delay returns least, or longer if the server is busy and no other Node can be waiting for this one.
func (b *Board) delay(least time.Duration) time.Duration {
	if b.awaited() {
		return least
	}
	return max(least, b.crowd.Delay())
}

// awaited reports whether other Nodes go by what this one holds or has to say.
func (b *Board) awaited() bool {
	return b.hasTurn() || slices.ContainsFunc(b.latestWant().Hold, func(c turns.Claim) bool { return !c.Raced })
}

// due puts a step off for a random part of spread, and reports whether that is over.
func (r *round) due(step string, spread time.Duration) bool {
	at, drawn := r.tries[step]
	if !drawn {
		at = time.Now().Add(r.delay(rand.N(spread + 1)))
	}
	if !r.running || !time.Now().Before(at) {
		return true
	}
	r.putOff[step] = at
	return false
}

// list reads what is news, and with whole set the routine claims too.
func (r *round) list(whole bool) error {
	now, selector := time.Now(), allLeases
	if whole = whole || r.unsure || !r.running; !whole {
		selector = newsAt(now)
	}
	known, version, err := listRollout(r.ctx, r.leases, selector)
	if err != nil {
		r.stale = true
		return err
	}
	for name, lease := range r.known {
		// An older agent's slot has no label to be listed by.
		listable := isNewsAt(lease, now) || whole && lease.Labels[rolloutLabel] != ""
		if !listable && known[name] == nil && (r.ours(lease) || r.watches[name] != nil) {
			known[name] = lease
		}
	}
	r.known, r.version, r.listedAt = known, version, now
	r.stale, r.unsure, r.kept = false, false, len(r.want.Watch) > 0
	return nil
}

// count keeps a count for as long as it is wanted, so that the Node's slot stays the same.
func (r *round) count() error {
	maps.DeleteFunc(r.counts, func(group caps.Group, _ census) bool { return !slices.Contains(r.want.Count, group) })
	for _, group := range r.want.Count {
		if _, counted := r.counts[group]; counted || r.takeShared(group) {
			continue
		}
		// A canary is alone in counting. Others let someone else do it first.
		if alone := len(r.want.Hold) > 0; !alone {
			if !r.due("count", r.spread()) {
				return nil
			}
			if err := r.list(true); err != nil {
				return err
			}
			if r.takeShared(group) {
				continue
			}
		}
		count, err := takeCensus(r.ctx, r.fleet, group)
		if err != nil {
			return err
		}
		r.counts[group], r.lastCount = count, count
	}
	return nil
}

func (r *round) takeShared(group caps.Group) (found bool) {
	var newest census
	for _, lease := range r.known {
		if shared := censusOf(lease); shared.isOf(group, rolloutCountGoodFor) && shared.At.After(newest.At) {
			newest, found = shared, true
		}
	}
	if found {
		r.counts[group], r.lastCount = newest, newest
	}
	return found
}

func (b *Board) ours(lease *coordinationv1.Lease) bool { return slotOf(lease).Holder == b.holder }

// hold takes a claim if it is free, and brings it up to date if it is ours.
func (r *round) hold(c turns.Claim) error {
	have := r.known[c.Name]
	switch {
	case have == nil && c.Raced && (!r.due(c.Name, r.spread()) || r.unseen()), have != nil && !r.ours(have):
		return nil
	case have != nil && have.Annotations[rolloutLabel] == encodeClaim(c) && c.Since.Sub(claimOf(have).Since) < turns.Grace/2:
		return nil
	}
	lease := r.holder.claimLease(c, r.want.Node, r.lastCount)
	var err error
	if have == nil {
		lease, err = r.leases.Create(r.ctx, lease, metav1.CreateOptions{FieldManager: "muster"})
	} else {
		lease.ResourceVersion = have.ResourceVersion
		lease, err = r.leases.Update(r.ctx, lease, metav1.UpdateOptions{FieldManager: "muster"})
	}
	switch {
	case apierrors.IsAlreadyExists(err):
		r.losses++
		return r.lost(c.Name)
	case have != nil && (apierrors.IsConflict(err) || apierrors.IsNotFound(err)):
		r.stale, r.unsure, r.putOff["list"] = true, true, time.Now()
		return nil
	case err != nil:
		return err
	}
	r.known[c.Name] = lease
	if !c.Raced || c.Role == turns.Stop {
		return nil
	}
	r.version = ""
	return r.list(false)
}

// lost finds out who has a claim, unless its watch is about to say so.
func (r *round) lost(name string) error {
	if r.watches[name] != nil {
		r.putOff[name] = time.Now().Add(kube.RequestTimeout)
		return nil
	}
	found, err := r.leases.List(r.ctx, byName(name))
	if err == nil && len(found.Items) > 0 {
		r.known[name] = &found.Items[0]
	}
	return err
}

// free gives up what is ours and not wanted, but not before a halt that is wanted can be seen.
func (r *round) free() error {
	if slices.ContainsFunc(r.want.Hold, func(c turns.Claim) bool { return c.Role == turns.Stop && r.known[c.Name] == nil }) {
		return nil
	}
	for name, lease := range r.known {
		if !r.ours(lease) || wants(r.want, name) {
			continue
		}
		if err := Free(r.ctx, r.leases, slotOf(lease)); err != nil {
			return err
		}
		delete(r.known, name)
	}
	return nil
}
