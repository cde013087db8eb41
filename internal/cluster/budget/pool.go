package budget

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/sleep"
)

const (
	// headStart lets a holder whose slot was deleted take it back before a waiter can.
	headStart = 2 * time.Second
	// spread is how long, at least, waiters then take to try for a freed slot. The first one
	// takes it, and the rest see that on their watches and make no request.
	spread = 8 * time.Second

	// A holder's count of a fleet this large is good for so long.
	largeFleet   = 100
	countGoodFor = time.Minute

	hugeCluster = 1000
)

// A pool is one need's slots as of a resourceVersion.
type pool struct {
	need    caps.Need
	version string
	taken   map[string]bool
	mine    string // the slot that we hold, if any
	// carried has room whatever the cap.
	carried bool
	// count is of the Nodes that a percentage is of, and cluster of all Nodes. Either may be unknown.
	count   census
	cluster int
}

// add takes a holder's count, so that a fleet that fails together is not counted by each of its Nodes.
func (p *pool) add(lease *coordinationv1.Lease) {
	p.taken[lease.Name] = true
	if shared := censusOf(lease); shared.isOf(p.need.Group, countGoodFor) && shared.Nodes >= largeFleet && shared.At.After(p.count.At) {
		p.count = shared
	}
}

func (p pool) room() int {
	most := p.need.Count
	if p.need.Percent > 0 {
		most = caps.Share(p.need.Percent, cmp.Or(p.count.Nodes, p.cluster))
	}
	if p.carried {
		return max(1, most-len(p.taken))
	}
	return most - len(p.taken)
}

// goodFor returns how long an answer stands with no news. Asking again is how a
// percentage follows the size of its group, which grows fast while agents are
// starting and have yet to report.
func (p pool) goodFor(tries int) time.Duration {
	const longest = 5 * time.Minute
	if p.mine == "" && caps.Share(p.need.Percent, p.cluster) > len(p.taken) {
		return min(longest, headStart<<min(tries, 10))
	}
	return longest
}

// pick chooses at random, to spread out a race, among only as many free names
// as there is room for. Then slots left above a lowered cap still count.
func (p pool) pick() string {
	skip := rand.IntN(min(p.room(), 1024))
	for index := 0; ; index++ {
		name := p.need.Prefix() + strconv.Itoa(index)
		if p.taken[name] {
			continue
		}
		if skip == 0 {
			return name
		}
		skip--
	}
}

func byName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

// watched picks the slots to watch. The server shows every report to each watch
// that is not by name, so in a huge cluster a waiter takes one slot for all.
func (p pool) watched(crowd *kube.Crowd) metav1.ListOptions {
	switch {
	case p.mine != "":
		return byName(p.mine)
	case crowd.Nodes() > hugeCluster && len(p.taken) > 0:
		names := slices.Collect(maps.Keys(p.taken))
		return byName(names[rand.N(len(names))])
	}
	return metav1.ListOptions{LabelSelector: slotSelector(p.need)}
}

// watch returns when the pool is worth another look: our slot has been touched,
// there is room for us, or the watch has ended.
func (p pool) watch(ctx context.Context, leases Leases, crowd *kube.Crowd, goodFor time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(goodFor, 1))
	defer cancel()
	opts := p.watched(crowd)
	opts.ResourceVersion = p.version
	w, err := leases.Watch(ctx, opts)
	if err != nil {
		sleep.For(ctx, p.reconnectDelay(crowd))
		return
	}
	defer w.Stop()

	var turn <-chan time.Time
	for {
		if p.mine != "" || p.room() <= 0 {
			turn = nil
		} else if turn == nil {
			turn = time.After(waitersDelay(crowd))
		}
		select {
		case <-ctx.Done():
			return
		case <-turn:
			return
		case event := <-w.ResultChan():
			lease, ok := event.Object.(*coordinationv1.Lease)
			switch {
			case !ok:
				sleep.For(ctx, p.reconnectDelay(crowd))
				return
			case p.mine != "", slotOf(lease).owner == p.need.Node: // a create of ours may land late
				return
			case event.Type == watch.Deleted:
				delete(p.taken, lease.Name)
			default:
				p.taken[lease.Name] = true
			}
		}
	}
}

// reconnectDelay spreads out waiters whose watches all ended at once, and keeps
// the holders' head start.
func (p pool) reconnectDelay(crowd *kube.Crowd) time.Duration {
	if p.mine != "" {
		return wait.Jitter(headStart/2, 1)
	}
	return waitersDelay(crowd)
}

func waitersDelay(crowd *kube.Crowd) time.Duration {
	return headStart + rand.N(max(spread, crowd.Spread()))
}
