package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// revision identifies what an operator has written for this Node.
func (e *evaluation) revision() rollout.Revision {
	flags, _ := json.Marshal(e.Config.Flags) // strings always marshal
	r := rollout.Revision{
		Fleet: rollout.Hash(string(e.Config.Version.Digest[:]), e.Version), Limits: e.Config.Rollout,
		Flags: rollout.Hash(string(flags)), Inventory: hashFacts(e.Facts[facts.Inventory]), Attributes: hashFacts(e.Facts[facts.Attribute]),
		Checks: make(map[string]string, len(e.Config.Checks)), Caps: map[string]rollout.Cap{},
	}
	for _, c := range e.Config.Checks {
		r.Checks[c.Name] = e.hashCheck(c)
		if c.Budget != nil {
			r.Caps[c.Name] = rollout.Cap{Budget: *c.Budget, Taint: plan.TaintKey(*c.Taint).Name}
		}
	}
	capTaint := func(name string, b *config.Budget) {
		owner := name
		for i := 2; hasKey(r.Caps, owner); i++ {
			owner = fmt.Sprintf("%s#%d", name, i)
		}
		r.Caps[owner] = rollout.Cap{Budget: ptr.Deref(b, config.Budget{}), Taint: name}
	}
	for _, rule := range e.Config.Rules {
		for i := range rule.Entries {
			if entry := &rule.Entries[i]; entry.Key.Kind == plan.Taint {
				capTaint(entry.Key.Name, entry.Budget)
			}
		}
	}
	if e.Config.NFD.Taints {
		capTaint("nfd:", e.Config.NFD.Budget)
	}
	return r
}

func hasKey[K comparable, V any](m map[K]V, key K) bool {
	_, ok := m[key]
	return ok
}

// hashFacts returns "" if the source cannot be read.
func hashFacts(source facts.Source) string {
	if source.Partial || len(source.Facts) == 0 && source.Doubt() != "" {
		return ""
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(source.Facts)) {
		parts = append(parts, name, source.Facts[name].Value)
	}
	return rollout.Hash(parts...)
}

// hashCheck changes if the check does, or a value that it reads and an operator writes.
func (e *evaluation) hashCheck(c config.Check) string {
	parts := []string{c.Digest}
	for _, name := range c.Facts() {
		if source, _, _ := strings.Cut(name, "-"); source == facts.Inventory || source == facts.Attribute || source == facts.Label {
			fact, found, _ := e.Lookup(name)
			parts = append(parts, fmt.Sprint(found), fact.Value)
		}
	}
	return rollout.Hash(parts...)[:8]
}
