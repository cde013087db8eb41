package rollout_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/test/sim"
)

func TestAHaltEndsWhenItsNodeRecoversGoesOrIsTakenOut(t *testing.T) {
	for name, mend := range map[string]func(*sim.Fleet, *sim.Machine){
		"recovers": func(_ *sim.Fleet, m *sim.Machine) { m.SetReady(true) },
		"goes":     (*sim.Fleet).Delete,
		"is taken out": func(_ *sim.Fleet, m *sim.Machine) {
			m.Node.Spec.Taints = append(m.Node.Spec.Taints, corev1.Taint{Key: "muster.internal/out", Effect: corev1.TaintEffectNoSchedule})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.New(t, 40, "labels: {a: 1}")
			f.Configure("labels: {a: 2}")
			f.Run(time.Minute)
			landed := count(t, f, "label a=2", 3)
			broken := landed[slices.IndexFunc(landed, func(m *sim.Machine) bool { return m.Decision.Rollout.Slot != "" })]
			broken.SetReady(false)
			f.Run(24 * time.Hour)
			count(t, f, "label a=2", 3)
			mend(f, broken)
			f.Run(time.Hour)
			count(t, f, "label a=1", 0)
		})
	}
}

func TestWhatWasWrongBeforeHaltsNothingAndProvesNothing(t *testing.T) {
	const rollout = "rollout: {maxNodes: 50%, soak: 10m}\n"
	f := sim.New(t, 10, rollout+disk+"labels: {a: 1}", func(_ int, m *sim.Machine) { m.Fail("disk") })
	f.Machines[0].SetReady(false)
	f.Configure(rollout + disk + "labels: {a: 2}")
	equal(t, "the canary", count(t, f, "label a=2", 1)[0].Node.Name, "n0")
	f.Run(soak)
	count(t, f, "label a=2", 2)
	f.Run(10 * soak)
	count(t, f, "label a=2", 10)
}

func TestACanaryThatIsDeletedHasNotPassedAndAPausedNodeTakesNoTurn(t *testing.T) {
	f := sim.New(t, 40, "labels: {a: 1}")
	paused := f.Machines[0]
	annotate(paused, orders.PauseAnnotation, orders.Order{At: f.Now}.Encode())
	f.Configure("labels: {a: 2}")
	f.Run(30 * time.Second)
	f.Delete(count(t, f, "label a=2", 1)[0])
	f.Run(59 * time.Second)
	count(t, f, "label a=2", 1)
	f.Run(time.Hour)
	equal(t, "what is left", count(t, f, "label a=1", 1)[0].Node.Name, paused.Node.Name)
}

func TestThoseWhoWaitSpeakForADeadNode(t *testing.T) {
	f := sim.New(t, 4, oneByOne+"labels: {a: 1}")
	f.Configure(oneByOne + "labels: {a: 2}")
	f.Run(soak)
	for _, m := range count(t, f, "label a=2", 2) {
		m.Down = m.Decision.Rollout.Slot != ""
	}
	f.Run(24 * time.Hour)
	count(t, f, "label a=2", 2)
	equal(t, "Nodes that know of the halt", len(waitingFor(f, rollout.Halted)), 2)

	// Long after the hour in which any revert is immediate.
	f.Configure(oneByOne + "labels: {a: 1}")
	count(t, f, "label a=1", 3)
	// The dead Node's slot holds up no other edit.
	f.Configure(oneByOne + "labels: {a: 3}")
	count(t, f, "label a=3", 1)
	f.Run(2 * soak)
	count(t, f, "label a=3", 3)
}

func TestARevertIsImmediateAndKeepsTheEditFromNodesThatItHasYetToReach(t *testing.T) {
	const good, bad = oneByOne + "labels: {a: 1}", oneByOne + "labels: {a: 2}"
	f := sim.New(t, 5, good)
	f.Configure(bad)
	f.Run(soak)
	f.Configure(good, count(t, f, "label a=2", 2)...)
	f.Run(turns.HaltAfterRevert - time.Second)
	count(t, f, "label a=2", 0)
	f.Configure(good)
	f.Run(time.Minute)
	equal(t, "Leases", len(f.Claims), 0)

	// Bringing it back is an edit like any other, and so is going back after more than an hour.
	f.Configure(bad)
	count(t, f, "label a=2", 1)
	f.Run(2 * time.Hour)
	f.Configure(good)
	count(t, f, "label a=1", 1)
}

func TestAnEditThatIsTakenBackNeverTouchesTheNodesThatWaited(t *testing.T) {
	f := sim.New(t, 3, oneByOne+"labels: {a: 1}")
	f.Configure(oneByOne + "labels: {b: 1}")
	waited := waitingFor(f, rollout.ItsTurn)
	f.OnWrite = func(m *sim.Machine, _ *corev1.Node) {
		if slices.Contains(waited, m) && (m.Has("label b") || !m.Has("label a")) {
			t.Errorf("%s has %v", m.Node.Name, m.Node.Labels)
		}
	}
	f.Configure(oneByOne + "labels: {a: 1}")
	f.Run(time.Hour)
	count(t, f, "label a=1", 3)
}

func TestASecondEditMustMendWhatTheFirstBroke(t *testing.T) {
	f := sim.New(t, 5, "", func(_ int, m *sim.Machine) { m.Fail("disk") })
	f.Configure(disk)
	f.Run(time.Hour)
	canary := count(t, f, "condition DiskOK", 1)[0]
	f.Configure(disk+"taints: ['more:NoSchedule']", canary)
	f.Run(5 * time.Minute)
	f.Configure(disk + "taints: ['more:NoSchedule']")
	f.Run(time.Hour)
	count(t, f, "condition DiskOK", 1)
}

func TestACanaryThatRestartsPassesOnlyOnceItsChecksHaveDecided(t *testing.T) {
	f := sim.New(t, 40, disk+"labels: {a: 1}")
	f.Configure(disk + "labels: {a: 2}")
	canary := count(t, f, "label a=2", 1)[0]
	canary.Down = true
	f.Run(time.Hour)
	canary.Down, canary.Verdict = false, func(config.Check) check.State { return check.Undecided }
	f.Run(time.Minute)
	canary.Fail("disk")
	f.Run(time.Hour)
	count(t, f, "label a=2", 1)
}

func TestAFormerCanaryStillHalts(t *testing.T) {
	f := sim.New(t, 5, oneByOne+disk+"labels: {a: 1}")
	f.Configure(oneByOne + disk + "labels: {a: 2}")
	canary := count(t, f, "label a=2", 1)[0]
	canary.Down = true
	clear(f.Claims) // as resume does for a Node that is silent
	f.Run(soak)
	canary.Down = false
	canary.Fail("disk")
	f.Run(24 * time.Hour)
	count(t, f, "label a=2", 3)
}

func TestAnotherHostsHaltExcusesNoOldValue(t *testing.T) {
	f := sim.New(t, 5, oneByOne+"inventory: i.csv\nlabels: {pool: '${inventory-pool}'}", func(_ int, m *sim.Machine) { m.SetFacts("inventory", "pool=a") })
	move := func(pool string, machines ...*sim.Machine) {
		for _, m := range machines {
			m.SetFacts("inventory", "pool="+pool)
		}
		f.Run(0)
	}
	move("b", f.Machines...)
	f.Run(90 * 24 * time.Hour)
	move("c", f.Machines[0])
	move("b", f.Machines[0])
	move("a", f.Machines[1:]...)
	count(t, f, "label pool=a", 0)
}

func TestTakingBackALaterEditLeavesAHaltStanding(t *testing.T) {
	const bad = oneByOne + "labels: {a: 2}\n"
	f := sim.New(t, 5, oneByOne+"labels: {a: 1}")
	f.Configure(bad)
	canary := count(t, f, "label a=2", 1)[0]
	canary.SetReady(false)
	f.Run(time.Minute)
	f.Configure(bad+"annotations: {note: x}", canary)
	f.Configure(bad, canary)
	f.Run(24 * time.Hour)
	count(t, f, "label a=2", 1)
}

func TestRequiringAFailingCheckMakesOneStandaloneNodeNotReady(t *testing.T) {
	f := sim.New(t, 5, "checks: [{name: a, file: /a}]", func(_ int, m *sim.Machine) {
		m.Node.Status.NodeInfo.KubeletVersion = ""
		m.Fail("a")
	})
	f.Configure("checks: [{name: a, file: /a, required: true}]")
	f.Run(time.Hour)
	count(t, f, "condition Ready=False", 1)
	equal(t, "Nodes that know of the halt", len(waitingFor(f, rollout.Halted)), 4)
}
