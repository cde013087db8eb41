package rollout_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/test/sim"
)

const (
	oneByOne = "rollout: {maxNodes: 1, soak: 10m}\n"
	soak     = 10 * time.Minute
	disk     = "checks: [{name: disk, file: /a, taint: 'disk:NoSchedule', condition: DiskOK}]\n"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// count checks how many Nodes have a key.
func count(t *testing.T, f *sim.Fleet, key string, want int) []*sim.Machine {
	t.Helper()
	equal(t, "Nodes with "+key, len(f.With(key)), want)
	return f.With(key)
}

func waitingFor(f *sim.Fleet, reason rollout.Reason) (machines []*sim.Machine) {
	for _, m := range f.Machines {
		if !m.Down && m.Decision.Rollout.For == reason {
			machines = append(machines, m)
		}
	}
	return machines
}

func inRack(i int, m *sim.Machine) { m.SetFacts("inventory", fmt.Sprint("rack=r", i%2)) }

func approve(f *sim.Fleet, now bool, only ...*sim.Machine) {
	f.Now = f.Now.Add(time.Second)
	approval := turns.Approval{At: f.Now, Now: now}
	for _, m := range f.Machines {
		switch wait := rules.RolloutOf(m.Node, "").Wait; {
		case len(only) == 0 && wait.Edit != turns.HostEdit:
			approval.Edits = append(approval.Edits, wait.Edit)
		case len(only) == 0 || slices.Contains(only, m):
			approval.Waits = append(approval.Waits, wait.ID)
		}
	}
	f.Orders.Approvals = append(f.Orders.Approvals, approval)
	f.Run(0)
}

func annotate(m *sim.Machine, name, value string) {
	m.Node = m.Node.DeepCopy()
	m.Node.Annotations[name] = value
}

func TestWithNoOptionOneCanaryGoesFirstAndThenATwentiethAtATime(t *testing.T) {
	f := sim.New(t, 100, "taints: ['keep-off:NoSchedule']")
	f.Configure("labels: {open: x}")
	count(t, f, "label open", 1)
	f.Run(59 * time.Second)
	count(t, f, "label open", 1)
	f.Run(time.Second)
	count(t, f, "label open", 6)
	count(t, f, "taint keep-off:NoSchedule", 94)
	f.Run(time.Hour)
	count(t, f, "taint keep-off:NoSchedule", 0)
	equal(t, "Leases left, which is the canary's word", len(f.Claims), 1)
}

func TestWhichEditsLandAtOnce(t *testing.T) {
	const before = oneByOne + "budgets: {b: {maxNodes: 2}}\nlabels: {a: 1}\nannotations: {note: x}\nrules: [{when: label-never, taints: 'r:NoSchedule', budget: b}]\n" + disk
	edit := strings.NewReplacer
	for name, c := range map[string]struct {
		edit     *strings.Replacer
		harmless bool
	}{
		"a comment":                      {edit("labels:", "# why\nlabels:"), true},
		"a new label":                    {edit("a: 1", "a: 1, b: 2"), true},
		"a new role":                     {edit("a: 1", "a: 1, node-role.kubernetes.io/db: ''"), true},
		"a new resource":                 {edit("labels:", "resources: {example.com/d: 1}\nlabels:"), true},
		"a new check that passes":        {edit("checks: [", "checks: [{name: b, file: /b, condition: B, taint: 'b:NoExecute'}, "), true},
		"a check's new timeout":          {edit("file: /a", "file: /a, timeout: 1s"), true},
		"a tighter cap":                  {edit("b: {maxNodes: 2}", "b: {maxNodes: 1}"), true},
		"a longer soak":                  {edit("10m", "11m"), true},
		"a changed label":                {edit("a: 1", "a: 2"), false},
		"a changed annotation":           {edit("note: x", "note: y"), false},
		"a removed label":                {edit("a: 1", "b: 1"), false},
		"a new taint":                    {edit("labels:", "taints: ['t:PreferNoSchedule']\nlabels:"), false},
		"a label that moves traffic":     {edit("a: 1", "a: 1, node.kubernetes.io/exclude-from-external-load-balancers: ''"), false},
		"a removed condition":            {edit(", condition: DiskOK", ""), false},
		"a dropped rollout":              {edit(oneByOne, ""), false},
		"an empty rollout":               {edit(oneByOne, "rollout: {}\n"), false},
		"no limit":                       {edit("maxNodes: 1, soak: 10m", "maxNodes: 100%"), false},
		"a shorter soak":                 {edit("10m", "9m"), false},
		"a rollout in each rack":         {edit("10m", "10m, per: rack"), false},
		"a raised budget":                {edit("b: {maxNodes: 2}", "b: {maxNodes: 3}"), false},
		"a rule that loses its budget":   {edit(", budget: b", ""), false},
		"a check's cap over the default": {edit("file: /a", "file: /a, maxNodes: 11%"), false},
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.New(t, 5, before)
			f.Configure(c.edit.Replace(before))
			waiting := map[bool]int{true: 0, false: 4}[c.harmless]
			equal(t, "Nodes that wait", len(waitingFor(f, rollout.ItsTurn)), waiting)
			f.Run(soak - time.Second)
			equal(t, "Nodes that wait through the old soak", len(waitingFor(f, rollout.ItsTurn)), waiting)
			f.Run(time.Second)
			equal(t, "Nodes that wait after it", len(waitingFor(f, rollout.ItsTurn)), max(0, waiting-1))
		})
	}
}

func TestAnEditLandsWhole(t *testing.T) {
	f := sim.New(t, 3, oneByOne+"labels: {rack: r1}\ntaints: ['old:NoSchedule']\nrules: [{when: label-rack = r2, labels: {moved: x}}]")
	f.OnWrite = func(m *sim.Machine, _ *corev1.Node) {
		has := []bool{m.Has("label rack=r2"), m.Has("label moved"), m.Has("label added"), m.Has("taint new:NoSchedule"), !m.Has("taint old:NoSchedule"), m.Has("condition DiskOK")}
		if len(slices.Compact(slices.Clone(has))) > 1 {
			t.Errorf("%s shows part of the edit: %v", m.Node.Name, has)
		}
	}
	f.Configure(oneByOne + "labels: {rack: r2, added: x}\ntaints: ['new:NoSchedule']\nrules: [{when: label-rack = r2, labels: {moved: x}}]\n" + disk)
	count(t, f, "label moved", 1)
	f.Run(2 * soak)
	count(t, f, "label moved", 3)
}

func TestWhileItWaitsANodeRepairsDriftAndItsOtherChecksGoOn(t *testing.T) {
	const rest = disk + "resources: {example.com/d: 1}\n"
	f := sim.New(t, 2, oneByOne+rest+"labels: {a: 1, same: x, gone: x}")
	f.Configure(oneByOne + rest + "labels: {a: 2, same: x}")
	m := waitingFor(f, rollout.ItsTurn)[0]

	for _, drift := range []map[string]string{nil, {"a": "2", "same": "y", "gone": "y"}} {
		m.Node = m.Node.DeepCopy()
		m.Node.Labels, m.Node.Status.Capacity = drift, nil
		f.Run(0)
		equal(t, "labels", m.Node.Labels, map[string]string{"a": "1", "same": "x", "gone": "x"})
		equal(t, "the resource", m.Has("resource example.com/d=1") && len(m.Node.Status.Capacity) == 1, true)
	}
	m.Fail("disk")
	f.Run(0)
	equal(t, "tainted", m.Has("taint disk:NoSchedule"), true)
	m.Fail()
	f.Run(0)
	equal(t, "tainted", m.Has("taint disk:NoSchedule"), false)
}

func TestDriftAcrossAnUpgradeIsNoPartOfIt(t *testing.T) {
	f := sim.New(t, 3, oneByOne+"labels: {a: 1}")
	for _, m := range f.Machines {
		m.Node, m.Version = m.Node.DeepCopy(), "v2"
		m.Node.Labels["a"] = "drifted"
	}
	f.Run(0)
	count(t, f, "label a=1", 3)
}

func TestANewCheckThatFailsEverywhereReachesOneNodeAndHalts(t *testing.T) {
	f := sim.New(t, 10, "", func(_ int, m *sim.Machine) { m.Fail("disk") })
	f.Configure(disk)
	f.Run(24 * time.Hour)
	canary := count(t, f, "taint disk:NoSchedule", 1)[0]
	count(t, f, "condition DiskOK", 1)
	equal(t, "causes", canary.Decision.Rollout.Causes, []turns.Cause{"disk"})
	waiting := waitingFor(f, rollout.Halted)
	equal(t, "Nodes that know of the halt", len(waiting), 9)
	equal(t, "the check on trial", waiting[0].Decision.Checks[0].Describe(), "failing, on trial")

	// A halt blocks no other edit, and a waiver is for every Node.
	other := waiting[0]
	f.Configure("taints: ['other:NoSchedule']", other)
	equal(t, "the other edit has landed", other.Has("taint other:NoSchedule"), true)
	edit := canary.Decision.Rollout.Took
	f.Orders.Waivers = []turns.Waiver{{Edit: edit, Cause: "disk", Until: f.Now.Add(time.Hour)}}
	f.Run(time.Hour)
	count(t, f, "condition DiskOK=False", 9)
	count(t, f, "taint disk:NoSchedule", 1)
}

func TestAnEditWaitsUntilItsChecksHaveDecided(t *testing.T) {
	f := sim.New(t, 3, "", func(_ int, m *sim.Machine) { m.Verdict = func(config.Check) check.State { return check.Undecided } })
	f.Configure(disk + "labels: {a: 1}")
	equal(t, "Nodes on trial", len(waitingFor(f, rollout.Trial)), 3)
	count(t, f, "label a", 0)
	for _, m := range f.Machines {
		m.Fail()
	}
	f.Run(0)
	count(t, f, "label a", 3)
}

func TestAGateNeverWaits(t *testing.T) {
	f := sim.New(t, 3, oneByOne+"labels: {a: 1}", func(_ int, m *sim.Machine) {
		m.Node.Spec.Taints = []corev1.Taint{{Key: "starting", Effect: corev1.TaintEffectNoSchedule}}
	})
	f.Configure(oneByOne + "labels: {a: 2}\nchecks: [{name: up, file: /a, gate: boot, taint: 'starting:NoSchedule'}]")
	count(t, f, "label a=2", 1)
	count(t, f, "taint starting:NoSchedule", 0)
}

func TestRemovingAFailingCheckWaitsItsTurn(t *testing.T) {
	uncapped := strings.Replace(disk, "DiskOK", "DiskOK, maxNodes: 100%", 1)
	f := sim.New(t, 3, oneByOne+uncapped, func(_ int, m *sim.Machine) { m.Fail("disk") })
	f.Configure(oneByOne)
	waiting := count(t, f, "taint disk:NoSchedule", 2)
	annotate(waiting[0], orders.SilenceAnnotation("disk"), orders.Order{At: f.Now, Until: f.Now.Add(time.Hour)}.Encode())
	f.Run(0)
	count(t, f, "taint disk:NoSchedule", 1)
	f.Run(2 * soak)
	count(t, f, "condition DiskOK", 0)
}

func TestHostsEditsArePacedInTheGroupThatTheNodeWasIn(t *testing.T) {
	f := sim.New(t, 6, "rollout: {maxNodes: 1, soak: 10m, per: rack}\ninventory: i.csv\nlabels: {rack: '${inventory-rack}'}", inRack)
	for i, m := range f.Machines {
		m.SetFacts("inventory", fmt.Sprint("rack=new", i))
	}
	f.Run(0)
	count(t, f, "label rack=r0", 2)
	count(t, f, "label rack=r1", 2)
}

func TestFlagsAndAttributeFilesAreEditsAndHardwareIsNot(t *testing.T) {
	const text = oneByOne + "labels: {cpus: '${cpu-count}', a: 1}"
	for name, c := range map[string]struct {
		change  func(*sim.Fleet, *sim.Machine)
		key     string
		reached int
	}{
		"a flag": {func(f *sim.Fleet, m *sim.Machine) {
			m.Config = f.Load(text, func(flags *config.Flags) { flags.Labels = []string{"a=2"} })
		}, "label a=2", 1},
		"an attribute": {func(_ *sim.Fleet, m *sim.Machine) { m.SetFacts("attribute", "zone=b") }, "label " + config.DefaultAttributePrefix + "zone=b", 1},
		"a CPU":        {func(_ *sim.Fleet, m *sim.Machine) { m.SetFacts("cpu", "count=4") }, "label cpus=4", 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.New(t, 3, text, func(_ int, m *sim.Machine) {
				m.SetFacts("cpu", "count=8")
				m.SetFacts("attribute", "zone=a")
			})
			for _, m := range f.Machines {
				c.change(f, m)
			}
			f.Run(0)
			count(t, f, c.key, c.reached)
		})
	}
}

func TestHarmThatCannotBeSeenAtFirstStillTakesTurns(t *testing.T) {
	f := sim.New(t, 3, oneByOne, func(_ int, m *sim.Machine) {
		m.Facts["pci"] = facts.Source{Name: "pci", Err: errors.New("input/output error")}
	})
	f.Configure(oneByOne + "labels: {a: 1}\nrules: [{when: pci-10de.present, taints: 'gpu:NoSchedule'}]")
	count(t, f, "label a", 3)
	for _, m := range f.Machines {
		m.SetFacts("pci", "10de.present=true")
	}
	f.Run(0)
	count(t, f, "taint gpu:NoSchedule", 1)
}

func TestAnEvictionThatNothingCapsNeedsAPerson(t *testing.T) {
	const evicts, taint = oneByOne + "rules: [{when: cpu-count < 8, taints: 'small:NoExecute'}]", "taint small:NoExecute"
	f := sim.New(t, 4, oneByOne, func(i int, m *sim.Machine) { m.SetFacts("cpu", fmt.Sprint("count=", 4+4*(i/2))) })
	f.Configure(evicts)
	f.Run(time.Hour)
	equal(t, "Nodes that wait for approval", len(waitingFor(f, rollout.Approval)), 2)
	approve(f, false)
	count(t, f, taint, 1)
	f.Run(2 * soak)
	count(t, f, taint, 2)

	// That approval covers neither a changed fact nor a revert.
	f.Machines[3].SetFacts("cpu", "count=1")
	f.Run(2 * time.Hour)
	count(t, f, taint, 2)
	approve(f, true, f.Machines[3])
	count(t, f, taint, 3)
	f.Configure(oneByOne)
	approve(f, true)
	count(t, f, taint, 0)
	f.Configure(evicts)
	f.Run(time.Minute)
	equal(t, "Nodes that wait for approval", len(waitingFor(f, rollout.Approval)), 3)
	approve(f, false)
	count(t, f, taint, 3)
}

func TestAManualRolloutGivesTurnsOnlyToWhatWasApproved(t *testing.T) {
	const manual = "rollout: {manual: true}\n"
	f := sim.New(t, 3, manual+"labels: {a: 1}")
	f.Configure("labels: {a: 2}") // which also drops manual
	f.Run(time.Hour)
	count(t, f, "label a=2", 0)
	approve(f, false, f.Machines[1])
	f.Run(time.Hour)
	equal(t, "what has landed", count(t, f, "label a=2", 1)[0].Node.Name, "n1")

	f.Configure(manual+"labels: {a: 3}", f.Machines[0])
	f.Orders.Pause = &orders.Order{At: f.Now}
	approve(f, false)
	f.Configure(manual+"labels: {a: 4}", f.Machines[0])
	f.Run(time.Hour)
	count(t, f, "label a=2", 1)
	f.Orders.Pause = nil
	f.Run(time.Hour)
	count(t, f, "label a=2", 2)
	equal(t, "the later edit", f.Machines[0].Decision.Rollout.For, rollout.Approval)
}

func TestWithNoLimitThereIsNoTurnNoApprovalAndNoLease(t *testing.T) {
	const unlimited = "rollout: {maxNodes: 100%}\n"
	f := sim.New(t, 3, unlimited, func(_ int, m *sim.Machine) { m.Refused = true })
	f.Configure(unlimited + "taints: ['all:NoExecute']")
	count(t, f, "taint all:NoExecute", 3)
}

func TestAnAgentThatIsRefusedTheLeasesHoldsTheEditUntilItsNodeIsAnnotated(t *testing.T) {
	f := sim.New(t, 2, "labels: {a: 1}")
	refused, other := f.Machines[0], f.Machines[1]
	refused.Refused, f.Orders.Pause = true, &orders.Order{At: f.Now}
	f.Configure("labels: {a: 2}")
	equal(t, "what it waits for", refused.Decision.Rollout.For, rollout.Access)
	for _, m := range f.Machines {
		annotate(m, rollout.ApprovedAnnotation, rules.RolloutOf(m.Node, "").Wait.ID)
	}
	f.Run(0)
	equal(t, "landed", []bool{refused.Has("label a=2"), other.Has("label a=2")}, []bool{true, false})
}

func TestAFirstInstallIsPacedAndANewNodeIsNot(t *testing.T) {
	for age, want := range map[time.Duration]int{time.Minute: 3, time.Hour: 1} {
		f := sim.New(t, 3, "")
		for _, m := range f.Machines {
			m.Node.Annotations, m.Node.CreationTimestamp.Time = nil, f.Now.Add(-age)
		}
		f.Configure("taints: ['t:NoSchedule']")
		count(t, f, "taint t:NoSchedule", want)
	}
}

func TestAnEditWaitsForANewCheckThatOnlyARuleReads(t *testing.T) {
	f := sim.New(t, 3, "", func(_ int, m *sim.Machine) { m.Verdict = func(config.Check) check.State { return check.Undecided } })
	f.Configure("labels: {a: 1}\nchecks: [{name: c, file: /a}]\nrules: [{when: check-c = false, labels: {sick: x}}]")
	count(t, f, "label a", 0)
}

func TestAPauseOverrulesAnEarlierApprovalToLandAtOnce(t *testing.T) {
	f := sim.New(t, 5, oneByOne+"labels: {a: 1}")
	f.Configure(oneByOne+"labels: {a: 2}", f.Machines[:2]...)
	approve(f, true)
	f.Run(time.Second)
	f.Orders.Pause = &orders.Order{At: f.Now}
	f.Configure(oneByOne + "labels: {a: 2}")
	count(t, f, "label a=2", 2)
	approve(f, true)
	count(t, f, "label a=2", 5)
}

func TestABudgetOfEveryNodeIsNoCapOnAnEviction(t *testing.T) {
	for _, text := range []string{
		"budgets: {all: {maxNodes: 100%}}\nrules: [{hosts: ['*'], taints: 'k:NoExecute', budget: all}]",
		"checks: [{name: a, file: /a, taint: 'k:NoExecute', maxNodes: 100%}]",
	} {
		f := sim.New(t, 3, "")
		f.Configure(text)
		equal(t, "Nodes that wait for approval", len(waitingFor(f, rollout.Approval)), 3)
	}
}
