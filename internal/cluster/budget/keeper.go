package budget

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/sleep"
)

// lateReply is how long a create that had no answer may yet land.
const lateReply = time.Minute

// A Keeper takes and frees one agent's slots. Its caller says what is needed and
// reads what has been granted, and waits for no request in doing either.
type Keeper struct {
	leases   Leases
	fleet    Fleet
	crowd    *kube.Crowd
	holder   Holder
	onChange func()
	wake     chan struct{}

	mu     sync.Mutex
	needs  *caps.Needs // nil until they are first given
	grants caps.Grants

	// The rest belongs to the goroutine that calls Sync.
	held   map[string]Slot
	claims map[caps.Need]*claim
	// listed is set while held is known to have every slot of ours.
	listed bool
	// unansweredUntil is how long held may be missing a create with no reply.
	unansweredUntil time.Time
}

// A claim is the standing answer to a need, good until its watch ends.
type claim struct {
	grant    caps.Grant
	outdated <-chan struct{}
	stop     context.CancelFunc
	// tries is how many claims the need had before this one.
	tries int
}

func (c *claim) current() bool {
	select {
	case <-c.outdated:
		return false
	default:
		return true
	}
}

// NewKeeper returns a Keeper that calls onChange, which must not block, when its
// Grants have changed.
func NewKeeper(leases Leases, fleet Fleet, crowd *kube.Crowd, holder Holder, onChange func()) *Keeper {
	return &Keeper{
		leases: leases, fleet: fleet, crowd: crowd, holder: holder, onChange: onChange,
		wake: make(chan struct{}, 1), held: map[string]Slot{}, claims: map[caps.Need]*claim{},
	}
}

// Need replaces what is needed. A grant for anything else is withdrawn before it
// returns, so that nothing is written on the strength of a slot that is being freed.
func (k *Keeper) Need(needs caps.Needs) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if reflect.DeepEqual(k.needs, &needs) {
		return
	}
	k.needs = &needs
	k.grants = k.stillNeeded(k.grants)
	sleep.Wake(k.wake)
}

// Grants returns the answers so far.
func (k *Keeper) Grants() caps.Grants {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.grants
}

func (k *Keeper) stillNeeded(grants caps.Grants) caps.Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g caps.Grant) bool { return !slices.Contains(k.needs.List, g.Need) })
}

func (k *Keeper) latestNeeds() *caps.Needs {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.needs
}

// Run keeps the slots as needed until ctx ends, and leaves them as they are.
func (k *Keeper) Run(ctx context.Context) {
	var due <-chan time.Time
	retries := kube.Backoff{Least: time.Second, Message: "Cannot reach the budget, so no capped taint is added; retrying. With no access to Leases, give each check maxNodes: 100%"}
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-due:
		}
		if k.holdsNothing() && !k.crowd.GiveWay(ctx) {
			return
		}
		due = nil
		if delay := retries.After(ctx, k.Sync(ctx)); delay > 0 {
			due = time.After(delay)
		} else if !k.listed {
			due = time.After(time.Until(k.unansweredUntil))
		}
	}
}

// holdsNothing reports whether no other Node can be waiting for this one, or be misled by its delay.
func (k *Keeper) holdsNothing() bool { return len(k.held) == 0 && len(k.latestNeeds().Carried) == 0 }

// Sync takes the slots that are needed and frees the rest. It asks again only
// for a need whose answer may have changed. Use it in place of Run, not beside it.
func (k *Keeper) Sync(ctx context.Context) error {
	needs := k.latestNeeds()
	if needs == nil {
		return nil
	}
	for need, c := range k.claims {
		if !slices.Contains(needs.List, need) {
			c.stop()
			delete(k.claims, need)
		}
	}
	var errs []error
	for _, need := range needs.List {
		carried := slices.Contains(needs.Carried, need)
		if c := k.claims[need]; c == nil || !c.current() || carried && c.grant.Answer == caps.Full {
			errs = append(errs, k.claim(ctx, need, carried))
		}
		k.publish(needs.List)
	}
	return errors.Join(append(errs, k.sweep(ctx))...)
}

// claim answers a need, and watches for a reason to think again.
func (k *Keeper) claim(ctx context.Context, need caps.Need, carried bool) error {
	p, err := k.acquire(ctx, need, carried)
	watching, stop := context.WithCancel(ctx)
	c := &claim{grant: caps.Grant{Need: need, Answer: caps.Full, Slot: p.mine}, outdated: watching.Done(), stop: stop}
	if last := k.claims[need]; last != nil {
		last.stop()
		c.tries = last.tries + 1
	}
	k.claims[need] = c
	if err != nil {
		stop()
		c.grant.Answer, c.grant.Error, c.grant.Slot = caps.Pending, err.Error(), k.heldFor(need)
		return err
	}
	if p.mine != "" {
		c.grant.Answer = caps.Granted
	}
	go func() {
		p.watch(watching, k.leases, k.crowd, p.goodFor(c.tries))
		stop()
		sleep.Wake(k.wake)
	}()
	return nil
}

func (k *Keeper) heldFor(need caps.Need) string {
	for _, name := range slices.Sorted(maps.Keys(k.held)) {
		if need.Covers(name) && k.held[name].owner == need.Node {
			return name
		}
	}
	return ""
}

func (k *Keeper) publish(needs []caps.Need) {
	var grants caps.Grants
	for _, need := range needs {
		if c := k.claims[need]; c != nil {
			grants = append(grants, c.grant)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	grants = k.stillNeeded(grants)
	if !slices.Equal(grants, k.grants) {
		k.grants = grants
		k.onChange()
	}
}

// sweep frees every slot of ours that is not needed.
func (k *Keeper) sweep(ctx context.Context) error {
	listErr := k.listOwn(ctx)
	for _, slot := range k.held {
		if k.needed(slot) {
			continue
		}
		// A claim must not outlive its slot, or the need's return would find it granted.
		for need, c := range k.claims {
			if c.grant.Slot == slot.Name {
				c.stop()
				delete(k.claims, need)
			}
		}
		if err := Free(ctx, k.leases, slot); err != nil {
			return err
		}
		delete(k.held, slot.Name)
	}
	return listErr
}

// needed goes by the latest needs: a grant may have been used since Sync began.
func (k *Keeper) needed(slot Slot) bool {
	needs := k.latestNeeds()
	if slot.owner != needs.Node {
		return false // it is an earlier Node's of this name
	}
	return needs.KeepOthers || slices.ContainsFunc(needs.List, func(need caps.Need) bool {
		// A create with no reply can leave two slots where one is granted.
		c := k.claims[need]
		spare := c != nil && c.grant.Answer == caps.Granted && c.grant.Slot != slot.Name
		return need.Covers(slot.Name) && !spare
	})
}

// listOwn finds the slots that an earlier process took, or a create with no reply.
func (k *Keeper) listOwn(ctx context.Context) error {
	if k.listed {
		return nil
	}
	slots, err := List(ctx, k.leases, k.holder.Node)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		if slot.Holder == k.holder && !slot.Rollout {
			k.held[slot.Name] = slot
		}
	}
	k.listed = !time.Now().Before(k.unansweredUntil)
	return nil
}
