package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
)

// Slots applies the budgets during one decision, and collects the slots that it needs.
type Slots struct {
	Node   *corev1.Node
	Record plan.Record
	Grants caps.Grants
	// Labels has the Node's labels as they are about to be, for those that a budget is per.
	Labels map[string]string
	// Unlimited takes every budget to have room, and needs no slot.
	Unlimited bool
	// Frozen is set while no key will be written, when a new slot would be wasted.
	Frozen bool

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
	slices.SortFunc(s.capped, func(a, b Capped) int {
		return cmp.Or(strings.Compare(a.Taint, b.Taint), strings.Compare(a.Budget.Name, b.Budget.Name))
	})
	return slices.Compact(s.capped)
}

// Ask needs one of b's slots, and returns the answer so far. A Node uses one
// slot however often it asks.
func (s *Slots) Ask(b *config.Budget) caps.Grant {
	need := caps.Need{Budget: b.Name, Per: b.Per, Pool: s.Labels[b.Per], Count: b.Count, Percent: b.Percent, Node: s.Node.UID}
	if s.Unlimited {
		return caps.Grant{Need: need, Answer: caps.Granted}
	}
	if need.Node != "" && !slices.Contains(s.needs.List, need) { // only a Node that exists can own a slot
		s.needs.List = append(s.needs.List, need)
	}
	return s.Grants.For(need)
}

// Carries reports whether the Node has a taint that muster set.
func (s *Slots) Carries(key plan.Key) bool {
	_, there := key.Value(s.Node)
	_, ours := s.Record.Keys[key]
	return there && ours
}

// Limit returns what is wanted of a taint as far as its budget allows. A taint
// that is held on the Node counts as one that is wanted.
func (s *Slots) Limit(b *config.Budget, key plan.Key, want plan.Want) (plan.Want, caps.Grant) {
	carried := s.Carries(key)
	if wanted := want.State == plan.Present || want.State == plan.Hold && carried; b == nil || !wanted {
		return want, caps.Grant{}
	}
	if s.Frozen && !carried {
		want.State = plan.Hold
		return want, caps.Grant{}
	}
	grant := s.Ask(b)
	s.capped = append(s.capped, Capped{Taint: key.Name, Budget: *b, Slot: grant.Slot, Waiting: grant.Answer == caps.Full})
	switch grant.Answer {
	case caps.Full:
		want.State, want.Why = plan.Absent, want.Why+"; waiting for a slot of budget "+b.Name
	case caps.Pending:
		// The taint may be standing on a slot of the budget or the group that it had before.
		s.needs.KeepOthers = s.needs.KeepOthers || carried
		if want.State == plan.Present {
			want.State, want.Why = plan.Hold, strings.TrimSuffix(want.Why+"; it has no budget slot yet: "+grant.Error, ": ")
		}
	}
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
	slices.SortFunc(needs.List, func(a, b caps.Need) int { return strings.Compare(a.Budget, b.Budget) })
	return needs
}
