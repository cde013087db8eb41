package rules_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
)

const (
	granted = caps.Granted
	rollout = config.RolloutBudget
	paced   = "rollout: {maxNodes: 1, soak: 1m}\ninventory: i.csv\n"
	before  = paced + "labels: {a: 1, rack: '${inventory-rack}', cpus: '${cpu-count}'}\nresources: {example.com/d: 1}\ntaints: ['old:NoSchedule']\n"
)

func (w *world) ready(status corev1.ConditionStatus) {
	w.Node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
}

// rolledOut has the config before on its Node, and a rollout with no room.
func rolledOut(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, before)
	w.source("inventory", "inventory-rack=r1")
	w.source("cpu", "cpu-count=8")
	w.Node.Status.NodeInfo.KubeletVersion = "v1.37.0"
	w.Node.CreationTimestamp = metav1.NewTime(w.Now)
	w.ready(corev1.ConditionTrue)
	w.answers[rollout] = caps.Full
	w.wantLabels("a=1", "rack=r1", "cpus=8")
	equal(t, nil, w.needs())
	return w
}

func TestWhatWaitsForARolloutSlot(t *testing.T) {
	type outcome struct {
		key         plan.Key
		held, after string
	}
	rack, dongles := plan.Key{Kind: plan.Label, Name: "rack"}, plan.Key{Kind: plan.Resource, Name: "example.com/d"}
	configure := func(text string) func(*world) { return func(w *world) { w.configure(text) } }
	for name, c := range map[string]struct {
		change func(*world)
		outcome
	}{
		"a new taint":        {configure(before + "rules: [{taints: 'k=v:NoSchedule'}]"), outcome{taintK, gone, "v"}},
		"a changed label":    {configure(before + "rules: [{labels: {a: 2}}]"), outcome{labelA, "1", "2"}},
		"a removed label":    {configure(paced), outcome{labelA, "1", gone}},
		"a removed resource": {configure(paced), outcome{dongles, "1", gone}},
		"a blanked cell":     {func(w *world) { w.source("inventory") }, outcome{rack, "r1", gone}},
		"a changed flag":     {func(w *world) { w.flags.Labels = []string{"a=2"}; w.configure(before) }, outcome{labelA, "1", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := rolledOut(t)
			c.change(w)
			for _, answer := range []caps.Answer{caps.Full, caps.Pending} {
				w.answers[rollout] = answer
				w.want(c.key, c.held)
				equal(t, plan.Held, w.change(c.key).Op)
				equal(t, []string{rollout}, w.needs())
			}
			w.answers[rollout] = granted
			w.want(c.key, c.after)
		})
	}
}

func TestWhatNeverWaitsEvenBesideAChangeThatDoes(t *testing.T) {
	w := rolledOut(t)
	w.configure(paced + "labels: {a: 2, b: new, rack: '${inventory-rack}', cpus: '${cpu-count}'}\n" + checkA)
	w.verdict("a", check.Failing, "")
	w.wantLabels("a=1", "b=new", "rack=r1", "cpus=8")
	w.want(plan.Key{Kind: plan.Taint, Name: "old:NoSchedule"}, gone)
	w.want(taintK, "a")

	w.source("cpu", "cpu-count=4")
	w.Node.Labels["rack"] = "drifted"
	w.wantLabels("a=1", "b=new", "rack=r1", "cpus=4")

	// Drift in the key that waits is repaired to what it was.
	w.Node.Labels["a"] = "drifted"
	w.want(labelA, "1")
	delete(w.Node.Labels, "a")
	w.want(labelA, "1")
}

func TestAChangeThatIsTakenBackNeverTouchesTheNode(t *testing.T) {
	w := rolledOut(t)
	w.configure(paced + "taints: ['k:NoSchedule', 'old:NoSchedule']")
	w.wantLabels("a=1", "rack=r1", "cpus=8")
	w.configure(before)
	w.answers[rollout] = granted
	equal(t, nil, w.needs())
	equal(t, 0, len(w.plan().Changes))
}

func TestHarmThatIsUnknownAtFirstStillWaits(t *testing.T) {
	w := rolledOut(t)
	w.breakSource("pci")
	w.configure(before + "rules: [{when: pci-10de.present, taints: 'k:NoSchedule'}]")
	w.want(taintK, gone)
	equal(t, nil, w.needs())
	w.source("pci", "pci-10de.present=true")
	w.want(taintK, gone)
	equal(t, []string{rollout}, w.needs())
}

func TestASlotIsKeptForTheSoakAndThenWhileTheNodeIsNotReady(t *testing.T) {
	w := rolledOut(t)
	w.answers[rollout] = granted
	w.configure(paced)
	w.wantLabels()
	w.wait(50 * time.Second)
	w.wantNoWrite()
	equal(t, []string{rollout}, w.needs())

	w.Now = w.decide().Next
	w.ready(corev1.ConditionUnknown)
	w.wait(24 * time.Hour)
	w.wantNoWrite()
	equal(t, []string{rollout}, w.needs())
	equal(t, true, w.decide().Rollout.Halting)

	w.ready(corev1.ConditionTrue)
	w.pass()
	w.ready(corev1.ConditionFalse) // which is no longer this change's doing
	equal(t, nil, w.needs())
}

func TestAFirstInstallIsPacedAndANewNodeIsNot(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Minute: "", 24 * time.Hour: gone} {
		w := newWorld(t, paced+"taints: ['k:NoSchedule']")
		w.Node.CreationTimestamp = metav1.NewTime(w.Now.Add(-age))
		w.want(taintK, want)
	}
	w := newWorld(t, paced+"taints: ['k:NoSchedule']")
	w.deleteNode()
	w.want(taintK, "")
}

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
	w.answers["health"] = caps.Full
	w.want(taintK, gone)
	w.want(taintR, gone)
	equal(t, false, w.decide().Needs.KeepOthers)
}

func TestAHeldTaintThatHasLostItsSlotIsLifted(t *testing.T) {
	w := sharing(t)
	w.answers["health"] = granted
	w.pass()
	w.restart()
	w.answers["health"] = caps.Full
	w.want(taintK, gone)
	w.want(taintR, gone)
}
