package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster/muster/test/rig"
)

// fileCheck passes while the file of its name exists.
func fileCheck(name, fields string) string {
	return fmt.Sprintf("\n  - {name: %[1]s, file: %[1]s, interval: 30ms, %s}", name, fields)
}

func TestCheckDrivesConditionTaintFactAndReady(t *testing.T) {
	m := rig.Shared(t).Machine("checked", "labels: {disk: '${check-disk}'}\nchecks:"+
		fileCheck("disk", `condition: DiskHealthy, taint: "disk:NoSchedule", maxNodes: 100%, required: true`))
	m.Write("disk", "")
	a := m.Start()
	healthy := []string{"condition DiskHealthy=True", "condition Ready=True", "no taint disk:NoSchedule", "label disk=true"}
	m.Await(healthy...)

	m.Remove("disk")
	m.Await("condition DiskHealthy=False", "condition Ready=False", "taint disk:NoSchedule", "label disk=false")
	if c := m.Condition("DiskHealthy"); c.Reason != "DiskFailed" || !strings.Contains(c.Message, "no such file") {
		t.Errorf("the condition does not say why: %+v", c)
	}
	a.AwaitMetric(5, "muster_keys_owned") // the taint is the fifth, and is reported after it lands
	m.Muster("status", "--address", a.Address).Expect(0, "Mode standalone", "disk failing", "taint disk:NoSchedule in-sync")
	m.Muster("nodes", m.Name).Expect(0, "checked checked False muster linux")

	m.Write("disk", "")
	m.Await(healthy...)
	m.Remove("disk")
	m.Await("taint disk:NoSchedule")
	m.Configure("")
	m.Await("no condition DiskHealthy", "no taint disk:NoSchedule", "condition Ready=True")
}

func TestRestartDuringAFaultHoldsUntilTheCheckDecides(t *testing.T) {
	// The probe answers only when told to.
	m := rig.Shared(t).Machine("undecided", `
checks:
  - name: slow
    exec: [sh, -c, "until [ -e $DIR/go ]; do sleep 0.05; done; [ -e $DIR/ok ]"]
    interval: 30ms
    timeout: 5m
    condition: Slow
    taint: slow:NoSchedule`)
	m.Write("go", "")
	a := m.Start()
	m.Await("taint slow:NoSchedule", "condition Slow=False")
	since := m.Condition("Slow").LastTransitionTime
	end := m.Always("taint slow:NoSchedule", "condition Slow=False")
	a.Stop()

	m.Remove("go")
	a = m.Start()
	a.AwaitMetric(2, "muster_keys_skipped", `reason="held"`)
	m.Write("go", "")
	a.AwaitMetric(0, "muster_keys_skipped", `reason="held"`)
	end()
	equal(t, "the transition time", m.Condition("Slow").LastTransitionTime, since)
	equal(t, "patches", a.Writes(), 0)
}

func TestCheckThatNeverDecidesDoesNotPinASharedTaint(t *testing.T) {
	const shared = `condition: Healthy, taint: "sick:NoSchedule", maxNodes: 1`
	m := rig.Shared(t).Machine("sharing", "checks:"+fileCheck("sharer", shared)+"\n  - {name: silent, nodeCondition: NeverReported, "+shared+"}")
	m.Start()
	m.Await("taint sick:NoSchedule", "condition Healthy=False")
	m.Write("sharer", "")
	m.Await("no taint sick:NoSchedule", "condition Healthy=True")
	awaitSlots(m.Rig, "sharer")
}

func TestAdminsIdenticalTaintOutlivesRecovery(t *testing.T) {
	m := rig.Shared(t).Machine("admin-first", "checks:"+fileCheck("disk", `condition: Disk, taint: "disk:NoSchedule", maxNodes: 100%`))
	m.Create(rig.Set("taint disk:NoSchedule"))
	m.Start()
	m.Await("condition Disk=False")
	m.Write("disk", "")
	m.Await("condition Disk=True")
	m.Has("taint disk:NoSchedule")
}

func TestCheckFollowsAnotherWritersCondition(t *testing.T) {
	m := rig.Shared(t).Machine("follows", `
checks: [{name: kernel, nodeCondition: {type: KernelDeadlock, healthy: "False"}, interval: 1h, taint: "kernel:NoSchedule", maxNodes: 100%}]`)
	m.Create(rig.Set("condition KernelDeadlock=False"))
	m.Start()
	m.EditStatus(rig.Set("condition KernelDeadlock=True"))
	m.Await("taint kernel:NoSchedule")
	m.EditStatus(rig.Set("condition KernelDeadlock=False"))
	m.Await("no taint kernel:NoSchedule")
}

func TestNodeProblemDetectorPluginBecomesACondition(t *testing.T) {
	m := rig.Shared(t).Machine("npd", "npdPlugins: [ntp.json]")
	m.Write("ntp.json", fmt.Sprintf(`{"plugin":"custom","source":"ntp","pluginConfig":{"invoke_interval":"30ms"},
		"conditions":[{"type":"NTPProblem","reason":"NTPIsUp","message":"ntp is up"}],
		"rules":[{"type":"permanent","condition":"NTPProblem","reason":"NTPIsDown","path":"/bin/sh","args":[%q]}]}`, m.Path("ntp.sh")))
	m.Write("ntp.sh", "exit 0")
	m.Start()
	m.Await("condition NTPProblem=False")
	m.Write("ntp.sh", "echo no peers; exit 1")
	m.Await("condition NTPProblem=True")
	c := m.Condition("NTPProblem")
	equal(t, "reason and message", c.Reason+": "+c.Message, "NTPIsDown: no peers")
	m.Write("ntp.sh", "exit 7")
	m.Await("condition NTPProblem=Unknown")
}

func TestOnceDecidesOnOneResult(t *testing.T) {
	m := rig.Shared(t).Machine("once", "checks:"+fileCheck("disk", `taint: "disk:NoSchedule", maxNodes: 1000`))
	m.Do("plan").Expect(2, "+ taint disk:NoSchedule")
	m.Do("run", "--once").Expect(0)
	m.Has("taint disk:NoSchedule")
	m.Write("disk", "")
	m.Do("run", "--once").Expect(0)
	m.Has("no taint disk:NoSchedule")
	equal(t, "slots", slots(m.Rig, "muster.internal/holder=once"), nil)
}

func TestGateClosesOnCreationAndOnEachBoot(t *testing.T) {
	config := "checks:" + fileCheck("boot", `gate: boot, taint: "boot:NoSchedule"`) + fileCheck("once", `gate: once, taint: "once:NoSchedule"`)
	m := rig.Shared(t).Machine("gated", config)
	a := m.Start()
	m.Has("taint boot:NoSchedule", "taint once:NoSchedule")
	equal(t, "taints patched in after creation", a.Metric("muster_changes_total", `kind="taint"`), 2)
	m.Muster("nodes", m.Name).Expect(0, "boot,once")
	m.Write("boot", "")
	m.Write("once", "")
	open := []string{"no taint boot:NoSchedule", "no taint once:NoSchedule"}
	m.Await(open...)

	// Open gates outlast a failure, a reload and a restart.
	end := m.Always(open...)
	m.Remove("boot")
	m.Remove("once")
	a.AwaitMetric(2, "muster_check_state", `state="failing"`)
	m.Configure(strings.ReplaceAll(config, "30ms", "40ms") + "\nlabels: {reloaded: ''}")
	m.Await("label reloaded")
	a.Stop()
	a = m.Start()
	a.AwaitMetric(2, "muster_check_state", `state="failing"`)
	m.Muster("wait", "--gates", "--address", a.Address).Expect(0)
	a.Stop()
	end()

	m.Write("root/proc/sys/kernel/random/boot_id", "boot-2\n")
	m.Start()
	m.Has("taint boot:NoSchedule", "no taint once:NoSchedule")

	m.Delete()
	m.Await("taint boot:NoSchedule", "taint once:NoSchedule")
}

func TestNewGateOnlyLiftsAndAlsoLiftsLate(t *testing.T) {
	m := rig.Shared(t).Machine("new-gate", "checks:"+fileCheck("cni", `gate: boot, taint: "cni=down:NoSchedule"`))
	m.Create()
	a := m.Start()
	a.AwaitMetric(1, "muster_check_state", `state="failing"`)
	m.Has("no taint cni:NoSchedule")
	a.AwaitMetric(0, "muster_gate_closed")

	m.Edit(rig.Set("taint cni:NoSchedule=down"))
	a.AwaitMetric(1, "muster_gate_closed")
	m.Write("cni", "")
	m.Await("no taint cni:NoSchedule")
	m.Edit(rig.Set("taint cni:NoSchedule=down"))
	m.Await("no taint cni:NoSchedule")

	m.Edit(rig.Set("taint cni:NoSchedule=other"))
	m.Do("plan").Expect(0)
	m.Has("taint cni:NoSchedule=other")
}

func TestWaitNeedsNoAPIServer(t *testing.T) {
	m := rig.Shared(t).Machine("offline", "checks:"+fileCheck("storage", `gate: boot, taint: "s:NoSchedule"`)+fileCheck("other", "condition: Other"))
	m.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	a := m.Spawn()
	wait := func(args ...string) rig.Output {
		return m.Muster(append([]string{"wait", "--address", a.Address}, args...)...)
	}
	a.AwaitMetric(2, "muster_check_state", `state="failing"`)
	wait("storage", "--timeout", "2s").Expect(2, "timed out waiting for storage", "no such file")
	wait("storge").Expect(1, "storage")
	m.Write("storage", "")
	wait("storage").Expect(0)
	wait("--gates").Expect(0)
	wait("--timeout", "2s").Expect(2, "other")
}
