package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// Slots applies the budgets during one decision, and collects the slots that it needs.
type Slots struct {
	Node   *corev1.Node
	Record plan.Record
	Grants caps.Grants
	// Labels has the Node's labels as they are about to be, for those that a budget is per.
	Labels map[string]string
	// Earlier has, by a budget's name, the one that an edit replaces with it. Other
	// Nodes are still counted there, so it must allow a taint too.
	Earlier map[string]config.Budget
	// Unlimited takes every budget to have room, and needs no slot.
	Unlimited bool
	// Frozen is set while no key will be written, when a new slot would be wasted.
	Frozen bool
	// Out is set for a Node that is out of service. It counts against no cap, so it may not start to evict.
	Out bool

	needs  caps.Needs
	capped []Capped
}

// Capped is a wanted taint that a budget caps.
type Capped struct {
	Taint  string        `json:"taint"`
	Budget config.Budget `json:"budget"`
	// Slot is held for it. Waiting is set if the budget is full.
	Slot    string `json:"slot,omitempty"`
	Waiting bool   `json:"waiting,omitempty"`
}

// Capped returns the taints that [Slots.Limit] has asked a slot for.
func (s *Slots) Capped() []Capped {
	sorting.Sort(s.capped, func(a, b Capped) int {
		return cmp.Or(strings.Compare(a.Taint, b.Taint), strings.Compare(a.Budget.Name, b.Budget.Name))
	})
	return slices.Compact(s.capped)
}

// Evicts reports whether a key is a NoExecute taint.
func Evicts(key plan.Key) bool {
	return key.Kind == plan.Taint && strings.HasSuffix(key.Name, ":"+string(corev1.TaintEffectNoExecute))
}

// InForce returns the budgets that must allow one of b's taints, in the order to ask them.
func (s *Slots) InForce(b config.Budget) []config.Budget {
	all := []config.Budget{b}
	if earlier, replaced := s.Earlier[b.Name]; replaced && earlier.Group(s.Labels).Prefix() == b.Group(s.Labels).Prefix() {
		all[0] = earlier
	} else if replaced {
		all = []config.Budget{earlier, b}
	}
	return slices.DeleteFunc(all, config.Budget.Unlimited)
}

// ask needs a slot of each budget, and returns the answer so far. A Node uses one
// slot however often it asks. It asks for the next only once it has the last, so
// that no two Nodes each hold what the other waits for.
func (s *Slots) ask(budgets []config.Budget, carried bool) caps.Grant {
	grant := caps.Grant{Answer: caps.Granted}
	for _, b := range budgets {
		if s.Unlimited || grant.Answer != caps.Granted {
			break
		}
		need := b.Need(s.Labels)
		need.Node = s.Node.UID
		if need.Node != "" && !slices.Contains(s.needs.List, need) { // only a Node that exists can own a slot
			s.needs.List = append(s.needs.List, need)
		}
		if carried && !slices.Contains(s.needs.Carried, need) {
			s.needs.Carried = append(s.needs.Carried, need)
		}
		grant = s.Grants.For(need)
	}
	return grant
}

// Carries reports whether the Node has a taint that muster set.
func (s *Slots) Carries(key plan.Key) bool {
	_, there := key.Value(s.Node)
	_, ours := s.Record.Keys[key]
	return there && ours
}

// Limit returns what is wanted of a taint as far as its budget allows. A taint
// that is held on the Node counts as one that is wanted, and one that the Node
// carries is never lifted for want of a slot.
func (s *Slots) Limit(b *config.Budget, key plan.Key, want plan.Want) (plan.Want, caps.Grant) {
	carried := s.Carries(key)
	granted := caps.Grant{Answer: caps.Granted}
	switch wanted := want.State == plan.Present || want.State == plan.Hold && carried; {
	case !wanted:
		return want, caps.Grant{}
	case s.Out && !carried && Evicts(key):
		want.State, want.Why = plan.Absent, want.Why+"; the Node is out, so it evicts nothing"
		return want, granted
	case b == nil || s.Out || len(s.InForce(*b)) == 0:
		return want, granted
	case s.Frozen && !carried:
		want.State = plan.Hold
		return want, caps.Grant{}
	}

	grant := s.ask(s.InForce(*b), carried)
	switch {
	case carried:
		// The taint may be standing on a slot of the budget or the group that it had before.
		s.needs.KeepOthers = s.needs.KeepOthers || grant.Answer != caps.Granted
		grant.Answer = caps.Granted
	case grant.Answer == caps.Full:
		want.State, want.Why = plan.Absent, want.Why+"; waiting for a slot of budget "+grant.Need.Budget
	case grant.Answer == caps.Pending:
		want.State, want.Why = plan.Hold, strings.TrimSuffix(want.Why+"; it has no budget slot yet: "+grant.Error, ": ")
	}
	s.capped = append(s.capped, Capped{Taint: key.Name, Budget: *b, Slot: grant.Slot, Waiting: grant.Answer == caps.Full})
	return want, grant
}

// Needs returns the slots that were asked for. Others are kept while the Node
// still has a taint that desired wants gone.
func (s *Slots) Needs(desired plan.Desired) caps.Needs {
	needs := s.needs
	needs.Node = s.Node.UID
	for key := range s.Record.Keys {
		want, mentioned := desired.Keys[key]
		leaving := !mentioned || want.State == plan.Absent || want.State == plan.Lift
		if key.Kind == plan.Taint && leaving && s.Carries(key) {
			needs.KeepOthers = true
		}
	}
	bySlots := func(a, b caps.Need) int { return strings.Compare(a.Prefix(), b.Prefix()) }
	sorting.Sort(needs.List, bySlots)
	sorting.Sort(needs.Carried, bySlots)
	return needs
}
