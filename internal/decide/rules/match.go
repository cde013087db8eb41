package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// applies says whether this machine is in a scope, and why.
func (e *evaluation) applies(scope config.Scope) expr.Result {
	short, _, _ := strings.Cut(e.Node.Name, ".")
	matchesHost := func(glob string) bool {
		full, _ := path.Match(glob, e.Node.Name)
		part, _ := path.Match(glob, short)
		return full || part
	}
	switch {
	case len(scope.Hosts) > 0 && !slices.ContainsFunc(scope.Hosts, matchesHost):
		return expr.Result{Truth: expr.False, Reasons: []string{"not among its hosts"}}
	case scope.When == nil:
		return expr.Result{Truth: expr.True}
	}
	return scope.When.Eval(e)
}

func (e *evaluation) rule(rule *config.Rule) {
	applies := e.applies(rule.Scope)
	for i := range rule.Entries {
		if entry := &rule.Entries[i]; entry.Key.Kind == plan.Taint {
			e.entry(entry, e.unlessSilenced(rule.When, applies))
		} else {
			e.entry(entry, applies)
		}
	}
}

// unlessSilenced keeps a rule's taint off if it would be off with the silenced
// checks passing. A silence never adds one.
func (e *evaluation) unlessSilenced(when expr.Condition, applies expr.Result) expr.Result {
	if when != nil && len(e.orders.Silences) > 0 {
		if silenced := when.Eval(silencedFacts{e}); silenced.Truth < applies.Truth {
			return silenced
		}
	}
	return applies
}

// silencedFacts has each silenced check passing.
type silencedFacts struct{ *evaluation }

func (s silencedFacts) Lookup(name string) (fact facts.Fact, found bool, doubt string) {
	fact, found, doubt = s.evaluation.Lookup(name)
	check, isCheck := strings.CutPrefix(name, facts.Check+"-")
	if isCheck && hasKey(s.orders.Silences, check) && (found || doubt != "") {
		return facts.Fact{Value: "true", Where: "a silence"}, true, ""
	}
	return fact, found, doubt
}

// entry adds one entry to what is desired, given whether its rule applies.
func (e *evaluation) entry(entry *config.Entry, applies expr.Result) {
	unmet := e.evaluate(entry, applies, func(key plan.Key, want plan.Want) {
		e.desired.Set(key, want)
		// A taint that is held stays under the budget of whichever entry may have set it.
		if key.Kind == plan.Taint && (want.State != plan.Hold || entry.Budget != nil) {
			e.budgets[key] = entry.Budget
		}
	})
	// Saying nothing would remove the key too, but not tell which term decided.
	source, ours := e.record.Keys[entry.Key]
	if _, wanted := e.desired.Keys[entry.Key]; unmet != nil && ours && !wanted {
		e.desired.Set(entry.Key, plan.Want{State: plan.Absent, Source: source, Why: because(entry.Where+" no longer applies", unmet)})
	}
}

// evaluate calls set with what an entry wants. If it wants nothing, it returns why.
func (e *evaluation) evaluate(entry *config.Entry, applies expr.Result, set func(plan.Key, plan.Want)) (unmet []string) {
	if applies.Truth == expr.False {
		return applies.Reasons
	}
	key := entry.Key
	var name expr.Filled
	if entry.KeyTemplate != nil {
		name = entry.KeyTemplate.Fill(labelSafeFacts{e})
		key.Name = name.Text
	}
	value := entry.Value.Fill(e)
	if missing := cmp.Or(name.Missing, value.Missing); missing != "" {
		return []string{"no " + missing}
	}
	doubt := cmp.Or(name.Doubt, value.Doubt)
	if applies.Truth == expr.Unknown {
		doubt = applies.Reasons[0]
	}
	if doubt != "" {
		if name.Doubt == "" {
			set(key, e.holding(key, doubt))
			return nil
		}
		for key, from := range e.record.Keys { // only the record can say which key it made
			if from == entry.Source {
				set(key, e.holding(key, doubt))
			}
		}
		return nil
	}

	want := plan.Want{Value: value.Text, Source: entry.Source, Why: because(entry.Where, slices.Concat(applies.Reasons, name.Reasons, value.Reasons))}
	if entry.Absent {
		want.State = plan.Absent
	}
	if len(value.Reasons) > 0 && (key.Kind == plan.Label || key.Kind == plan.Taint) {
		want.Value = labelSafe(value.Text)
		if want.Value != value.Text {
			want.Why += ", made label-safe"
		}
	}
	set(key, want)
	return nil
}

func because(where string, reasons []string) string {
	var distinct []string
	for _, reason := range reasons {
		if !slices.Contains(distinct, reason) {
			distinct = append(distinct, reason)
		}
	}
	if distinct == nil {
		return where
	}
	return where + " (" + strings.Join(distinct, ", ") + ")"
}

// labelSafe is [plan.LabelSafe], except that text of which nothing would be left
// stays as it is. The plan then refuses the key and names it, where an empty
// value would put two sites in one zone.
func labelSafe(text string) string { return cmp.Or(plan.LabelSafe(text), text) }

// labelSafeFacts gives facts as they can stand in a label's key.
type labelSafeFacts struct{ expr.Env }

func (l labelSafeFacts) Lookup(name string) (fact facts.Fact, found bool, doubt string) {
	fact, found, doubt = l.Env.Lookup(name)
	fact.Value = labelSafe(fact.Value)
	return fact, found, doubt
}
