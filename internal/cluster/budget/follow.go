package budget

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/model/turns"
)

// A sighting is news of one Lease. It has no lease if the watch has ended.
type sighting struct {
	ctx   context.Context // the watch's
	name  string
	kind  watch.EventType
	lease *coordinationv1.Lease
}

func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}

func (r *round) stopWatches() {
	for name, stop := range r.watches {
		if !slices.Contains(r.want.Watch, name) {
			stop()
			delete(r.watches, name)
		}
	}
}

// missesNews reports whether a Lease is to be watched that may have gone since it was listed.
func (r *round) missesNews() bool {
	return slices.ContainsFunc(r.want.Watch, func(name string) bool {
		lease := r.known[name]
		return r.watches[name] == nil && lease != nil && !r.ours(lease) && isNewsAt(lease, r.listedAt)
	})
}

// startWatches watches each Lease by its name, which the server can route
// without looking at any other agent's watch.
func (r *round) startWatches() {
	for _, name := range r.want.Watch {
		if r.watches[name] != nil || r.unseen() && name != turns.OrdersName {
			continue
		}
		opts := byName(name)
		opts.ResourceVersion = "0" // which starts with the Lease, if it is there
		switch lease := r.known[name]; {
		case lease == nil || r.ours(lease):
		case isNewsAt(lease, r.listedAt):
			opts.ResourceVersion = r.version // so that it is told if the Lease has gone since
		default:
			delete(r.known, name) // the watch will say if it is still there
		}
		ctx, stop := context.WithCancel(r.ctx)
		r.watches[name] = stop
		go r.follow(ctx, name, opts)
	}
}

func (b *Board) follow(ctx context.Context, name string, opts metav1.ListOptions) {
	tell := func(s sighting) {
		select {
		case b.events <- s:
		case <-ctx.Done():
		}
	}
	w, err := b.leases.Watch(ctx, opts)
	defer tell(sighting{ctx: ctx, name: name})
	if err != nil {
		return
	}
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.ResultChan():
			lease, ok := event.Object.(*coordinationv1.Lease)
			if !ok {
				return
			}
			lease.ManagedFields = nil
			tell(sighting{ctx: ctx, name: name, kind: event.Type, lease: lease})
		}
	}
}

// hear takes a sighting, or sets it aside for a while if it is a change that
// many Nodes hear of together. All that it leads to is then spread out. Hearing
// late is safe, because a turn starts only on a list.
func (b *Board) hear(s sighting) {
	isChange := s.lease != nil && s.kind != watch.Added && !b.ours(s.lease) && !b.knowsBetter(s)
	if !b.hasNews(s.name) && !isChange {
		b.take(s)
		return
	}
	if len(b.news) == 0 {
		b.newsDue = time.After(rand.N(b.crowd.Spread() + 1))
	}
	b.news = append(b.news, s)
}

// hasTurn reports whether we hold a claim that halts the fleet if it is overdue.
func (b *Board) hasTurn() bool {
	for _, lease := range b.known {
		if b.ours(lease) && claimOf(lease).Lasts > 0 {
			return true
		}
	}
	return false
}

func (b *Board) hasNews(name string) bool {
	return slices.ContainsFunc(b.news, func(s sighting) bool { return s.name == name })
}

// take notes what a watch has seen.
func (b *Board) take(s sighting) {
	switch {
	case s.ctx.Err() != nil: // from a watch that was stopped
	case s.lease == nil:
		b.watches[s.name]()
		delete(b.watches, s.name)
		over := spread / 2
		if !b.hasTurn() { // a server that ends or refuses one watch does so to thousands
			over = max(over, b.crowd.Spread())
		}
		b.stale, b.tries["list"] = true, time.Now().Add(b.delay(headStart/2+rand.N(over)))
		b.unsure = b.unsure || b.known[s.name] != nil && b.ours(b.known[s.name])
	case b.knowsBetter(s):
	case s.kind == watch.Deleted:
		// A canary that leaves may have left a halt behind.
		b.stale = b.stale || claimOf(s.lease).Role == turns.Canary
		delete(b.known, s.name)
	case b.ours(s.lease) && b.known[s.name] == nil:
		b.stale, b.unsure, b.tries["list"] = true, true, time.Now() // a create of ours has landed late
	default:
		b.known[s.name] = s.lease
	}
}

// knowsBetter reports whether a list or a write of ours has overtaken a watch.
func (b *Board) knowsBetter(s sighting) bool {
	if known := b.known[s.name]; known != nil {
		return newer(known.ResourceVersion, s.lease.ResourceVersion)
	}
	return (isNewsAt(s.lease, b.listedAt) || b.ours(s.lease)) && !newer(s.lease.ResourceVersion, b.version)
}
