package budget

import (
	"context"
	"math/rand/v2"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/internal/pause"
)

// spread is how long waiters take to try for a freed slot. The first one takes
// it, and the rest see that on their watches and make no request.
const spread = 10 * time.Second

// A pool is one request's slots as of a resourceVersion.
type pool struct {
	version string
	size    int
	taken   map[string]bool
	mine    string // the slot that we hold, if any
}

func (p pool) room() int { return p.size - len(p.taken) }

// watch returns when the pool is worth another look: our slot is gone, there
// is room for us, or the watch has ended. Ending every few minutes is also how
// a percentage follows the size of the fleet.
func (p pool) watch(ctx context.Context, leases *kube.Leases, request Request) {
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(5*time.Minute, 1))
	defer cancel()
	unanswered := time.AfterFunc(requestTimeout, cancel)
	w, err := leases.Watch(ctx, metav1.ListOptions{LabelSelector: request.selector(), ResourceVersion: p.version})
	if unanswered.Stop(); err != nil {
		pause.For(ctx, retryDelay(err))
		return
	}
	defer w.Stop()

	var turn <-chan time.Time
	for {
		if p.mine != "" || p.room() <= 0 {
			turn = nil
		} else if turn == nil {
			turn = time.After(rand.N(spread))
		}
		select {
		case <-ctx.Done():
			return
		case <-turn:
			return
		case event := <-w.ResultChan():
			lease, ok := event.Object.(*coordinationv1.Lease)
			switch {
			case !ok: // every waiter's watch may have ended at once
				pause.For(ctx, time.Second+rand.N(spread))
				return
			case event.Type != watch.Deleted:
				p.taken[lease.Name] = true
			case lease.Name == p.mine:
				return
			default:
				delete(p.taken, lease.Name)
			}
		}
	}
}
