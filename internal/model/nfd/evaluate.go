package nfd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// An Outcome is what one rule asks for on one machine.
type Outcome struct {
	Rule *Rule
	// Result says whether the rule applies, and why.
	expr.Result
	// Settings are in order, and the later wins.
	Settings []Setting
	// Dropped are those that came out invalid. Each has the reason as its Doubt.
	Dropped []Setting
	// Doubt is why the rule may ask for other keys too, such as those that its
	// template made before.
	Doubt string
	// Failed is set if Doubt is that a template failed on this machine.
	Failed bool
}

// Evaluate runs the rules in order.
func Evaluate(rules []Rule, machine expr.FeatureEnv) []Outcome {
	e := &evaluation{FeatureEnv: machine, matched: map[string]string{}, doubted: map[string]bool{}, stepsLeft: maxStepsInAll, entriesLeft: maxEntriesInAll}
	outcomes := make([]Outcome, len(rules))
	for i := range rules {
		outcomes[i] = e.run(&rules[i])
		e.started = true
	}
	// An "@" value can read what any rule gave, so they are filled in last.
	for i := range outcomes {
		e.resolve(&outcomes[i])
	}
	return outcomes
}

// Problems returns what went wrong in rules that are valid, one line for each.
func Problems(outcomes []Outcome) (problems []string) {
	for i := range outcomes {
		switch o := &outcomes[i]; {
		case o.Failed:
			problems = append(problems, o.Doubt+"; its keys are held")
		case len(o.Dropped) > 1:
			problems = append(problems, fmt.Sprintf("%s; %d more of its keys are left out", o.Dropped[0].Doubt, len(o.Dropped)-1))
		case len(o.Dropped) == 1:
			problems = append(problems, o.Dropped[0].Doubt)
		}
	}
	return problems
}

type evaluation struct {
	expr.FeatureEnv
	// These are what all the templates have left.
	stepsLeft, entriesLeft int

	// matched is the feature rule.matched, which exists once a rule has run.
	matched map[string]string
	started bool
	// doubted and undecided say what else it may have: the names and the
	// templates of the rules that could not be decided. doubt is why the first could not.
	doubted   map[string]bool
	undecided []*Template
	doubt     string
}

// Elements implements [expr.FeatureEnv].
func (e *evaluation) Elements(feature string) (facts.Elements, bool, string) {
	if feature == BackReference {
		return facts.Elements{Attributes: e.matched}, e.started, e.doubt
	}
	return e.FeatureEnv.Elements(feature)
}

// MayHave implements [expr.FeatureEnv].
func (e *evaluation) MayHave(feature, element string) bool {
	if feature != BackReference {
		return e.FeatureEnv.MayHave(feature, element)
	}
	return e.doubted[element] || slices.ContainsFunc(e.undecided, func(t *Template) bool { return t.mayGive(element) })
}

func (e *evaluation) run(r *Rule) Outcome {
	if r.Invalid != "" {
		return e.hold(r, fmt.Sprintf("rule %q at %s cannot run: %s", r.Name, r.Where, r.Invalid))
	}
	result := r.When.Eval(e)
	switch result.Truth {
	case expr.False:
		return Outcome{Rule: r, Result: result}
	case expr.Unknown:
		return e.hold(r, result.Reasons[0])
	}

	labels, vars, doubt, err := e.expand(r)
	if err != nil {
		o := e.hold(r, fmt.Sprintf("rule %q at %s failed: %v", r.Name, r.Where, err))
		o.Failed = true
		return o
	}
	o := Outcome{Rule: r, Result: result, Doubt: doubt}
	if doubt != "" {
		e.doubtTemplates(r, doubt)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		s := Setting{Key: KeyOf(plan.Label, name), Value: labels[name]}
		if has(r.Labels, name) || s.Key.Name != name && (has(labels, s.Key.Name) || has(r.Labels, s.Key.Name)) {
			continue // the rule's own label wins, and so does a name with its prefix
		}
		if err := s.Validate(); err != nil {
			o.drop(s, err)
		} else {
			o.Settings = append(o.Settings, s)
		}
	}
	for _, s := range r.Keys {
		if s.Key.Kind != plan.Label || has(r.Labels, s.Key.Name) || !has(labels, s.Key.Name) {
			o.Settings = append(o.Settings, s)
		}
	}
	for _, values := range []map[string]string{labels, r.Labels, vars, r.Vars} {
		maps.Copy(e.matched, values)
	}
	return o
}

func has(values map[string]string, name string) bool {
	_, ok := values[name]
	return ok
}

func (o *Outcome) drop(s Setting, err error) {
	s.Doubt = fmt.Sprintf("rule %q at %s cannot set %s %.320q: %v", o.Rule.Name, o.Rule.Where, s.Key.Kind, s.Key.Name, err)
	o.Dropped = append(o.Dropped, s)
}

// hold is the outcome of a rule that may or may not apply.
func (e *evaluation) hold(r *Rule, doubt string) Outcome {
	o := Outcome{Rule: r, Result: expr.Result{Truth: expr.Unknown, Reasons: []string{doubt}}, Doubt: doubt, Settings: slices.Clone(r.Keys)}
	for i := range o.Settings {
		o.Settings[i].Doubt = doubt
	}
	for _, values := range []map[string]string{r.Labels, r.Vars} {
		for name := range values {
			e.doubted[name] = true
			delete(e.matched, name)
		}
	}
	e.doubtTemplates(r, doubt)
	return o
}

func (e *evaluation) doubtTemplates(r *Rule, doubt string) {
	e.doubt = cmp.Or(e.doubt, doubt)
	for _, t := range []*Template{r.LabelsTemplate, r.VarsTemplate} {
		if t != nil {
			e.undecided = append(e.undecided, t)
			maps.DeleteFunc(e.matched, func(name, _ string) bool { return t.mayGive(name) })
		}
	}
}

// expand runs a matching rule's templates, once for each group that matched.
// If more may have matched than is known, it runs none: a count would be wrong.
func (e *evaluation) expand(r *Rule) (labels, vars map[string]string, doubt string, err error) {
	if r.LabelsTemplate == nil && r.VarsTemplate == nil {
		return nil, nil, "", nil
	}
	var runs []domains
	for _, group := range r.Groups {
		data, truth, doubt := e.matches(group)
		if truth == expr.False {
			continue
		}
		if doubt != "" {
			return nil, nil, doubt, nil
		}
		runs = append(runs, data)
	}

	allowed := min(maxSteps, e.stepsLeft)
	left := allowed
	defer func() { e.stepsLeft -= allowed - max(left, 0) }()
	labels, vars = map[string]string{}, map[string]string{}
	for _, data := range runs {
		if err := r.LabelsTemplate.expand(data, &left, labels); err != nil {
			return nil, nil, "", fmt.Errorf("labelsTemplate: %w", err)
		}
		if err := r.VarsTemplate.expand(data, &left, vars); err != nil {
			return nil, nil, "", fmt.Errorf("varsTemplate: %w", err)
		}
	}
	if len(labels)+len(vars) > e.entriesLeft {
		return nil, nil, "", fmt.Errorf("with the rules before it, templates give more than the limit of %d keys", maxEntriesInAll)
	}
	e.entriesLeft -= len(labels) + len(vars)
	return labels, vars, "", nil
}

// matches returns what a group of terms picked, as templates see it.
func (e *evaluation) matches(group []Term) (data domains, truth expr.Truth, doubt string) {
	data, truth = domains{}, expr.True
	for _, t := range group {
		result, matches := t.Match(e)
		truth, doubt = min(truth, result.Truth), cmp.Or(doubt, matches.Doubt)
		if result.Truth == expr.Unknown {
			doubt = cmp.Or(doubt, result.Reasons[0])
		}
		if data[t.Domain] == nil {
			data[t.Domain] = features{}
		}
		if earlier := data[t.Domain][t.Field]; earlier != nil {
			matches.Elements = append(earlier, matches.Elements...)
		}
		data[t.Domain][t.Field] = matches.Elements
	}
	return data, truth, doubt
}

// resolve fills in the "@" values, and drops each whose element does not exist.
func (e *evaluation) resolve(o *Outcome) {
	var kept []Setting
	for _, s := range o.Settings {
		feature, element, isReference := s.Reference()
		if !isReference || s.Doubt != "" {
			kept = append(kept, s)
			continue
		}
		elements, _, doubt := e.Elements(feature)
		value, found := elements.Attributes[element]
		switch err := s.Key.Validate(value); {
		case found && err != nil:
			o.drop(s, err)
		case found:
			s.Value = value
			kept = append(kept, s)
		case doubt != "" && e.MayHave(feature, element):
			s.Doubt = doubt
			kept = append(kept, s)
		}
	}
	o.Settings = kept
}
