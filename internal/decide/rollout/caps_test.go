package rollout_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/sim"
)

func TestANodeWithNoMemoKeepsItsTaintsOverTheCapAndItsChecks(t *testing.T) {
	f := sim.New(t, 10, strings.Replace(disk, "DiskOK", "DiskOK, maxNodes: 100%", 1), func(i int, m *sim.Machine) {
		if i >= 6 {
			m.Fail("disk")
		}
	})
	for _, m := range f.Machines {
		delete(m.Node.Annotations, plan.MemoAnnotation(""))
	}
	f.Configure(disk)
	f.Machines[0].Fail("disk")
	f.Run(time.Hour)
	count(t, f, "taint disk:NoSchedule", 4)
	count(t, f, "condition DiskOK=False", 5)
}

func TestATaintStaysWhereItIsWhenItsBudgetChanges(t *testing.T) {
	const before = "budgets: {a: {maxNodes: 2}}\ninventory: i.csv\nlabels: {rack: '${inventory-rack}'}\nchecks: [{name: disk, file: /a, taint: 'disk:NoExecute', budget: a}]"
	for name, after := range map[string]string{
		"renamed":   strings.NewReplacer("{a:", "{b:", "budget: a", "budget: b").Replace(before),
		"regrouped": strings.Replace(before, "maxNodes: 2", "maxNodes: 1, per: rack", 1),
		"lowered":   strings.Replace(before, "maxNodes: 2", "maxNodes: 1", 1),
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.New(t, 6, before, inRack)
			for _, i := range []int{5, 4, 3, 2, 1, 0} {
				f.Machines[i].Fail("disk")
				f.Run(0)
			}
			f.OnWrite = func(m *sim.Machine, before *corev1.Node) {
				if len(m.Node.Spec.Taints) != len(before.Spec.Taints) {
					t.Errorf("%s now has the taints %v", m.Node.Name, m.Node.Spec.Taints)
				}
			}
			for _, m := range f.Machines {
				f.Configure(after, m)
				f.Run(2 * time.Minute)
			}
			f.Run(3 * time.Hour)
			equal(t, "Nodes that wait", len(waitingFor(f, rollout.ItsTurn)), 0)
		})
	}
}

func TestAPercentageIsOfTheNodesThatTheCheckAppliesTo(t *testing.T) {
	for name, text := range map[string]string{
		"a check": "checks: [{name: disk, file: /a, hosts: ['n[0-3]'], taint: 'disk:NoSchedule', maxNodes: 50%}]",
		"a rule on a check": "budgets: {b: {maxNodes: 50%}}\nchecks: [{name: disk, file: /a, hosts: ['n[0-3]']}]\n" +
			"rules: [{when: check-disk = false, taints: 'disk:NoSchedule', budget: b}]",
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.New(t, 20, text)
			for _, m := range f.Machines[:3] {
				m.Fail("disk")
			}
			f.Run(0)
			count(t, f, "taint disk:NoSchedule", 2)
		})
	}
}

func TestARenamedCheckKeepsItsCap(t *testing.T) {
	const text = oneByOne + "checks: [{name: %s, file: /a, taint: 'disk:NoSchedule'%s}]"
	f := sim.New(t, 20, fmt.Sprintf(text, "a", ""), func(_ int, m *sim.Machine) { m.Fail("a", "b") })
	f.Configure(fmt.Sprintf(text, "b", ", maxNodes: 100%"))
	count(t, f, "taint disk:NoSchedule", 2)
	equal(t, "Nodes that wait", len(waitingFor(f, rollout.ItsTurn)), 19)
}

func TestATaintThatMovesFromARuleToACheckIsLiftedInTurn(t *testing.T) {
	f := sim.New(t, 5, oneByOne+"taints: ['disk:NoSchedule']")
	f.Configure(oneByOne + "checks: [{name: disk, file: /a, taint: 'disk:NoSchedule'}]")
	count(t, f, "taint disk:NoSchedule", 4)
}

func TestWhatTheLastReleaseHeldOrSoakedGoesOnAfterAnUpgrade(t *testing.T) {
	f := sim.New(t, 2, oneByOne+"labels: {a: 1}")
	soaking, waiting := f.Machines[0], f.Machines[1]
	annotate(soaking, plan.MemoAnnotation(""), fmt.Sprintf(`{"version":1,"rollout":{"revision":"r","changed":%q}}`, f.Now.Format(time.RFC3339)))
	soaking.Node.Labels["a"] = "2"
	soaking.SetReady(false)
	annotate(waiting, plan.MemoAnnotation(""), `{"version":1,"rollout":{"revision":"r","pending":{"label/a":"1"}}}`)
	delete(waiting.Node.Labels, "a")
	f.Configure(oneByOne + "labels: {a: 2}")
	f.Run(time.Hour)
	equal(t, "the halt, and the value that was kept", []bool{soaking.Decision.Rollout.Halting, waiting.Has("label a=1")}, []bool{true, true})
}
