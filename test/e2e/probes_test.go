package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// appendLine adds a line to one of the host's files.
func appendLine(m *rig.Machine, path, line string) {
	m.T.Helper()
	file, err := os.OpenFile(m.Path("root"+path), os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(m.T, err)
	defer file.Close()
	_, err = file.WriteString(line + "\n")
	rig.Must(m.T, err)
}

// startDecided starts an agent, and waits until it has acted on a verdict of every check.
func startDecided(m *rig.Machine) *rig.Agent {
	m.T.Helper()
	a := m.Start()
	a.AwaitMetric(0, "muster_check_state", `state="undecided"`)
	a.AwaitMetric(0, "muster_keys_skipped", `reason="held"`)
	return a
}

// loggedOnly waits until the agent has logged a verdict, and fails if it has logged another.
func loggedOnly(a *rig.Agent, verdict string) {
	a.T.Helper()
	a.AwaitLog(verdict)
	if log := a.Log(); strings.Count(log, "Check is ") != strings.Count(log, verdict) {
		a.T.Errorf("the log has a verdict other than %q", verdict)
	}
}

// awaitWarnings waits until a component's Warning Events about the Node are
// these, in order. Each is "Reason: message", once for each time that it was posted.
func awaitWarnings(m *rig.Machine, component string, want ...string) {
	m.T.Helper()
	m.Eventually(func() error {
		selector := fmt.Sprintf("source=%s,involvedObject.name=%s,type=%s", component, m.Name, corev1.EventTypeWarning)
		list, err := m.Client.CoreV1().Events("default").List(m.T.Context(), metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return err
		}
		var got []string
		for _, event := range list.Items {
			for range event.Count {
				got = append(got, event.Reason+": "+event.Message)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the warnings are %q, want %q", got, want)
		}
		return nil
	})
}

func TestLoggedFaultLastsUntilItIsCleared(t *testing.T) {
	m := rig.Shared(t).Machine("log-until", `
checks:
  - name: array
    logFile: {path: /var/log/array.log, pattern: rebuild failed}
    until: cleared
    condition: ArrayHealthy
    taint: array:NoSchedule`)
	healthy := []string{"condition ArrayHealthy=True", "no taint array:NoSchedule"}
	broken := []string{"condition ArrayHealthy=False", "taint array:NoSchedule"}
	m.Write("root/var/log/array.log", "md9: rebuild failed, before muster came\n")
	a := startDecided(m)
	m.Await(healthy...)

	appendLine(m, "/var/log/array.log", "md0: rebuild failed")
	m.Await(broken...)
	end := m.Always(broken...)
	a.Process.Stop(os.Kill)
	a = startDecided(m)
	equal(t, "patches after a restart", a.Writes(), 0)
	m.Muster("status", "--address", a.Address).Expect(0, "array failing until cleared", "md0: rebuild failed")
	loggedOnly(a, "Check is failing")
	a.Stop()
	m.Write("root/proc/sys/kernel/random/boot_id", "boot-2\n")
	a = startDecided(m)
	end()

	m.Muster("clear", m.Name, "--check", "array").Expect(0)
	m.Await(healthy...)
	end = m.Always(healthy...)
	a.Stop()
	a = startDecided(m)
	a.Stop()
	end()

	// A line counts although the agent was down. The order is still on the Node, and is not obeyed twice.
	appendLine(m, "/var/log/array.log", "md1: rebuild failed")
	m.Start()
	m.Await(broken...)
	equal(t, "the message", m.Condition("ArrayHealthy").Message, "md1: rebuild failed")
}

func TestLoggedFaultEndsWithItsWindowItsTimeOrTheBoot(t *testing.T) {
	m := rig.Shared(t).Machine("log-ends", `
checks:
  - {name: window, logFile: {path: /var/log/app.log, pattern: slow, count: 2, within: 5s}, condition: Window}
  - {name: timed, logFile: {path: /var/log/app.log, pattern: slow}, until: 5s, condition: Timed}
  - {name: boot, logFile: {path: /var/log/app.log, pattern: slow}, condition: Boot}`)
	m.Write("root/var/log/app.log", "")
	a := startDecided(m)
	appendLine(m, "/var/log/app.log", "slow\nslow")
	m.Await("condition Window=False", "condition Timed=False", "condition Boot=False")
	m.Await("condition Window=True", "condition Timed=True", "condition Boot=False")
	a.Stop()
	m.Write("root/proc/sys/kernel/random/boot_id", "boot-2\n")
	m.Start()
	m.Await("condition Boot=True")
}

func TestNotifyOnlyPostsEachLineOnceAndNeverFails(t *testing.T) {
	m := rig.Shared(t).Machine("log-notify", "checks: [{name: oom, kernelLog: Killed process, notifyOnly: true, reason: Killed}]")
	// Like the kernel's device, this file gives every new reader the same records.
	m.Write("root/dev/kmsg", "3,0,100,-;Killed process 1\n6,1,200,-;eth0: link up\n")
	a := startDecided(m)
	awaitWarnings(m, "muster", "Killed: Killed process 1")
	a.Process.Stop(os.Kill)

	a = startDecided(m)
	appendLine(m, "/dev/kmsg", "3,2,300,-;Killed process 2")
	awaitWarnings(m, "muster", "Killed: Killed process 1", "Killed: Killed process 2")
	a.AwaitMetric(2, "muster_check_matches_total", `check="oom"`)
	a.AwaitMetric(1, "muster_check_state", `state="passing"`)
	loggedOnly(a, "Check is passing")
}

func TestMissingCommandIsUnknownAndHoldsItsTaint(t *testing.T) {
	m := rig.Shared(t).Machine("no-command", `checks: [{name: gpu, exec: [$DIR/smi], interval: 30ms, condition: GPU, taint: "gpu:NoSchedule"}]`)
	m.Start()
	m.Await("condition GPU=Unknown")
	m.Has("no taint gpu:NoSchedule")
	if c := m.Condition("GPU"); c.Reason != "CheckUnknown" || !strings.Contains(c.Message, "smi: no such file") {
		t.Errorf("the condition does not say why: %+v", c)
	}

	m.Write("smi", "#!/bin/sh\nexit 1\n")
	m.Await("condition GPU=False", "taint gpu:NoSchedule")
	end := m.Always("taint gpu:NoSchedule")
	m.Remove("smi")
	m.Await("condition GPU=Unknown")
	end()
	m.Write("smi", "#!/bin/sh\nexit 0\n")
	m.Await("condition GPU=True", "no taint gpu:NoSchedule")
}

func TestUnreadableLogIsUnknownUntilItCanBeRead(t *testing.T) {
	m := rig.Shared(t).Machine("log-unreadable", `
checks:
  - {name: kernel, kernelLog: broken, condition: Kernel, taint: "kernel:NoSchedule", maxNodes: 100%}
  - {name: journal, journal: broken, condition: Journal}
  - {name: app, logFile: {path: /etc/app.log, pattern: broken}, condition: App}`)
	m.Start()
	m.Await("condition Kernel=Unknown", "condition Journal=Unknown", "condition App=Unknown")
	m.Has("no taint kernel:NoSchedule")
	for condition, cause := range map[corev1.NodeConditionType]string{"Kernel": "CAP_SYSLOG", "Journal": "host access", "App": "app.log: no such file"} {
		if message := m.Condition(condition).Message; !strings.Contains(message, cause) {
			t.Errorf("%s does not mention %q: %s", condition, cause, message)
		}
	}
	m.Write("root/dev/kmsg", "")
	m.Write("root/etc/app.log", "broken from the first line\n")
	m.Await("condition Kernel=True", "condition App=False")
}

func TestFirstResultDecidesAfterAReboot(t *testing.T) {
	m := rig.Shared(t).Machine("first-result", "checks:"+fileCheck("disk", `failureThreshold: 1000000, condition: Disk, taint: "disk:NoSchedule", maxNodes: 100%`))
	m.Write("disk", "")
	a := m.Start()
	m.Await("condition Disk=True")
	a.Stop()
	m.Remove("disk")
	m.Write("root/proc/sys/kernel/random/boot_id", "boot-2\n")
	m.Start()
	m.Await("condition Disk=False", "taint disk:NoSchedule")
}

func TestImportedLogMonitorKeepsItsEventsAndMetrics(t *testing.T) {
	m := rig.Shared(t).Machine("log-monitor", `
npdPlugins: [array.json]
checks: [{name: rebuild-failed, taint: "array:NoSchedule", maxNodes: 100%}]`)
	m.Write("array.json", `{"plugin": "filelog", "logPath": "/var/log/array.log", "lookback": "1h", "source": "array",
		"pluginConfig": {"timestamp": "^\\S+", "timestampFormat": "2006-01-02T15:04:05Z07:00", "message": "^\\S+ (.*)"},
		"conditions": [{"type": "ArrayBroken", "reason": "ArrayFine", "message": "array is fine"}],
		"rules": [
			{"type": "temporary", "reason": "SlowDisk", "pattern": "disk \\d+ is slow"},
			{"type": "permanent", "condition": "ArrayBroken", "reason": "RebuildFailed", "pattern": "rebuild began\\nrebuild failed.*"}]}`)
	m.Write("root/var/log/array.log", "2001-01-01T00:00:00Z disk 0 is slow\n")
	log := func(messages ...string) {
		for _, message := range messages {
			appendLine(m, "/var/log/array.log", time.Now().Format(time.RFC3339)+" "+message)
		}
	}
	healthy := []string{"condition ArrayBroken=False", "no taint array:NoSchedule"}
	broken := []string{"condition ArrayBroken=True", "taint array:NoSchedule"}
	gauge := []string{`type="ArrayBroken"`, `reason="RebuildFailed"`}
	a := startDecided(m)
	m.Await(healthy...)
	if _, page := a.Get("/metrics"); !strings.Contains(page, `problem_counter{reason="SlowDisk"} 0`) {
		t.Errorf("problem_counter does not start at 0:\n%s", page)
	}

	log("disk 1 is slow again", "disk 2 is slow")
	warnings := []string{"SlowDisk: disk 2 is slow"}
	awaitWarnings(m, "array", warnings...)
	log("rebuild began", "rebuild failed: md0")
	m.Await(broken...)
	warnings = append(warnings, `RebuildFailed: Node condition ArrayBroken is now: True, reason: RebuildFailed, message: "rebuild began\nrebuild failed: md0"`)
	awaitWarnings(m, "array", warnings...)
	a.AwaitMetric(1, "problem_counter", `reason="SlowDisk"`)
	a.AwaitMetric(1, "problem_counter", `reason="RebuildFailed"`)
	a.AwaitMetric(1, "problem_gauge", gauge...)

	// Each new process reads the same lines again.
	end := m.Always(broken...)
	a.Process.Stop(os.Kill)
	a = startDecided(m)
	a.AwaitMetric(1, "problem_gauge", gauge...)
	end()
	m.Muster("clear", m.Name, "--check", "rebuild-failed").Expect(0)
	m.Await(healthy...)
	a.AwaitMetric(0, "problem_gauge", gauge...)
	end = m.Always(healthy...)
	a.Stop()
	startDecided(m)
	log("disk 3 is slow")
	awaitWarnings(m, "array", append(warnings, "SlowDisk: disk 3 is slow")...)
	end()
}

func TestShippedCheckTakesATaintInTwoLines(t *testing.T) {
	shipped := filepath.Join(cluster.Root(), "checks")
	m := rig.Shared(t).Machine("shipped", fmt.Sprintf(`
include: [%[1]s/kernel.yaml, %[1]s/nvidia.yaml]
checks:
  - name: filesystem
    taint: example.com/filesystem:NoSchedule`, shipped))
	m.Write("root/dev/kmsg", "")
	rig.Must(t, os.MkdirAll(m.Path("root/sys/bus/pci/devices"), 0o755))
	startDecided(m)
	m.Await("condition FilesystemsHealthy=True", "condition KernelStable=True", "no condition GPUHealthy")
	appendLine(m, "/dev/kmsg", "2,0,100,-;EXT4-fs (sda1): Remounting filesystem read-only")
	m.Await("condition FilesystemsHealthy=False", "taint example.com/filesystem:NoSchedule", "condition KernelStable=True")
}

func TestImportedConditionHasItsFirstLinesWordsAndTime(t *testing.T) {
	m := rig.Shared(t).Machine("log-lookback", "npdPlugins: ['*.json']")
	m.Write("pump.json", `{"plugin": "kmsg", "lookback": "100000h", "source": "pump",
		"conditions": [{"type": "Dry", "reason": "Wet"}, {"type": "Hot", "reason": "Cool"}],
		"rules": [
			{"type": "permanent", "condition": "Dry", "reason": "Stopped", "pattern": "pump jammed"},
			{"type": "permanent", "condition": "Dry", "reason": "Stopped", "pattern": "pump \\d stopped"},
			{"type": "permanent", "condition": "Hot", "reason": "Warm", "pattern": "heat.*"},
			{"type": "permanent", "condition": "Hot", "reason": "Burning", "pattern": "heat 9"}]}`)
	// These are from the first seconds after boot.
	m.Write("root/dev/kmsg", "3,0,1000000,-;pump 1 stopped\n3,1,2000000,-;pump 2 stopped\n3,2,3000000,-;pump jammed\n3,3,4000000,-;heat 9\n")
	a := startDecided(m)
	m.Await("condition Dry=True", "condition Hot=True")
	dry, hot := m.Condition("Dry"), m.Condition("Hot")
	equal(t, "the first line", dry.Message, "pump 1 stopped")
	equal(t, "the later rule", hot.Reason, "Burning")
	if apart := hot.LastTransitionTime.Sub(dry.LastTransitionTime.Time); apart != 3*time.Second {
		t.Errorf("the conditions changed %v apart, and their lines are 3s apart", apart)
	}
	a.AwaitMetric(1, "problem_counter", `reason="Burning"`)
	a.AwaitMetric(1, "problem_counter", `reason="Warm"`)
	a.AwaitMetric(1, "problem_counter", `reason="Stopped"`)
}
