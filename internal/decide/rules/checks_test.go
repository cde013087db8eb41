package rules_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

var healthy = plan.Key{Kind: plan.Condition, Name: "Healthy"}

const (
	checkA = "checks:\n- {name: a, file: /a, condition: Healthy, taint: 'k=a:NoSchedule'}\n"
	checkB = "- {name: b, file: /b, condition: Healthy, taint: 'k=b:NoSchedule'}\n"
)

// wantCondition makes a pass, and checks a condition's status, reason and message.
func (w *world) wantCondition(key plan.Key, want ...string) {
	w.t.Helper()
	w.want(key, want[0])
	i := slices.IndexFunc(w.Node.Status.Conditions, func(c corev1.NodeCondition) bool { return string(c.Type) == key.Name })
	equal(w.t, want[1:], []string{w.Node.Status.Conditions[i].Reason, w.Node.Status.Conditions[i].Message})
}

func (w *world) note(name string) plan.CheckNote {
	record, _ := plan.ReadRecord(w.Node, "")
	return record.Checks[name]
}

func (w *world) foreignTaint(value string) {
	w.Node.Spec.Taints = []corev1.Taint{{Key: "k", Value: value, Effect: corev1.TaintEffectNoSchedule}}
}

func TestACheckDrivesItsConditionAndTaint(t *testing.T) {
	w := newWorld(t, checkA)
	w.pass()
	equal(t, 0, len(w.Node.Spec.Taints)+len(w.Node.Status.Conditions))
	w.verdict("a", check.Failing, "read-only\nsince noon")
	equal(t, "check a failed 3 times: read-only", w.change(taintK).Why)
	w.want(taintK, "a")
	w.wantCondition(healthy, "False", "AFailed", "read-only\nsince noon")

	w.verdict("a", check.Failing, "another message")
	w.wantNoWrite()
	w.restart()
	w.wantNoWrite()
	w.verdict("a", check.Failing, "a third")
	w.wantNoWrite()

	w.verdict("a", check.Passing, "fine")
	w.want(taintK, gone)
	w.wantCondition(healthy, "True", "CheckPassed", "fine")
}

func TestRemovingACheckRemovesItsKeys(t *testing.T) {
	w := newWorld(t, checkA)
	w.verdict("a", check.Failing, "")
	w.pass()
	w.configure("")
	w.want(taintK, gone)
	w.want(healthy, gone)
	equal(t, "", w.Node.Annotations[plan.RecordAnnotation("")])
}

func TestAnAdminsIdenticalTaintOutlivesRecovery(t *testing.T) {
	w := newWorld(t, checkA)
	w.foreignTaint("a")
	w.verdict("a", check.Failing, "")
	w.pass()
	w.verdict("a", check.Passing, "")
	w.want(taintK, "a")
}

func TestRulesReadChecks(t *testing.T) {
	w := newWorld(t, checkA+`labels: {a: "${check-a}"}
rules:
- {when: check-a, labels: {up: 1}}
- {when: "!check-a", labels: {down: 1}}
- {when: check-a=false, labels: {is-false: 1}}`)
	w.wantLabels()
	w.verdict("a", check.Failing, "")
	w.wantLabels("a=false", "down=1", "is-false=1")
	w.restart()
	w.wantNoWrite()
	w.verdict("a", check.Passing, "")
	w.wantLabels("a=true", "up=1")
}

func TestTheWorstCheckWinsASharedKey(t *testing.T) {
	w := newWorld(t, checkA+checkB)
	w.verdict("b", check.Failing, "b is down") // an undecided check delays no fault
	w.want(taintK, "b")
	w.verdict("a", check.Passing, "")
	w.wantCondition(healthy, "False", "BFailed", "b is down")
	w.verdict("a", check.Failing, "a is down")
	w.wantCondition(healthy, "False", "AFailed", "a is down")
	w.verdict("b", check.Passing, "")
	w.want(taintK, "a")
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)
	w.want(healthy, "True")
}

func TestARestartWritesNothingWhicheverCheckDecidesFirst(t *testing.T) {
	const text = checkA + checkB + "- {name: c, file: /c, required: true}\n- {name: d, file: /d, required: true}"
	states := []check.State{check.Passing, check.Failing, check.Unknown}
	for _, pair := range [][2]string{{"a", "b"}, {"b", "a"}, {"c", "d"}, {"d", "c"}} {
		for _, first := range states {
			for _, second := range states {
				w := newWorld(t, text)
				w.Node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
				w.verdict(pair[0], first, pair[0])
				w.verdict(pair[1], second, pair[1])
				w.pass()
				w.restart()
				w.wantNoWrite()
				w.verdict(pair[0], first, pair[0])
				w.wantNoWrite()
				w.verdict(pair[1], second, pair[1])
				w.wantNoWrite()
			}
		}
	}
}

func TestARequiredCheckDrivesReady(t *testing.T) {
	mentioned := func(w *world) bool { return w.change(plan.Ready).Op != "" }
	w := newWorld(t, "checks: [{name: a, file: /a, required: true}]")
	w.deleteNode()
	w.wantCondition(plan.Ready, "False", "CheckPending", "check a is undecided")
	w.verdict("a", check.Failing, "no such file")
	w.wantCondition(plan.Ready, "False", "AFailed", "check a failed 3 times: no such file")
	w.restart()
	equal(t, plan.Held, w.change(plan.Ready).Op)
	w.verdict("a", check.Passing, "")
	equal(t, false, mentioned(w)) // which leaves the registrar to make it True

	w.verdict("a", check.Failing, "")
	w.Node.Status.NodeInfo.KubeletVersion = "v1.37.0"
	w.Node.Status.Conditions[0].Status = corev1.ConditionTrue
	w.want(plan.Ready, "True")
}

func TestAPluginsConditionIsTrueForAProblem(t *testing.T) {
	w, problem := newWorld(t, ""), plan.Key{Kind: plan.Condition, Name: "Problem"}
	err := os.WriteFile(filepath.Join(filepath.Dir(w.flags.Config), "p.json"), []byte(`{"plugin": "custom",
		"conditions": [{"type": "Problem", "reason": "Up", "message": "all is well"}],
		"rules": [{"type": "permanent", "condition": "Problem", "reason": "Down", "path": "/p"}]}`), 0o644)
	equal(t, nil, err)
	w.configure("npdPlugins: p.json")
	w.verdict("down", check.Passing, "output")
	w.wantCondition(problem, "False", "Up", "all is well")
	w.verdict("down", check.Failing, "output")
	w.wantCondition(problem, "True", "Down", "output")
	w.verdict("down", check.Unknown, "timed out")
	w.wantCondition(problem, "Unknown", "Up", "timed out")
}

const budgeted = "labels: {zone: z1}\nchecks: [{name: a, file: /a, condition: Healthy, taint: 'k=a:NoSchedule', maxNodes: 1, per: zone}]"

func TestACheckWithNoSlotReportsAndWaits(t *testing.T) {
	w := newWorld(t, budgeted)
	w.answers["a"] = caps.Full
	w.verdict("a", check.Failing, "down")
	w.want(taintK, gone)
	equal(t, []string{"a/z1"}, w.needs())
	w.wantCondition(healthy, "False", "AFailedAwaitingBudget", "down (not tainted: waiting for a budget slot)")
	equal(t, plan.CheckNote{Failing: true, Waiting: true}, w.note("a"))
	w.restart()
	w.wantNoWrite()

	w.verdict("a", check.Failing, "down")
	w.answers["a"] = caps.Granted
	w.want(taintK, "a")
	w.wantCondition(healthy, "False", "AFailed", "down")
	equal(t, plan.CheckNote{Failing: true}, w.note("a"))
}

func TestOnlyAFailingCheckAsksForASlot(t *testing.T) {
	w := newWorld(t, budgeted)
	w.answers["a"] = caps.Granted
	w.pass()
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)
	equal(t, nil, w.needs())
}

func TestAnUnreachableBudgetChangesNothing(t *testing.T) {
	for _, answer := range []caps.Answer{caps.Granted, caps.Full} {
		w := newWorld(t, budgeted)
		w.answers["a"] = answer
		w.verdict("a", check.Failing, "")
		w.pass()
		w.answers["a"] = caps.Pending
		w.wantNoWrite()
	}
}

func TestANewerRecordTakesNoSlot(t *testing.T) {
	w := newWorld(t, budgeted)
	w.Node.Annotations = map[string]string{plan.RecordAnnotation(""): `{"version":2}`}
	w.answers["a"] = caps.Granted
	w.verdict("a", check.Failing, "")
	w.wantNoWrite()
	equal(t, nil, w.needs())
}

func TestAnUndecidedCheckKeepsASharedKeyOnlyIfItWasFailing(t *testing.T) {
	w := newWorld(t, checkA+checkB)
	w.verdict("a", check.Failing, "")
	w.want(taintK, "a")
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)
	w.want(healthy, "True")

	w.verdict("a", check.Failing, "")
	w.verdict("b", check.Failing, "")
	w.pass()
	w.restart()
	w.verdict("a", check.Passing, "")
	w.want(taintK, "a")
	w.want(healthy, "False")
}
