package rules_test

import (
	"slices"
	"testing"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

const granted = caps.Granted

const shared = `budgets: {health: {maxNodes: 1, per: zone}}
labels: {zone: "${dmi-chassis_asset_tag}"}
rules: [{when: "!check-b", taints: "r:NoExecute", budget: health}]
checks:
- {name: a, file: /a, taint: 'k=a:NoSchedule', budget: health}
- {name: b, file: /b}`

var taintR = plan.Key{Kind: plan.Taint, Name: "r:NoExecute"}

func sharing(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, shared)
	w.source("dmi", "dmi-chassis_asset_tag=z1")
	w.verdict("a", check.Failing, "")
	w.verdict("b", check.Failing, "")
	return w
}

func TestChecksAndRulesShareOneSlot(t *testing.T) {
	w := sharing(t)
	w.answers["health"] = caps.Full
	equal(t, []string{"health/z1"}, w.needs()) // the label lands in the same write
	w.want(taintR, gone)
	equal(t, true, slices.ContainsFunc(w.decide().Capped, func(c health.Capped) bool { return c.Taint == taintR.Name && c.Waiting }))

	w.answers["health"] = granted
	w.want(taintR, "")
	w.want(taintK, "a")
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)
	w.restart()
	w.wantNoWrite()
	equal(t, []string{"health/z1"}, w.needs()) // a taint that is held needs its slot too

	w.verdict("b", check.Passing, "")
	equal(t, true, w.decide().Needs.KeepOthers)
	w.want(taintR, gone)
	equal(t, caps.Needs{Node: w.Node.UID}, w.decide().Needs)
}

func TestANodeKeepsItsOldSlotUntilItsNewGroupAnswers(t *testing.T) {
	w := sharing(t)
	w.answers["health"] = granted
	w.pass()
	w.source("dmi", "dmi-chassis_asset_tag=z2")
	w.answers["health"] = caps.Pending
	w.want(taintK, "a")
	equal(t, true, w.decide().Needs.KeepOthers)
	w.answers["health"] = granted
	w.want(taintK, "a")
	equal(t, false, w.decide().Needs.KeepOthers)
}

func TestATaintThatHasLostItsSlotStaysAndAsksForOneOverTheCap(t *testing.T) {
	w := sharing(t)
	w.answers["health"] = granted
	w.pass()
	w.restart()
	w.answers["health"] = caps.Full
	w.want(taintK, "a")
	w.want(taintR, "")
	equal(t, w.decide().Needs.List, w.decide().Needs.Carried)
}
