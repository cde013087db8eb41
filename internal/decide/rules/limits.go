package rules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// poolLabels returns the labels that budgets are per, as they are about to be.
func (e *evaluation) poolLabels(earlier map[string]config.Budget) map[string]string {
	labels := map[string]string{}
	add := func(b *config.Budget) {
		if b == nil || b.Per == "" {
			return
		}
		key := plan.Key{Kind: plan.Label, Name: b.Per}
		labels[b.Per] = e.landing(key, wantOf(e.desired, key)).value
	}
	for _, b := range earlier {
		add(&b)
	}
	for _, rule := range e.Config.Rules {
		add(budgetOf(rule))
	}
	for _, c := range e.Config.Checks {
		add(c.Budget)
	}
	add(e.Config.NFD.Budget)
	return labels
}

// budgetOf returns the budget of a rule's taints, or nil.
func budgetOf(rule config.Rule) *config.Budget {
	if i := slices.IndexFunc(rule.Entries, func(e config.Entry) bool { return e.Budget != nil }); i >= 0 {
		return rule.Entries[i].Budget
	}
	return nil
}

// limits returns the budgets whose checks and rules apply to this Node.
func (e *evaluation) limits(slots *health.Slots, checks []health.Status) (limits []caps.Need) {
	seen := map[caps.Need]bool{}
	add := func(budget config.Budget) {
		for _, b := range slots.InForce(budget) {
			if need := b.Need(slots.Labels); !seen[need] {
				seen[need], limits = true, append(limits, need)
			}
		}
	}
	for i, c := range e.Config.Checks {
		if c.Budget != nil && checks[i].State != health.NotApplicable {
			add(*c.Budget)
		}
	}
	for _, rule := range e.Config.Rules {
		if b := budgetOf(rule); b != nil && e.mayApply(rule.Scope) {
			add(*b)
		}
	}
	if b := e.Config.NFD.Budget; b != nil && slices.Contains(slices.Collect(maps.Values(e.budgets)), b) {
		add(*b)
	}
	return limits
}

// mayApply takes a rule that follows a check to apply wherever that check does.
// Its budget would otherwise be a share of the Nodes that are failing.
func (e *evaluation) mayApply(scope config.Scope) bool {
	followsCheck := slices.ContainsFunc(scope.Facts(), func(fact string) bool {
		name, isCheck := strings.CutPrefix(fact, facts.Check+"-")
		return isCheck && e.health.State(name) != health.NotApplicable
	})
	if followsCheck {
		scope.When = nil
	}
	return e.applies(scope).Truth != expr.False
}

// limitTaints applies the rules' budgets.
func (e *evaluation) limitTaints(slots *health.Slots) {
	for key, b := range e.budgets {
		want, _ := slots.Limit(b, key, e.desired.Keys[key])
		e.desired.Set(key, want)
	}
}

// freeze holds every key that would change, and every other that muster owns.
func (e *evaluation) freeze(why string) {
	for key := range e.desired.Keys {
		e.hold(key, why)
	}
	for key := range e.record.Keys {
		e.hold(key, why)
	}
	// Bringing Ready back from Unknown is a part of the heartbeat, which goes on.
	switch ready, _ := plan.Ready.Value(e.Node); corev1.ConditionStatus(ready) {
	case corev1.ConditionFalse:
		e.hold(plan.Ready, why)
	case corev1.ConditionTrue:
		delete(e.desired.Keys, plan.Ready)
	}
}
