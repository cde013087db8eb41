package budget

import (
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/turns"
)

const (
	// rolloutCountGoodFor is how long a count that another Node shares may be used.
	rolloutCountGoodFor = 15 * time.Minute
	// longestSpread bounds how far a Node that keeps losing races spreads its tries.
	longestSpread = time.Minute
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
	holder   Holder
	onChange func()
	wake     chan struct{}
	events   chan sighting

	mu   sync.Mutex
	want *turns.Want // nil until it is first given
	view turns.View

	// The rest belongs to the goroutine that calls Sync.
	known    map[string]*coordinationv1.Lease
	listedAt time.Time
	version  string // of that list
	// stale is set while known may be missing something, and kept while it is for the view.
	stale, kept bool
	watches     map[string]context.CancelFunc
	counts      map[caps.Group]census
	lastCount   census
	// tries has the time of each step that is put off so that a fleet does not take it at once.
	tries  map[string]time.Time
	losses int
}

// NewBoard returns a Board that calls onChange, which must not block, when its View has changed.
func NewBoard(leases Leases, fleet Fleet, holder Holder, onChange func()) *Board {
	return &Board{
		leases: leases, fleet: fleet, holder: holder, onChange: onChange, wake: make(chan struct{}, 1), events: make(chan sighting),
		stale: true, watches: map[string]context.CancelFunc{}, counts: map[caps.Group]census{}, tries: map[string]time.Time{},
	}
}

// Want replaces what is wanted. A claim that is no longer wanted leaves the view
// before it returns, so that no turn starts on one that is being freed.
func (b *Board) Want(want turns.Want) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.want != nil && !want.Fresh && reflect.DeepEqual(*b.want, want) {
		return
	}
	b.want = &want
	b.view = b.withoutUnwanted(b.view)
	signal(b.wake)
}

// View returns the rollout as far as it is known.
func (b *Board) View() turns.View {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.view
}

func (b *Board) withoutUnwanted(view turns.View) turns.View {
	if len(b.want.Watch) == 0 {
		return turns.View{}
	}
	view.Claims = maps.Clone(view.Claims)
	maps.DeleteFunc(view.Claims, func(name string, c turns.Claim) bool { return c.Node == b.holder.Node && !wants(*b.want, name) })
	return view
}

func wants(want turns.Want, name string) bool {
	return slices.ContainsFunc(want.Hold, func(c turns.Claim) bool { return c.Name == name })
}

// Run does what is wanted until ctx ends, and leaves the Leases as they are.
func (b *Board) Run(ctx context.Context) {
	var (
		due     <-chan time.Time
		retries backoff
	)
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-b.events:
			b.take(s)
		case <-b.wake:
		case <-due:
		}
		err := b.sync(ctx, true)
		if due = retries.after(ctx, err, "Cannot reach the rollout's Leases; retrying"); due == nil && len(b.tries) > 0 {
			due = time.After(time.Until(slices.MinFunc(slices.Collect(maps.Values(b.tries)), time.Time.Compare)))
		}
	}
}

// Sync does what is wanted at once, and follows nothing. Use it in place of Run, not beside it.
func (b *Board) Sync(ctx context.Context) error {
	b.stale = b.stale || len(b.latestWant().Watch) > 0
	return b.sync(ctx, false)
}

func (b *Board) latestWant() turns.Want {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.want == nil {
		return turns.Want{}
	}
	return *b.want
}

func (b *Board) sync(ctx context.Context, running bool) error {
	want := b.latestWant()
	if want.Node == "" { // and what the last Node of this name held goes with it
		b.known, b.version, b.kept = nil, "", false
		return nil
	}
	r := round{Board: b, ctx: ctx, want: want, running: running, putOff: map[string]time.Time{}}
	err := r.run()
	b.tries = r.putOff
	b.publish(err)
	return err
}

func (b *Board) publish(err error) {
	var view turns.View
	if b.kept && !b.unconfirmed() {
		var ordersErr error
		if view, ordersErr = viewOf(b.known, b.listedAt); ordersErr != nil {
			view, err = turns.View{}, ordersErr
		}
	}
	for name, c := range view.Claims {
		c.Watched = b.watches[name] != nil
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

// A round is one go at what is wanted.
type round struct {
	*Board
	ctx     context.Context
	want    turns.Want
	running bool
	putOff  map[string]time.Time
}

func (r *round) run() error {
	if r.running {
		r.stopWatches()
	}
	watching := len(r.want.Watch) > 0
	if r.kept = r.kept && watching; !watching {
		r.losses = 0
		maps.DeleteFunc(r.known, func(_ string, lease *coordinationv1.Lease) bool { return !r.ours(lease) })
	}
	old := time.Since(r.listedAt) > turns.FreshFor/2
	switch {
	case watching && !r.kept, r.unconfirmed(), old && r.want.Fresh, old && r.running && r.missesNews():
	case r.stale && !r.due("list"):
		return nil
	case !r.stale:
		return r.act()
	}
	if err := r.list(); err != nil {
		return err
	}
	if r.running && slices.ContainsFunc(r.want.Hold, func(c turns.Claim) bool { return c.Raced && r.known[c.Name] == nil }) {
		// The caller may want something else once it has seen this.
		r.putOff["look"] = time.Now().Add(lookAgain)
		r.startWatches()
		return nil
	}
	return r.act()
}

// lookAgain is ample for the caller to think again.
const lookAgain = 10 * time.Millisecond

func (r *round) act() error {
	if r.running {
		r.startWatches()
	}
	if err := r.count(); err != nil {
		return err
	}
	for _, c := range r.want.Hold {
		if err := r.hold(c); err != nil {
			r.stale = true // a write may have landed although its reply did not
			return err
		}
	}
	return r.free()
}

// due puts a step off for a random while, and reports whether that is over.
func (r *round) due(step string) bool {
	at, drawn := r.tries[step]
	if !drawn {
		spread := min(r.want.Spread<<min(r.losses, 10), longestSpread)
		at = time.Now().Add(rand.N(spread + 1))
	}
	if !r.running || !time.Now().Before(at) {
		return true
	}
	r.putOff[step] = at
	return false
}

func (r *round) list() error {
	known, version, err := listRollout(r.ctx, r.leases)
	if err != nil {
		r.stale = true
		return err
	}
	for name, lease := range r.known {
		// An older agent's slot has no label to be listed by.
		if _, labelled := lease.Labels[rolloutLabel]; !labelled && known[name] == nil && r.watches[name] != nil {
			known[name] = lease
		}
	}
	r.known, r.version, r.listedAt, r.stale, r.kept = known, version, time.Now(), false, len(r.want.Watch) > 0
	return nil
}

// count keeps a count for as long as it is wanted, so that the Node's slot stays the same.
func (r *round) count() error {
	maps.DeleteFunc(r.counts, func(group caps.Group, _ census) bool { return !slices.Contains(r.want.Count, group) })
	for _, group := range r.want.Count {
		if _, counted := r.counts[group]; counted || r.takeShared(group) {
			continue
		}
		// Only one Node at a time holds a canary's Lease, so that one need not wait.
		if len(r.want.Hold) == 0 && !r.due("count") {
			return nil
		}
		if time.Since(r.listedAt) > r.want.Spread/2 && len(r.want.Hold) == 0 {
			if err := r.list(); err != nil {
				return err
			}
			if r.takeShared(group) {
				continue
			}
		}
		ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
		count, err := takeCensus(ctx, r.fleet, group)
		if cancel(); err != nil {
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
	case have == nil && c.Raced && !r.due(c.Name), have != nil && !r.ours(have):
		return nil
	case have != nil && have.Annotations[rolloutLabel] == encodeClaim(c) && c.Since.Sub(claimOf(have).Since) < turns.Grace/2:
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
	defer cancel()
	lease := r.holder.claimLease(c, r.want.Node, r.lastCount)
	var err error
	if have == nil {
		lease, err = r.leases.Create(ctx, lease, metav1.CreateOptions{FieldManager: "muster"})
	} else {
		lease.ResourceVersion = have.ResourceVersion
		lease, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: "muster"})
	}
	switch {
	case apierrors.IsAlreadyExists(err):
		r.losses++
		return r.lost(ctx, c.Name)
	case have != nil && (apierrors.IsConflict(err) || apierrors.IsNotFound(err)):
		r.stale, r.putOff["list"] = true, time.Now()
		return nil
	case err != nil:
		return err
	}
	r.known[c.Name] = lease
	if !c.Raced || c.Role == turns.Stop {
		return nil
	}
	r.version = ""
	return r.list()
}

// lost finds out who has a claim, unless its watch is about to say so.
func (r *round) lost(ctx context.Context, name string) error {
	if r.watches[name] != nil {
		r.putOff[name] = time.Now().Add(requestTimeout)
		return nil
	}
	found, err := r.leases.List(ctx, byName(name))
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
		ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
		err := Free(ctx, r.leases, slotOf(lease))
		if cancel(); err != nil {
			return err
		}
		delete(r.known, name)
	}
	return nil
}

// take notes what a watch has seen.
func (b *Board) take(s sighting) {
	switch {
	case s.ctx.Err() != nil:
	case s.lease == nil:
		b.watches[s.name]()
		delete(b.watches, s.name)
		b.stale, b.tries["list"] = true, time.Now().Add(headStart/2+rand.N(spread/2))
	case !newer(s.lease.ResourceVersion, b.version) && s.lease.Labels[rolloutLabel] != "":
	case b.known[s.name] != nil && newer(b.known[s.name].ResourceVersion, s.lease.ResourceVersion):
	case s.kind == watch.Deleted:
		// A canary that leaves may have left a halt behind.
		b.stale = b.stale || claimOf(s.lease).Role == turns.Canary
		delete(b.known, s.name)
	case b.ours(s.lease) && b.known[s.name] == nil:
		b.stale = true // a create of ours has landed late
	default:
		b.known[s.name] = s.lease
	}
}
