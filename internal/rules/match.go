package rules

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/pkg/plan"
)

// lookup is [facts.Set.Lookup] with the facts that are not read from the machine.
func (e *evaluation) lookup(name string) (fact facts.Fact, found bool, doubt string) {
	switch source, rest, _ := strings.Cut(name, "-"); source {
	case facts.Label:
		e.readLabels = true
		value, ok := e.labels[rest]
		return facts.Fact{Value: value}, ok, ""
	case facts.Check:
		state := e.Checks[rest].State
		if state != check.Passing && state != check.Failing {
			return fact, false, "check " + rest + " is undecided"
		}
		return facts.Fact{Value: strconv.FormatBool(state == check.Passing)}, true, ""
	case facts.Feature:
		// If its label is held, the file that had the last word is in doubt.
		if !strings.Contains(rest, "/") {
			rest = facts.LabelPrefix + rest
		}
		if want := e.desired.Keys[plan.Key{Kind: plan.Label, Name: rest}]; want.State == plan.Hold && strings.HasPrefix(want.Source, facts.Feature+"/") {
			return fact, false, want.Why
		}
	}
	if fact, found, doubt = e.Facts.Lookup(name); found || doubt != "" {
		return fact, found, doubt
	}
	fact, found = e.Config.Attributes[name]
	if !found && e.ConfigSettling && strings.HasPrefix(name, "attribute-") {
		doubt = configChanged
	}
	return fact, found, doubt
}

// matches says whether a rule applies, and why. One term that is known to be
// false decides, whatever is in doubt.
func (e *evaluation) matches(rule config.Rule) (ok bool, reasons []string, doubt string) {
	short, _, _ := strings.Cut(e.Node.Name, ".")
	if len(rule.Hosts) > 0 && !slices.ContainsFunc(rule.Hosts, func(glob string) bool {
		full, _ := path.Match(glob, e.Node.Name)
		part, _ := path.Match(glob, short)
		return full || part
	}) {
		return false, nil, ""
	}
	for _, term := range rule.When {
		name := term.Key()
		fact, found, unknown := e.lookup(name)
		if unknown != "" {
			doubt = cmp.Or(doubt, unknown)
			continue
		}
		set, reason := labels.Set{}, "no "+name
		if found {
			reason = describe(name, fact)
			// "check-disk" asks whether it passes, not whether it exists.
			asksPresence := term.Operator() == selection.Exists || term.Operator() == selection.DoesNotExist
			if !asksPresence || !strings.HasPrefix(name, "check-") || fact.Value == "true" {
				set[name] = selectable(fact.Value)
			}
		}
		if !term.Matches(set) {
			return false, nil, ""
		}
		reasons = append(reasons, reason)
	}
	return true, reasons, doubt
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

func (e *evaluation) rule(rule config.Rule) {
	if ok, reasons, doubt := e.matches(rule); ok {
		for _, entry := range rule.Entries {
			e.entry(entry, slices.Clip(reasons), doubt)
		}
	}
}

func (e *evaluation) entry(entry config.Entry, reasons []string, doubt string) {
	filled, missing := false, false
	value := entry.Value.Fill(func(name string) string {
		fact, found, unknown := e.lookup(name)
		filled, missing, doubt = true, missing || !found && unknown == "", cmp.Or(doubt, unknown)
		if reason := describe(name, fact); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		return fact.Value
	})
	want := plan.Want{Value: value, Source: entry.Source, Why: entry.Where}
	if len(reasons) > 0 {
		want.Why += " (" + strings.Join(reasons, ", ") + ")"
	}
	switch {
	case missing:
		return
	case doubt != "":
		e.hold(entry.Key, doubt)
		return
	case entry.Absent:
		want.State = plan.Absent
	case filled && (entry.Key.Kind == plan.Label || entry.Key.Kind == plan.Taint):
		if want.Value = plan.LabelSafe(value); want.Value != value {
			want.Why += ", made label-safe"
		}
	}
	e.desired.Set(entry.Key, want)
}
