package configfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/pkg/plan"
)

func (l *loader) use(fact, by string, line config.Line) {
	l.config.Uses = append(l.config.Uses, config.Use{Fact: fact, By: by, Where: line})
}

// checkReads refuses facts that the config cannot have, or that no machine can.
func (l *loader) checkReads() {
	sound := map[string]bool{}
	for _, use := range l.config.Uses {
		if sound[use.Fact] || len(l.problems) > maxProblems {
			continue
		}
		err := cmp.Or(l.available(use.Fact), facts.CheckName(use.Fact))
		if sound[use.Fact] = err == nil; err != nil {
			l.failf(use.Where, "%s: %w", use.By, err)
		}
	}
}

func (l *loader) available(fact string) error {
	source, name, _ := strings.Cut(fact, "-")
	switch source {
	case facts.Inventory:
		if l.config.Inventory.Path == "" {
			return fmt.Errorf("fact %q needs an inventory, and none is configured", fact)
		}
		if column := facts.ColumnName(name); column != name {
			return fmt.Errorf("fact %q cannot exist; did you mean %q?", fact, "inventory-"+column)
		}
	case facts.Feature:
		if l.config.FeatureFiles == "" {
			return fmt.Errorf("fact %q needs featureFiles, which is not set", fact)
		}
	case facts.Check:
		var checks []string
		for _, c := range l.config.Checks {
			checks = append(checks, c.Name)
		}
		if len(checks) == 0 {
			return fmt.Errorf("fact %q needs a check, and none is configured", fact)
		}
		if !slices.Contains(checks, name) {
			return fmt.Errorf("there is no check %q; %s", name, suggest.Hint(name, checks))
		}
	}
	return nil
}

// A tracer follows what a fact is made of, through the labels that rules write.
// It visits each group of them once.
type tracer struct {
	writers config.Writers
	// checkBehind has, for each group visited, a check fact that it depends on or "".
	checkBehind map[*config.WriterGroup]string
	// path has the entries being followed, and entered where each group came onto it.
	path     []*config.Entry
	entered  map[*config.WriterGroup]int
	circular map[*config.Entry]bool
}

// trace returns a check fact that one of these facts depends on, or "".
func (t *tracer) trace(names []string) (checkFact string) {
	for _, name := range names {
		if label, ok := strings.CutPrefix(name, facts.Label+"-"); ok {
			for _, group := range t.writers.Of(label) {
				checkFact = cmp.Or(checkFact, t.traceGroup(group))
			}
		} else if strings.HasPrefix(name, facts.Check+"-") {
			checkFact = cmp.Or(checkFact, name)
		}
	}
	return checkFact
}

func (t *tracer) traceGroup(group *config.WriterGroup) (checkFact string) {
	if behind, visited := t.checkBehind[group]; visited {
		return behind
	}
	if start, onPath := t.entered[group]; onPath {
		for _, entry := range t.path[start:] {
			t.circular[entry] = true
		}
		return ""
	}
	t.entered[group] = len(t.path)
	for _, w := range group.Writers {
		t.path = append(t.path, w.Entry)
		checkFact = cmp.Or(t.trace(append(w.Rule.Facts(), w.Entry.Facts()...)), checkFact)
		t.path = t.path[:len(t.path)-1]
	}
	t.checkBehind[group] = checkFact
	return checkFact
}

// checkDependencies refuses a label that feeds on itself, a taint that follows
// a check with no budget, and a check that follows another.
func (l *loader) checkDependencies(checkLines map[string]config.Line) {
	t := tracer{writers: l.config.LabelWriters(), checkBehind: map[*config.WriterGroup]string{}, entered: map[*config.WriterGroup]int{}, circular: map[*config.Entry]bool{}}
	for _, rule := range l.config.Rules {
		ruleCheck := t.trace(rule.Facts())
		for _, e := range rule.Entries {
			checkFact := cmp.Or(t.trace(e.Facts()), ruleCheck)
			if e.Key.Kind == plan.Taint && checkFact != "" && e.Budget == nil {
				l.failf(e.Line, "a rule that depends on %s cannot taint, since that would go round the budget; give the rule a budget, or the check a taint", checkFact)
			}
		}
	}
	for _, c := range l.config.Checks {
		if checkFact := t.trace(c.Facts()); checkFact != "" {
			l.failf(checkLines[c.Name], "check %q depends on %s, and one check cannot read another; use a rule for that", c.Name, checkFact)
		}
	}
	for entry := range t.circular {
		l.failf(entry.Line, "label %q depends on itself: a rule cannot read a label that it writes, even through other rules", entry.Key.Name)
	}
}
