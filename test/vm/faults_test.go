//go:build vm

package vm_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/rig"
)

const config = `
apiVersion: muster.internal/v1
include: [/usr/share/muster/checks/kernel.yaml, /usr/share/muster/checks/hardware.yaml, /usr/share/muster/checks/nvme.yaml]
npdPlugins: [monitor.json]
checks:
  - name: filesystem
    taint: example.com/filesystem:NoSchedule
  - {name: started, file: /run/started, interval: 500ms, gate: boot, taint: "example.com/starting:NoSchedule"}
  - {name: data, mount: {path: /data, writable: true}, interval: 500ms, condition: DataWritable}
  - {name: clock, clock: {maxOffset: 1s}, interval: 500ms, condition: ClockSynchronized}
  - {name: array, kernelLog: {pattern: rebuild failed}, until: cleared, condition: ArrayHealthy}` + hardwareChecks

const monitor = `{"plugin": "kmsg", "source": "disks", "lookback": "1h",
  "conditions": [{"type": "DiskStopped", "reason": "DiskWrites", "message": "the disk takes writes"}],
  "rules": [{"type": "permanent", "condition": "DiskStopped", "reason": "DiskReadOnly", "pattern": "filesystem read-only"}]}`

const (
	tainted    = "taint example.com/filesystem:NoSchedule"
	gateClosed = "taint example.com/starting:NoSchedule"
)

var (
	sound  = []string{"no " + tainted, "condition FilesystemsHealthy=True", "condition DataWritable=True", "condition DiskStopped=False"}
	broken = []string{tainted, "condition FilesystemsHealthy=False", "condition DataWritable=False", "condition DiskStopped=True"}
)

// A boot is slow, so one machine goes through all its faults in turn.
func TestRealFaultsFromBootToReboot(t *testing.T) {
	g := boot(rig.Private(t), "guest", map[string]string{"config.yaml": config, "monitor.json": monitor})
	for _, step := range []struct {
		name string
		run  func(*guest)
	}{
		{"a sound machine opens its gate", startsSound},
		{"its hardware passes, and what it lacks sets no condition", hasSoundHardware},
		{"an out-of-memory kill is one Event", reportsOneKill},
		{"an ext4 error taints the Node", taintsForBrokenDisk},
		{"a restart changes nothing", restartsUnseen},
		{"a cleared fault stays cleared", staysCleared},
		{"a fault outlasts the ring buffer", outlastsTheLog},
		{"a link goes down", seesALinkGoDown},
		{"an array, a drive and a PCIe link fail", seesFailingParts},
		{"a drive is pulled from under its file system", missesADrive},
		{"a reboot ends the fault and closes the gate", startsAfresh},
		{"the drive is missed until that is cleared", stillMissesTheDrive},
		{"the third fault outlasts its reboot", holdsTheThirdFault},
		{"a return runs the burn-in and lifts the taint", earnsItsWayBack},
	} {
		passed := t.Run(step.name, func(t *testing.T) {
			g.Rig = g.For(t)
			step.run(g)
		})
		if !passed {
			return
		}
	}
}

func startsSound(g *guest) {
	g.startMuster()
	g.Await(sound...)
	// Nothing that a sound kernel logs as it boots may match a shipped pattern. No daemon sets its clock.
	g.Await(gateClosed, "condition DisksHealthy=True", "condition KernelResponsive=True", "condition KernelStable=True",
		"condition HardwareHealthy=True", "condition ClockSynchronized=False")
	g.run("touch /run/started")
	g.Await("no " + gateClosed)
	// A new user namespace has no CAP_SYSLOG over the kernel.
	g.awaitOutput("unshare -U muster plan --offline --config /etc/muster/config.yaml", "needs /dev/kmsg and CAP_SYSLOG")
}

func reportsOneKill(g *guest) {
	g.exhaustMemory("first")
	g.awaitKills("first")
}

func taintsForBrokenDisk(g *guest) {
	g.damageDisk()
	g.Await(broken...)
	if c := g.Condition("FilesystemsHealthy"); c.Reason != "FilesystemStopped" || c.Message != "EXT4-fs (vda): Remounting filesystem read-only" {
		g.T.Errorf("the condition does not give the kernel's words: %+v", c)
	}
	g.awaitMonitorEvent()
}

func restartsUnseen(g *guest) {
	end := g.Always(append(broken, "no "+gateClosed)...)
	before := g.Condition("FilesystemsHealthy")
	g.restartMuster()
	if writes := g.run(`wget -q -O- http://127.0.0.1:9756/metrics | grep '^muster_changes_total.* [^0]' || true`); writes != "" {
		g.T.Errorf("the new process changed the Node:\n%s", writes)
	}
	// Events are posted in order, so a repeat of the first would come before the second.
	g.exhaustMemory("second")
	g.awaitKills("first", "second")
	g.awaitMonitorEvent()
	end()
	if after := g.Condition("FilesystemsHealthy"); !after.LastTransitionTime.Equal(&before.LastTransitionTime) || after.Message != before.Message {
		g.T.Errorf("the condition was %+v, and is %+v", before, after)
	}
}

func staysCleared(g *guest) {
	g.run("echo md0: rebuild failed >/dev/kmsg")
	g.Await("condition ArrayHealthy=False")
	g.Muster("clear", g.Name, "--check", "array").Expect(0)
	g.Await("condition ArrayHealthy=True")
	end := g.Always("condition ArrayHealthy=True")
	g.restartMuster()
	g.awaitOutput("muster status", "array passing")
	end()
	g.run("echo md1: rebuild failed >/dev/kmsg")
	g.Await("condition ArrayHealthy=False")
}

func outlastsTheLog(g *guest) {
	end := g.Always(broken...)
	g.run("kill -STOP $agent")
	g.overrunLog()
	g.run("kill -CONT $agent")
	g.awaitOutput("muster status", "records lost")
	g.restartMuster()
	end()
}

func startsAfresh(g *guest) {
	defer g.Always(hardwareTainted)()
	g.reboot()
	g.Has(append(broken, "no "+gateClosed)...)
	g.startMuster()
	g.Await(append(sound, gateClosed, "condition ArrayHealthy=False")...)
	g.run("touch /run/started")
	g.Await("no " + gateClosed)
	// The new log's records are numbered from 0 again.
	g.exhaustMemory("third")
	g.awaitKills("first", "second", "third")
}

// restartMuster kills the agent, and waits until the next has read the log and reconciled.
func (g *guest) restartMuster() {
	g.T.Helper()
	g.killMuster()
	g.startMuster()
	g.run("muster wait hardware started")
	g.awaitOutput("muster status", "data failing")
	g.awaitOutput("wget -q -O- http://127.0.0.1:9756/metrics", `muster_keys_skipped{reason="held"} 0`)
}

// awaitKills waits for exactly one Event for each of these programs.
func (g *guest) awaitKills(programs ...string) {
	g.T.Helper()
	for i, event := range g.AwaitEvents("OOMKill", len(programs)) {
		if event.Count != 1 || event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, "("+programs[i]+")") {
			g.T.Errorf("want one warning about %s, got %d of type %s: %s", programs[i], event.Count, event.Type, event.Message)
		}
	}
}

// awaitMonitorEvent waits until the imported monitor has posted exactly one Event, once.
func (g *guest) awaitMonitorEvent() {
	g.T.Helper()
	g.Eventually(func() error {
		list, err := g.Client.CoreV1().Events("default").List(g.T.Context(), metav1.ListOptions{FieldSelector: "source=disks,reason=DiskReadOnly"})
		if err == nil && (len(list.Items) != 1 || list.Items[0].Count != 1) {
			err = fmt.Errorf("want one Event, got %v", list.Items)
		}
		return err
	})
}
