package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/pkg/plan"
)

// Reads returns the facts that decide an entry of the rule.
func (r Rule) Reads(e Entry) []string {
	names := e.Value.Facts()
	for _, requirement := range r.When {
		names = append(names, requirement.Key())
	}
	return names
}

// checkReads refuses rules whose facts cannot exist, that feed on their own
// result, or that taint on a check's word.
func (l *loader) checkReads() {
	// What each label is made of, by the name of its fact.
	madeOf := map[string][]string{}
	for _, rule := range l.config.Rules {
		for _, e := range rule.Entries {
			if e.Key.Kind == plan.Label {
				madeOf["label-"+e.Key.Name] = append(madeOf["label-"+e.Key.Name], rule.Reads(e)...)
			}
		}
	}
	for _, rule := range l.config.Rules {
		for _, term := range rule.When {
			if err := l.available(term.Key()); err != nil {
				l.failf(rule.whenLine, "when: %w", err)
			}
		}
		for _, e := range rule.Entries {
			for _, fact := range e.Value.Facts() {
				if err := l.available(fact); err != nil {
					l.failf(e.line, "%s %q: %w", e.Key.Kind, e.Key.Name, err)
				}
			}
			if err := checkEntry(e, rule.Reads(e), madeOf); err != nil {
				l.failf(e.line, "%w", err)
			}
		}
	}
}

// checkEntry follows what an entry reads through the labels that rules write.
func checkEntry(e Entry, reads []string, madeOf map[string][]string) error {
	seen := map[string]bool{}
	for len(reads) > 0 {
		fact := reads[0]
		if reads = reads[1:]; seen[fact] {
			continue
		}
		seen[fact], reads = true, append(reads, madeOf[fact]...)
		if e.Key.Kind == plan.Label && fact == "label-"+e.Key.Name {
			return fmt.Errorf("label %q depends on itself: a rule cannot read a label that it writes, even through other rules", e.Key.Name)
		}
		if e.Key.Kind == plan.Taint && strings.HasPrefix(fact, "check-") {
			return fmt.Errorf("a rule that depends on %s cannot taint, since that would go round the budget; give the check a taint", fact)
		}
	}
	return nil
}

func (l *loader) available(fact string) error {
	source, name, _ := strings.Cut(fact, "-")
	var checks []string
	switch source {
	case facts.Inventory:
		if l.config.Inventory.File == "" {
			return fmt.Errorf("fact %q needs an inventory, and none is configured", fact)
		} else if column := facts.ColumnName(name); column != name {
			return fmt.Errorf("fact %q cannot exist; did you mean %q?", fact, "inventory-"+column)
		}
	case facts.Feature:
		if l.config.FeatureFiles == "" {
			return fmt.Errorf("fact %q needs featureFiles, which is not set", fact)
		}
	case facts.Check:
		for _, c := range l.config.Checks {
			checks = append(checks, c.Name)
		}
		if len(checks) == 0 {
			return fmt.Errorf("fact %q needs a check, and none is configured", fact)
		} else if !slices.Contains(checks, name) {
			return fmt.Errorf("there is no check %q; %s", name, suggest.Hint(name, checks))
		}
	}
	return nil
}

// checkSharing refuses checks that contradict each other or watch themselves.
func (l *loader) checkSharing(lines map[string]int) {
	first := map[string]Check{}
	for _, c := range l.config.Checks {
		if other, ok := first[c.Condition]; !ok && c.Condition != "" {
			first[c.Condition] = c
		} else if ok && other.Inverted != c.Inverted {
			l.failf(lines[c.Name], "condition %q: True is healthy for a check and a problem for a plugin, so %q and %q cannot share it", c.Condition, other.Name, c.Name)
		}
	}
	for _, c := range l.config.Checks {
		probe, ok := c.Probe.(check.NodeCondition)
		if ok && (string(probe.Type) == c.Condition || probe.Type == corev1.NodeReady && c.Required) {
			l.failf(lines[c.Name], "check %q reads the condition that it writes, so it could never recover", c.Name)
		}
	}
}

// crossCheck looks at the file and the flags together.
func (l *loader) crossCheck() {
	var always plan.Desired
	for _, rule := range l.config.Rules {
		for _, e := range rule.Entries {
			if len(rule.Hosts) == 0 && len(rule.Reads(e)) == 0 {
				always.Set(e.Key, plan.Want{Value: e.Value.sample(), Source: e.Source})
			}
			for _, c := range l.config.Checks {
				if c.Taint == nil || plan.TaintKey(*c.Taint) != e.Key {
					continue
				}
				if err := fmt.Errorf("taint %s is also check %q's; a check needs a taint that nothing else in the config sets", e.Key.Name, c.Name); e.Source == FromFlags {
					l.failFlag(e.Where, err)
				} else {
					l.failf(e.line, "%w", err)
				}
			}
		}
	}
	if err := plan.Compute(&corev1.Node{}, always, time.Time{}).Problem; errors.Is(err, plan.ErrTooLarge) {
		l.fail(0, fmt.Errorf("%s: %w; configure fewer or shorter keys", cmp.Or(l.path, "flags"), err))
	}
}
