package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/test/rig"
)

func TestPauseHoldsEveryKeyThroughARestartAndEndsOnTime(t *testing.T) {
	check := "\nchecks:" + fileCheck("disk", `taint: "disk:NoSchedule", maxNodes: 100%`)
	m := rig.Shared(t).Machine("paused", "labels: {a: old, b: old}"+check)
	m.Write("disk", "")
	a := m.Start()
	m.Muster("pause", m.Name, "--reason", "bad \"inventory\"\x1b[2J").Expect(0, "paused paused")
	a.AwaitLog("Paused by")
	if out := m.Muster("why", m.Name).Expect(0, `by admin with no end: "bad`, "`muster resume paused`"); strings.Contains(out.Stdout, "\x1b") {
		t.Errorf("the reason reached the terminal as it was: %q", out.Stdout)
	}

	m.Edit(rig.Set("label b=drifted"))
	still := m.Always("label a=old", "label b=drifted", "no taint disk:NoSchedule")
	m.Configure("labels: {a: new, b: old}" + check)
	m.Remove("disk")
	a.Stop()
	a = m.Start()
	a.AwaitMetric(1, "muster_check_state", `state="failing"`)
	a.AwaitRise("muster_lease_renewals_total", `result="success"`)
	awaitOutput(m.Rig, "disk - - paused", "nodes", m.Name)
	m.Muster("resume", m.Name, "--dry-run").Expect(0, "resumed (dry run)")
	still()

	m.Muster("pause", m.Name, "--for", "1s").Expect(0)
	m.Await("label a=new", "label b=old", "taint disk:NoSchedule")
	m.Muster("resume", m.Name).Expect(0, "unchanged")
	m.Has("no annotation muster.internal/pause")

	m.Muster("pause", m.Name).Expect(0)
	m.Edit(rig.Set("no label a"))
	m.Muster("resume", m.Name).Expect(0, "resumed")
	m.Await("label a=new")
}

func TestSilenceLiftsATaintAndFreesItsSlot(t *testing.T) {
	m := rig.Shared(t).Machine("silenced", "checks:"+fileCheck("hushed", `condition: Healthy, taint: "disk:NoSchedule", maxNodes: 1`))
	a := m.Start()
	m.Await("taint disk:NoSchedule")
	if event := m.AwaitEvents("Tainted", 1)[0]; event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, "check hushed") {
		t.Errorf("the Event is no warning that names the check: %+v", event)
	}
	awaitOutput(m.Rig, "Agent devel", "why", m.Name, "hushed")
	m.Muster("silence", m.Name, "--check", "hushd", "--for", "1h").Expect(1, `did you mean "hushed"?`)
	m.Muster("silence", m.Name, "--check", "hushed").Expect(1, `"for" not set`)
	m.Has("no annotation silence.muster.internal/hushd", "no annotation silence.muster.internal/hushed")

	m.Muster("silence", m.Name, "--check", "hushed", "--for", "1h", "--reason", "new disk").Expect(0, "silenced silenced")
	m.Await("no taint disk:NoSchedule")
	awaitSlots(m.Rig, "hushed")
	off := m.Always("no taint disk:NoSchedule", "condition Healthy=False")
	a.Stop()
	m.Start().AwaitMetric(1, "muster_check_state", `state="failing"`)
	m.Muster("nodes", m.Name).Expect(0, "hushed(silenced)")
	awaitOutput(m.Rig, "check hushed: failing, silenced", "why", m.Name).Expect(0, "new disk")
	off()

	m.Muster("silence", m.Name, "--check", "hushed", "--for", "0").Expect(0, "unsilenced")
	m.Await("taint disk:NoSchedule")
	m.Muster("silence", m.Name, "--check", "hushed", "--for", "3s").Expect(0)
	m.AwaitEvents("Silenced", 3)
	m.Await("taint disk:NoSchedule")
}

func TestAMalformedOrderIsReportedAndIgnored(t *testing.T) {
	m := rig.Shared(t).Machine("misordered", "labels: {a: b}\nchecks:"+fileCheck("disk", `taint: "disk:NoSchedule", maxNodes: 100%`))
	m.Create(rig.Set("annotation muster.internal/pause=true", `annotation silence.muster.internal/disk={"at":"2020-01-01T00:00:00Z","till":"2999-01-01T00:00:00Z"}`))
	a := m.Start()
	m.Await("label a=b", "taint disk:NoSchedule")
	m.AwaitEvents("AnnotationInvalid", 2)
	equal(t, "malformed", a.Metric("muster_annotations_malformed"), 2)
	m.Muster("nodes", m.Name).Expect(0, "muster.internal/pause is ignored", `unknown field "till"`)
	m.Muster("resume", m.Name).Expect(0, "resumed")
	a.AwaitMetric(1, "muster_annotations_malformed")
}

func TestBadOrdersChangeNothing(t *testing.T) {
	n := rig.Shared(t).Node("unordered").Create()
	for want, args := range map[string][]string{
		"name a Node":              {"pause"},
		"muster resume":            {"pause", n.Name, "--for", "0"},
		"negative":                 {"pause", n.Name, "--for", "-1h"},
		"more than 200 characters": {"pause", n.Name, "--reason", strings.Repeat("é", 201)},
		"is not a name":            {"clear", n.Name, "--check", "a/b"},
		`"" is not a name`:         {"silence", n.Name, "--check", "", "--for", "1h"},
	} {
		n.Muster(args...).Expect(1, want)
	}
	n.Has("no annotation muster.internal/pause")
	n.Muster("pause", n.Name).Expect(0, "no agent has reported lately on unordered")
}

func TestWhyExplainsEachTaintAndWhatWouldLiftIt(t *testing.T) {
	m := rig.Shared(t).Machine("puzzling", `
labels: {tier: gold, owner: muster}
rules: [{when: cpu-count >= 2, taints: ["big=yes:PreferNoSchedule"]}]
checks: [{name: array, exec: [sh, -c, "test -e $DIR/ok || { echo rebuild failed; exit 1; }"], interval: 50ms, until: cleared, taint: "array:NoSchedule", maxNodes: 3}]`)
	m.Create(rig.Set("label tier=silver"))
	m.KeepAlive(m.Name)
	m.Start()
	m.Await("taint array:NoSchedule")
	m.Kubectl("cordon", m.Name)
	m.Await("taint node.kubernetes.io/unschedulable:NoSchedule")
	m.Muster("taint", m.Name, "mine:NoSchedule").Expect(0)

	awaitOutput(m.Rig, "Slot array.", "why", m.Name).Expect(0,
		"taint array:NoSchedule: present Set by muster, for check array Since 20", "Output rebuild failed", "budget array allows 3 Nodes",
		"Ends on `muster clear puzzling --check array`", "`muster silence puzzling --check array --for 1h`",
		"taint big:PreferNoSchedule = yes: present Set by muster, from config Since 20", "config.yaml:4 (cpu-count",
		"the Node is cordoned Ends on `kubectl uncordon`",
		"taint mine:NoSchedule: present Set by another writer", "`muster taint puzzling mine:NoSchedule-`",
		"label tier = gold: conflict")
	m.Muster("why", m.Name, "owner").Expect(0, "label owner = muster: present Set by muster, from config")
	m.Muster("why", m.Name, "aray").Expect(1, `did you mean "array"?`)
	got := decode[fleet.Explanation](t, m.Muster("why", m.Name, "array", "-o", "json").Expect(0))
	if len(got.Findings) != 1 || !strings.Contains(got.Findings[0].Output, "rebuild failed") {
		t.Errorf("the findings about one key are %+v", got.Findings)
	}

	m.Write("ok", "")
	m.Eventually(func() error { // a clear that comes before the probe's next run finds it still failing
		m.Muster("clear", m.Name, "--check", "array").Expect(0, "cleared")
		return rig.Holds(m.Get(), "no taint array:NoSchedule")
	})
}

// ageReport makes a stopped agent's report an hour old.
func ageReport(m *rig.Machine) {
	m.T.Helper()
	m.Kubectl("patch", "lease", "report."+m.Name, "--namespace=muster", "--type=merge",
		fmt.Sprintf(`--patch={"spec":{"renewTime":%q}}`, time.Now().Add(-time.Hour).UTC().Format(metav1.RFC3339Micro)))
}

func TestADeadAgentIsMarkedUntilItIsCleanedUp(t *testing.T) {
	m := rig.Shared(t).Machine("expired", "inventory: racks.csv\nchecks:"+fileCheck("disk", "condition: Healthy"))
	m.Write("racks.csv", "host,rack\nexpired,r1\n")
	a := m.Start()
	hashes := strings.Fields(m.Muster("validate", m.Path("config.yaml")).Expect(0).Stdout)
	awaitOutput(m.Rig, hashes[2]+" "+hashes[5], "nodes", m.Name, "-o", "wide").Expect(0, " ok ")
	m.Await("condition Healthy=False")
	a.Stop()
	ageReport(m)
	m.Muster("nodes", m.Name).Expect(0, "stale")
	m.Muster("why", m.Name).Expect(0, "its agent has stopped reporting")

	m.Muster("cleanup", m.Name).Expect(0)
	m.Has("no annotation muster.internal/state")
	equal(t, "agents", decode[[]fleet.Summary](t, m.Muster("nodes", m.Name, "-o", "json").Expect(0))[0].Agents, []fleet.Agent{})
}
