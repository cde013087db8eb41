package budget

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/sleep"
)

// A Board reads, follows and holds a rollout's Leases for one agent. It knows
// nothing of what they mean. Its caller says what is wanted and reads the view,
// and waits for no request in doing either.
//
// A view never shows a claim as ours unless it was listed after we took that
// claim. So a turn cannot start behind a halt or a pause that came first, and the
// watches only have to say when it is worth trying.
type Board struct {
	leases   Leases
	fleet    Fleet
	crowd    *kube.Crowd
	holder   Holder
	onChange func()
	wake     chan struct{}
	events   chan sighting

	mu   sync.Mutex
	want turns.Want
	view turns.View
	// timed is hasTurn, for other goroutines.
	timed atomic.Bool

	// The rest belongs to the goroutine that calls Sync.
	known    map[string]*coordinationv1.Lease
	listedAt time.Time
	version  string // of that list
	// stale is set while known may be missing something. kept is set while it has been followed since it was listed.
	stale, kept bool
	// unsure is set while known may be wrong about what is ours.
	unsure    bool
	watches   map[string]context.CancelFunc
	counts    map[caps.Group]census
	lastCount census
	// news has been set aside until newsDue.
	news    []sighting
	newsDue <-chan time.Time
	// tries has the time of each step that is put off so that a fleet does not take it at once.
	tries map[string]time.Time
	// losses counts the races that were lost, which widen those delays.
	losses int
}

// NewBoard returns a Board that calls onChange, which must not block, when its View has changed.
func NewBoard(leases Leases, fleet Fleet, crowd *kube.Crowd, holder Holder, onChange func()) *Board {
	return &Board{
		leases: leases, fleet: fleet, crowd: crowd, holder: holder, onChange: onChange, wake: make(chan struct{}, 1), events: make(chan sighting),
		stale: true, unsure: true, watches: map[string]context.CancelFunc{}, counts: map[caps.Group]census{}, tries: map[string]time.Time{},
	}
}

// Want replaces what is wanted. A claim that is no longer wanted leaves the view
// before it returns, so that no turn starts on one that is being freed.
func (b *Board) Want(want turns.Want) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !want.Fresh && reflect.DeepEqual(b.want, want) {
		return
	}
	b.want = want
	b.view = b.withoutUnwanted(b.view)
	sleep.Wake(b.wake)
}

// View returns the rollout as far as it is known.
func (b *Board) View() turns.View {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.view
}

// HasTurn reports whether the Node holds a claim that halts the fleet if it is overdue.
func (b *Board) HasTurn() bool { return b.timed.Load() }

func (b *Board) withoutUnwanted(view turns.View) turns.View {
	if len(b.want.Watch) == 0 {
		return turns.View{}
	}
	view.Claims = maps.Clone(view.Claims)
	maps.DeleteFunc(view.Claims, func(name string, c turns.Claim) bool { return c.Node == b.holder.Node && !wants(b.want, name) })
	return view
}

func wants(want turns.Want, name string) bool {
	return slices.ContainsFunc(want.Hold, func(c turns.Claim) bool { return c.Name == name })
}

// Run does what is wanted until ctx ends, and leaves the Leases as they are.
func (b *Board) Run(ctx context.Context) {
	var due <-chan time.Time
	retries := kube.Backoff{Least: time.Second, Message: "Cannot reach the rollout's Leases; retrying"}
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-b.events:
			b.hear(s)
		case <-b.newsDue:
			for _, s := range b.news {
				b.take(s)
			}
			b.news = nil
		case <-b.wake:
		case <-due:
		}
		due = nil
		if delay := retries.After(ctx, b.sync(ctx, true)); delay > 0 {
			if b.hasTurn() && !b.View().Refused { // so that it gets through a busy server before those that wait
				delay = min(delay, wait.Jitter(turns.Grace/8, 1))
			}
			due = time.After(delay)
		} else if len(b.tries) > 0 {
			due = time.After(time.Until(slices.MinFunc(slices.Collect(maps.Values(b.tries)), time.Time.Compare)))
		}
	}
}

// Sync does what is wanted at once, and follows nothing. Use it in place of Run, not beside it.
func (b *Board) Sync(ctx context.Context) error {
	b.stale = b.stale || len(b.latestWant().Watch) > 0
	return b.sync(ctx, false)
}

// Leave frees what was taken for a turn that has not begun. It is for a caller of Sync that is about to exit.
func (b *Board) Leave(ctx context.Context) error {
	want := b.latestWant()
	queued := func(c turns.Claim) bool { return c.Raced && c.Role != turns.Stop }
	if b.View().Refused || !slices.ContainsFunc(want.Hold, queued) {
		return nil
	}
	b.Want(turns.Want{Node: want.Node, Hold: slices.DeleteFunc(slices.Clone(want.Hold), queued)})
	return b.Sync(context.WithoutCancel(ctx))
}

func (b *Board) latestWant() turns.Want {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.want
}

func (b *Board) sync(ctx context.Context, running bool) error {
	want := b.latestWant()
	if want.Node == "" { // and what the last Node of this name held goes with it
		b.known, b.version, b.kept = map[string]*coordinationv1.Lease{}, "", false
		clear(b.tries)
		return nil
	}
	r := round{Board: b, ctx: ctx, want: want, running: running, putOff: map[string]time.Time{}}
	err := r.run()
	b.tries = r.putOff
	b.publish(err)
	return err
}

func (b *Board) publish(err error) {
	b.timed.Store(b.hasTurn())
	var view turns.View
	if b.kept && !b.unconfirmed() {
		var ordersErr error
		if view, ordersErr = viewOf(b.known, b.listedAt); ordersErr != nil {
			view, err = turns.View{}, ordersErr
		}
	}
	for name, c := range view.Claims {
		c.Watched = b.watches[name] != nil && !b.hasNews(name)
		view.Claims[name] = c
	}
	view.Counts = map[caps.Group]int{}
	for group, count := range b.counts {
		view.Counts[group] = count.Nodes
	}
	if err != nil {
		view.Error, view.Refused = err.Error(), apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if view = b.withoutUnwanted(view); !reflect.DeepEqual(view, b.view) {
		b.view = view
		b.onChange()
	}
}

// unconfirmed reports whether a claim was taken and the list that must follow has failed.
func (b *Board) unconfirmed() bool { return b.version == "" }
