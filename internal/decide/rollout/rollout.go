// Package rollout decides when an edit lands on a Node.
//
// The edit is the unit. It lands at once if it is harmless, and otherwise whole,
// in the Node's turn. Until then the Node keeps what it has. There is no
// controller: each Node works this out from its own memory and a few Leases.
package rollout

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
)

const (
	// newNodeAge is how long a Node that muster has not seen before counts as new.
	newNodeAge = 10 * time.Minute
	// skew is ample for an edit to reach every Node. For that long going back is
	// immediate, and a budget that was replaced still counts.
	skew = time.Hour
	// maxPast bounds the edits that a Node can go straight back to.
	maxPast = 4
)

// ApprovedAnnotation has the id of a wait that is approved to land at once. It
// counts only for an agent that is refused the Leases, and so cannot read orders.
const ApprovedAnnotation = "muster.internal/approved"

// Input is everything that the pace depends on.
type Input struct {
	Memory  Memory
	Offered Revision
	// Node has no UID if it is about to be created.
	Node *corev1.Node
	// Install is the namespace of the rollout's Leases.
	Install, Instance string
	Record            plan.Record
	View              turns.View
	Now               time.Time
	// Paused is set while no key will be written, and Out while the Node is out of service.
	Paused, Out bool
	// Preview lands every edit, and gives a Forecast in place of a Status.
	Preview bool
}

// An Effect is what the offered revision would do to the Node now.
type Effect struct {
	// Changes leave out drift, and what untouched checks do.
	Changes []plan.Change
	// Harmful is set unless all of them are harmless.
	Harmful bool
	// Evicts is set if one of them is a NoExecute taint that no budget caps.
	Evicts bool
	// Undecided names the checks on trial that have no verdict yet.
	Undecided []string
	// Failing names the checks that fail without the edit.
	Failing []string
}

// A Forecast is what an edit would do, and what it would wait for.
type Forecast struct {
	Effect
	// For is empty if it would land at once.
	For Reason
	// Loosens names a limit that it would loosen.
	Loosens string
}

// A Pacer works out one pass. Call [Pacer.Consider], then [Pacer.Hold] if the
// edit does not land, and last [Pacer.Soak].
type Pacer struct {
	// Memory is to be stored, and given back in the next Input.
	Memory   Memory
	Status   Status
	Forecast Forecast
	Want     turns.Want
	// Next is when time alone will change the answer, or zero.
	Next time.Time

	in Input
	// edit is the id of what is being considered.
	edit string
	// wants is the digest of what the rules ask for now.
	wants string
}

// New starts a pass. wanted has the keys that the offered rules ask for, without the checks'.
func New(in Input, wanted plan.Desired) *Pacer {
	in.Offered = in.Offered.filledFrom(in.Memory.Landed)
	in.Now = in.Now.UTC().Truncate(time.Millisecond)
	p := &Pacer{in: in, Memory: in.Memory, Want: turns.Want{Node: in.Node.UID, Saw: in.View.At}, wants: digest(wanted, in.Node)}
	if changed := in.Memory.Changed; !changed.IsZero() {
		p.Memory.Changed, p.Memory.Turn = time.Time{}, Turn{Edit: in.Offered.Fleet, At: changed, Soak: in.Offered.Limits.Soak}
	}
	if !in.Now.Before(p.Memory.Outgoing.Until) {
		p.Memory.Outgoing = Outgoing{}
	}
	return p
}

// Free reports whether nothing is paced: the Node is new, or neither the old limits nor the new have any.
func (p *Pacer) Free() bool {
	_, seen := p.in.Node.Annotations[plan.RecordAnnotation(p.in.Instance)]
	young := p.in.Now.Sub(p.in.Node.CreationTimestamp.Time).Abs() < newNodeAge
	isNew := p.in.Node.UID == "" || young && !seen && p.in.Memory.Landed.Fleet == ""
	return isNew || len(p.limits()) == 0 && !p.manual()
}

// Edited reports whether the offered revision is not the one that has landed.
func (p *Pacer) Edited() bool { return p.fleetEdited() || p.hostEdited() }

func (p *Pacer) fleetEdited() bool { return p.in.Offered.Fleet != p.in.Memory.Landed.Fleet }

func (p *Pacer) hostEdited() bool {
	landed := p.in.Memory.Landed
	return landed.Fleet != "" && p.in.Offered.host() != landed.host()
}

// idOf returns the id under which an effect takes its turn.
func (p *Pacer) idOf(effect Effect) string {
	switch {
	case p.fleetEdited():
		return p.in.Offered.Fleet
	case !p.hostEdited() && !effect.Evicts && p.Memory.UnsureOf != "":
		return p.Memory.UnsureOf
	}
	return turns.HostEdit
}

// limits returns those of the old limits and the new that limit anything.
func (p *Pacer) limits() []config.Rollout {
	all := []config.Rollout{p.in.Offered.Limits}
	if landed := p.in.Memory.Landed; landed.Fleet != "" && landed.Limits != all[0] {
		all = append(all, landed.Limits)
	}
	return slices.DeleteFunc(all, config.Rollout.Unlimited)
}

// Limits returns those that the Node counts in.
func (p *Pacer) Limits() (limits []caps.Need) {
	for _, limit := range p.limits() {
		limits = append(limits, limit.Need(p.in.Node.Labels))
	}
	return slices.Compact(limits)
}

func (p *Pacer) manual() bool { return p.in.Offered.Limits.Manual || p.in.Memory.Landed.Limits.Manual }

// Trial returns the checks that the edit adds, changes or removes.
func (p *Pacer) Trial() map[string]bool {
	trial := map[string]bool{}
	landed, offered := p.in.Memory.Landed.Checks, p.in.Offered.Checks
	for name, hash := range offered {
		if landed[name] != hash {
			trial[name] = true
		}
	}
	for name := range landed {
		if _, stays := offered[name]; !stays {
			trial[name] = true
		}
	}
	return trial
}

// Consider reports whether the effect lands in this pass. With no edit it may
// still be one that needs a turn, such as an eviction that a changed fact brings.
// held has the keys about which nothing can be said.
func (p *Pacer) Consider(effect Effect, held []plan.Key) (lands bool) {
	p.edit = p.idOf(effect)
	loosened, back := p.in.Memory.Landed.loosenedBy(p.in.Offered), p.goesBack()
	var first Reason // what it would wait for, if the rollout had nothing else to do
	switch harmful := effect.Harmful || loosened != ""; {
	case p.Free():
	case effect.Evicts, harmful && p.manual() && !back:
		first = Approval
	case back:
	case harmful:
		first = ItsTurn
	case len(effect.Undecided) > 0:
		first = Trial
	}
	if p.in.Preview {
		p.Forecast = Forecast{Effect: effect, For: first, Loosens: loosened}
	}
	if first == "" || p.in.Preview {
		p.land(held, back, false)
		return true
	}

	p.startWait(effect)
	p.Status = Status{Edit: p.edit, Waiting: effect.Changes, Loosens: loosened}
	p.watch(turns.OrdersName)
	p.takeApproval()
	switch wait := p.Memory.Wait; {
	case p.in.Paused:
		p.waitFor(Resume, "its agent is paused, so it takes no turn; `muster resume %s` ends that", p.in.Node.Name)
	case wait.Approved && back:
		lands = true
	case wait.Now && !p.overruled():
		lands = true
	case len(effect.Undecided) > 0:
		p.waitFor(Trial, "checks on trial have yet to decide: %s", strings.Join(effect.Undecided, ", "))
	case p.in.View.Error != "" && p.in.View.At.IsZero():
		p.waitForAccess()
	case first == Approval && !wait.Approved:
		p.waitForApproval(effect)
	case len(p.limits()) == 0:
		lands = !p.in.View.At.IsZero() && !p.stopped(p.edit)
	default:
		lands = p.takeTurn(effect)
	}
	if lands {
		p.Status, p.Want.Watch, p.Want.Count, p.Want.Hold = Status{}, nil, nil, nil
		p.land(held, back, true)
	}
	return lands
}

// startWait keeps the wait that there is, if it is for the same thing.
func (p *Pacer) startWait(effect Effect) {
	parts := []string{p.in.Offered.Fleet, p.in.Offered.host()}
	if !p.Edited() {
		for _, c := range effect.Changes {
			parts = append(parts, keyName(c.Key))
		}
	}
	if of := Hash(parts...); of != p.Memory.Wait.Of {
		id := Hash(string(p.in.Node.UID), of, p.in.Now.String())
		p.Memory.Wait = Wait{ID: id, Of: of, Edit: p.edit, Mixed: p.fleetEdited() && p.hostEdited(), Install: p.in.Install}
	}
}

func (p *Pacer) takeApproval() {
	wait := &p.Memory.Wait
	if p.in.View.Refused && p.in.Node.Annotations[ApprovedAnnotation] == wait.ID {
		wait.Approved, wait.Now = true, true
	}
	for _, a := range p.in.View.Orders.Approvals {
		covers := slices.Contains(a.Waits, wait.ID) || !wait.Mixed && wait.Edit != turns.HostEdit && slices.Contains(a.Edits, wait.Edit)
		if covers && a.At.After(p.Memory.Spent) {
			p.Memory.Spent, wait.Approved, wait.Now = a.At, true, wait.Now || a.Now
		}
	}
}

// overruled reports whether a person may have thought again since the approval, and paused or reverted.
func (p *Pacer) overruled() bool {
	view, approved := p.in.View, p.Memory.Spent
	if view.At.IsZero() {
		return !view.Refused
	}
	takenBack := func(h turns.Halt) bool {
		return h.Edit == p.edit && h.Cause == turns.TakenBack && view.Claims[h.Lease].Since.After(approved)
	}
	return view.Orders.Pause != nil && !view.Orders.Pause.At.Before(approved) || slices.ContainsFunc(view.Halts(p.in.Now), takenBack)
}

// land makes the offered revision the one that has landed.
func (p *Pacer) land(held []plan.Key, back, paced bool) {
	m, landed := &p.Memory, p.in.Memory.Landed
	switch {
	case p.Free() && p.Edited():
		m.Past, m.Unsure = nil, nil
	case back:
		p.takeBack()
		m.Unsure = nil
	case p.Edited():
		p.remember(paced)
		m.Unsure, m.UnsureOf = keyNames(held), p.edit
	default:
		m.Unsure = slices.DeleteFunc(keyNames(held), func(name string) bool { return !slices.Contains(p.in.Memory.Unsure, name) })
	}
	if len(m.Unsure) == 0 {
		m.UnsureOf = ""
	}
	if replaced := landed.replacedBudgets(p.in.Offered, hasOtherSlots); len(replaced) > 0 {
		m.Outgoing = Outgoing{Budgets: replaced, Until: p.in.Now.Add(skew)}
	}
	m.Landed, m.Wants, m.Pending, m.Wait = p.in.Offered.forStoring(), p.wants, nil, Wait{}
}

// Earlier returns, by the name of a budget, the one that must allow a taint as well.
func (p *Pacer) Earlier() map[string]config.Budget {
	if p.Memory.Wait.ID == "" {
		p.wakeAt(p.Memory.Outgoing.Until)
		return p.Memory.Outgoing.Budgets
	}
	earlier := map[string]config.Budget{}
	maps.Copy(earlier, p.Memory.Outgoing.Budgets)
	maps.Copy(earlier, p.in.Memory.Landed.replacedBudgets(p.in.Offered, func(old, next config.Budget) bool { return old != next }))
	return earlier
}

func (p *Pacer) watch(lease string) {
	if !slices.Contains(p.Want.Watch, lease) {
		p.Want.Watch = append(p.Want.Watch, lease)
	}
}

func (p *Pacer) wakeAt(t time.Time) {
	if t.After(p.in.Now) && (p.Next.IsZero() || t.Before(p.Next)) {
		p.Next = t
	}
}
