package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// Parse reads a label selector over facts. Its terms may also compare with >=
// and <=, with a dotted version, or with another fact written as ${fact}.
func Parse(text string) (All, error) {
	// Kubernetes' own parser goes first, so that a selector means what it does there.
	if terms, err := parseSelector(text); err == nil {
		return terms, nil
	}
	var all All
	for _, term := range splitTerms(text) {
		if strings.TrimSpace(term) == "" {
			return nil, errors.New("there is nothing on one side of a comma")
		}
		terms, err := parseSelector(term)
		if err != nil && strings.ContainsAny(term, "<>$") {
			var c comparison
			c, err = parseComparison(term)
			terms = All{c}
		}
		if err != nil {
			return nil, err
		}
		all = append(all, terms...)
	}
	return all, nil
}

func parseSelector(text string) (All, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), " (e.g.") // the rest is a regular expression
		return nil, errors.New(reason)
	}
	all := make(All, len(requirements))
	for i, r := range requirements {
		all[i] = requirement{r}
	}
	return all, nil
}

// splitTerms cuts at each comma that is not inside "in (a, b)" or "${...}".
func splitTerms(text string) (terms []string) {
	depth, start := 0, 0
	for i, r := range text {
		switch {
		case r == '(' || r == '{':
			depth++
		case r == ')' || r == '}':
			depth--
		case r == ',' && depth == 0:
			terms = append(terms, text[start:i])
			start = i + 1
		}
	}
	return append(terms, text[start:])
}

// A requirement is one term of a Kubernetes label selector.
type requirement struct{ labels.Requirement }

func (r requirement) Facts() []string { return []string{r.Key()} }

func (r requirement) Eval(env Env) Result {
	name := r.Key()
	fact, found, doubt := env.Lookup(name)
	if doubt != "" {
		return unknown(doubt)
	}
	isCheck := strings.HasPrefix(name, facts.Check+"-")
	if !found {
		// A check that does not apply here neither passes nor fails.
		return known(!isCheck && r.Matches(labels.Set{}), "no "+name)
	}
	set := labels.Set{name: selectable(fact.Value)}
	// "check-disk" asks whether the check passes, not whether it exists.
	asksPresence := r.Operator() == selection.Exists || r.Operator() == selection.DoesNotExist
	if asksPresence && isCheck && fact.Value != "true" {
		set = nil
	}
	return known(r.Matches(set), describe(name, fact))
}

// selectable is the value as a selector can spell it. A negative number keeps
// its sign, for < and >.
func selectable(value string) string {
	if _, err := strconv.ParseInt(value, 10, 64); err == nil {
		return value
	}
	return plan.LabelSafe(value)
}

func describe(name string, fact facts.Fact) string {
	text := name + "=" + fact.Value
	if plan.LabelSafe(fact.Value) != fact.Value {
		text = fmt.Sprintf("%s=%.80q", name, fact.Value)
	}
	if fact.Where != "" {
		text += " from " + fact.Where
	}
	return text
}
