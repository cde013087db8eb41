package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
)

// With no more checks and keys than these, an agent stays within its pod's memory limit.
const (
	maxChecks = 1000
	maxKeys   = 10_000
)

func (l *loader) checkCounts(lines map[string]config.Line) {
	if checks := l.config.Checks; len(checks) > maxChecks {
		l.failf(lines[checks[maxChecks].Name], "that is more than the limit of %d checks", maxChecks)
	}
	room := maxKeys
	for _, rule := range l.config.Rules {
		if len(rule.Entries) > room {
			l.failf(rule.Entries[room].Line, "that is more than the limit of %d keys; put what differs by host in an inventory", maxKeys)
			return
		}
		room -= len(rule.Entries)
	}
}

// checkSharing refuses checks that contradict each other or watch themselves.
func (l *loader) checkSharing(lines map[string]config.Line) {
	first := map[string]config.Check{}
	for _, c := range l.config.Checks {
		if other, ok := first[c.Condition]; !ok && c.Condition != "" {
			first[c.Condition] = c
		} else if ok && other.Inverted != c.Inverted {
			l.failf(lines[c.Name], "condition %q: True is healthy for a check and a problem for a plugin, so %q and %q cannot share it", c.Condition, other.Name, c.Name)
		}
	}
	// readers has, for each condition, the checks that read it.
	readers := map[string][]config.Check{}
	for _, c := range l.config.Checks {
		if probe, ok := c.Probe.(check.NodeCondition); ok {
			readers[string(probe.Type)] = append(readers[string(probe.Type)], c)
		}
	}
	for _, c := range l.config.Checks {
		switch steps := stepsBackTo(c, readers); {
		case steps == 1:
			l.failf(lines[c.Name], "check %q reads the condition that it writes, so it could never recover", c.Name)
		case steps > 1:
			l.warnf(lines[c.Name], "check %q reads a condition that depends on its own, so it may flap or never recover", c.Name)
		}
	}
}

// stepsBackTo follows the conditions that start writes to the checks that read
// them, and so on. It returns how soon that leads back to start, or 0 if never.
func stepsBackTo(start config.Check, readers map[string][]config.Check) int {
	seen := map[string]bool{}
	for steps, writers := 1, []config.Check{start}; len(writers) > 0; steps++ {
		var next []config.Check
		for _, writer := range writers {
			for _, condition := range writtenConditions(writer) {
				if !seen[condition] {
					seen[condition] = true
					next = append(next, readers[condition]...)
				}
			}
		}
		if slices.ContainsFunc(next, func(reader config.Check) bool { return reader.Name == start.Name }) {
			return steps
		}
		writers = next
	}
	return 0
}

func writtenConditions(c config.Check) []string {
	if c.Required {
		return []string{c.Condition, string(corev1.NodeReady)}
	}
	return []string{c.Condition}
}

// sharedTaint returns an error if key is a check's taint.
func (l *loader) sharedTaint(key plan.Key) error {
	if key.Kind != plan.Taint {
		return nil
	}
	for _, c := range l.config.Checks {
		if c.Taint != nil && plan.TaintKey(*c.Taint) == key {
			return fmt.Errorf("taint %s is also check %q's; a check needs a taint that nothing else in the config sets", key.Name, c.Name)
		}
	}
	return nil
}

func (l *loader) checkFileTaints() {
	for _, rule := range l.config.Rules {
		for _, e := range rule.Entries {
			if err := l.sharedTaint(e.Key); err != nil {
				l.failf(e.Line, "%w", err)
			}
		}
	}
}

// checkSize refuses a config whose keys could not fit on any Node.
func (l *loader) checkSize() {
	var always plan.Desired
	for _, rule := range l.config.Rules {
		if len(rule.Hosts) > 0 || rule.When != nil {
			continue
		}
		for _, e := range rule.Entries {
			if len(e.Facts()) == 0 {
				always.Set(e.Key, plan.Want{Value: e.Value.Sample(), Source: e.Source})
			}
		}
	}
	if err := plan.Compute(&corev1.Node{}, always, time.Time{}).Problem; errors.Is(err, plan.ErrTooLarge) {
		l.fail(fmt.Errorf("%s: %w; configure fewer or shorter keys", cmp.Or(l.flags.Config, "flags"), err))
	}
}
