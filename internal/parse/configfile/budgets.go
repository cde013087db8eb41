package configfile

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/pkg/plan"
)

const defaultSoak = time.Minute

func (l *loader) limits(doc *document) {
	l.budgets = map[string]*config.Budget{}
	for name, d := range doc.Budgets {
		if !validName(name) {
			l.failf(d.Self.line, "a budget needs a name of lower-case letters, digits and '-', %d at most; found %q", maxCheckName, name)
		}
		l.budgets[name] = l.budget(name, d.Self, d.capDoc)
	}
	if d := doc.Rollout; d.Self.given() {
		l.config.Rollout = &config.Rollout{Budget: *l.budget(config.RolloutBudget, d.Self, d.capDoc), Soak: l.duration(d.Soak, defaultSoak)}
	}
}

func (l *loader) budget(name string, at scalar, d capDoc) *config.Budget {
	if !d.MaxNodes.given() {
		l.failf(at.line, "maxNodes is missing; give a count or a percentage, as in {maxNodes: 5%%}")
	}
	if err := (plan.Key{Kind: plan.Label, Name: d.Per.value}).Validate(""); err != nil && d.Per.given() {
		l.failf(d.Per.line, "per: %w", err)
	}
	b := &config.Budget{Name: name, Per: d.Per.value}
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
