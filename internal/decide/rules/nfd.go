package rules

import (
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/pkg/plan"
)

// RuleProblems returns a Decision's RuleProblems, which do not depend on the Node.
func RuleProblems(c *config.Config, known facts.Set) []string {
	return nfd.Problems(nfd.Evaluate(c.NFD.Rules, known))
}

// nfdRules adds what the NodeFeatureRules ask for, and returns what went wrong
// with them on this machine.
func (e *evaluation) nfdRules() (problems []string) {
	if len(e.Config.NFD.Rules) == 0 {
		return nil
	}
	outcomes, owned := nfd.Evaluate(e.Config.NFD.Rules, e.Facts), e.nfdKeys()
	for i := range outcomes {
		e.nfdRule(&outcomes[i], owned[outcomes[i].Rule.Source])
	}
	return nfd.Problems(outcomes)
}

// nfdKeys returns the keys that the record has from each rule, by its source.
func (e *evaluation) nfdKeys() map[string][]plan.Key {
	invalid := make(map[string]bool, len(e.Config.NFD.Rules))
	for i := range e.Config.NFD.Rules {
		rule := &e.Config.NFD.Rules[i]
		invalid[rule.Source] = rule.Invalid != ""
	}
	owned := map[string][]plan.Key{}
	for key, source := range e.record.Keys {
		if !strings.HasPrefix(source, config.FromNFD) {
			continue
		}
		// A rule so broken that its name is lost may be any that its object no longer has.
		nameless := source[:strings.LastIndex(source, "/")+1]
		if _, exists := invalid[source]; !exists && invalid[nameless] {
			source = nameless
		}
		owned[source] = append(owned[source], key)
	}
	return owned
}

// nfdRule adds one rule's outcome. owned are the keys that it gave before.
func (e *evaluation) nfdRule(o *nfd.Outcome, owned []plan.Key) {
	for _, key := range owned {
		_, wanted := e.desired.Keys[key]
		allowed := key.Kind != plan.Taint || e.Config.NFD.Taints
		switch {
		case o.Doubt != "" && o.Rule.MayMake(key) && allowed:
			e.wantOfNFD(key, e.holding(key, o.Doubt))
		case o.Truth == expr.False && !wanted:
			// Saying nothing would remove the key too, but not tell which term decided.
			why := because(o.Rule.Where+" no longer applies", o.Reasons)
			e.desired.Set(key, plan.Want{State: plan.Absent, Source: o.Rule.Source, Why: why})
		}
	}
	if len(o.Settings) == 0 {
		return
	}
	why := because(o.Rule.Where, o.Reasons)
	for _, s := range o.Settings {
		if s.Doubt != "" {
			e.wantOfNFD(s.Key, e.holding(s.Key, s.Doubt))
			continue
		}
		// A template can give a thousand labels, which must not crowd out the config's.
		e.wantOfNFD(s.Key, plan.Want{Value: s.Value, Source: o.Rule.Source, Why: why, Optional: s.Key.Kind == plan.Label})
	}
}

func (e *evaluation) wantOfNFD(key plan.Key, want plan.Want) {
	e.desired.Set(key, want)
	if key.Kind == plan.Taint {
		e.budgets[key] = e.Config.NFD.Budget
	}
}
