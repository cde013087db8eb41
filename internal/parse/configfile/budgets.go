package configfile

import (
	"maps"
	"slices"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/pkg/plan"
)

func (l *loader) limits(doc *document) {
	l.budgets = map[string]*config.Budget{}
	for name, d := range doc.Budgets {
		if !validName(name) {
			l.failf(d.Self.line, "a budget needs a name of lower-case letters, digits and '-', %d at most; found %q", maxCheckName, name)
		}
		l.budgets[name] = l.budget(name, d.Self, d.capDoc)
	}
	d, rollout := doc.Rollout, config.DefaultRollout
	if d.MaxNodes.given() {
		rollout.Budget = *l.budget(config.RolloutBudget, d.Self, d.capDoc)
	} else {
		rollout.Per = l.per(d.Per)
	}
	rollout.Soak, rollout.Manual = l.duration(d.Soak, rollout.Soak), l.boolean(d.Manual)
	l.config.Rollout = rollout
}

func (l *loader) budget(name string, at scalar, d capDoc) *config.Budget {
	if !d.MaxNodes.given() {
		l.failf(at.line, "maxNodes is missing; give a count or a percentage, as in {maxNodes: 5%%}")
	}
	b := &config.Budget{Name: name, Per: l.per(d.Per)}
	var isPercent bool
	if b.Percent, isPercent = l.percent(d.MaxNodes); !isPercent {
		b.Count = l.count(d.MaxNodes, 0)
	}
	return b
}

// namedBudget returns the budget that name gives, or nil if none is given.
func (l *loader) namedBudget(name scalar) *config.Budget {
	if b := l.budgets[name.value]; b != nil || !name.given() {
		return b
	}
	if len(l.budgets) == 0 {
		l.failf(name.line, "there is no budget %q; add it, as in budgets: {%s: {maxNodes: 5%%}}", name.value, name.value)
	} else {
		l.failf(name.line, "there is no budget %q; %s", name.value, suggest.Hint(name.value, slices.Sorted(maps.Keys(l.budgets))))
	}
	return &config.Budget{Name: name.value} // so that its lack is not reported again
}

func (l *loader) per(label scalar) string {
	if err := (plan.Key{Kind: plan.Label, Name: label.value}).Validate(""); err != nil && label.given() {
		l.failf(label.line, "per: %w", err)
	}
	return label.value
}

// ownBudget returns the budget of a check that names none.
func (l *loader) ownBudget(d checkDoc) *config.Budget {
	budget, clashes := config.DefaultCap(d.Name.value), l.budgets[d.Name.value] != nil
	switch {
	case d.MaxNodes.given() && clashes:
		l.failf(d.MaxNodes.line, "budget %q has this check's name, so they would share slots; write budget: %s, or rename one", budget.Name, budget.Name)
	case d.MaxNodes.given():
		return l.budget(budget.Name, d.Self, d.capDoc)
	case clashes:
		budget.Name += ".own"
	}
	budget.Per = l.per(d.Per)
	return &budget
}
