package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/test/hosttree"
	"github.com/muster/muster/test/rig"
)

func TestWhatFailsWhileTheAgentIsDownIsFoundFromTheNodesNotes(t *testing.T) {
	const tainted = "taint example.com/hardware:NoSchedule"
	m := rig.Shared(t).Machine("lost-gpu", `
include: [/usr/share/muster/checks/hardware.yaml]
checks:
  - {name: devices, devices: {learnAfter: 10ms}, interval: 100ms, taint: "example.com/hardware:NoSchedule", maxNodes: 100%}
  - {name: raid, interval: 100ms}
  - {name: raid-state, interval: 100ms}`)
	rig.Must(t, hosttree.GPUServer(m.Path("root")))
	a := m.Start()
	m.Await("condition DevicesHealthy=True", "condition MemoryHealthy=True", "condition RAIDHealthy=True", "no condition GPUHealthy")
	m.Eventually(func() error {
		if memo := m.Get().Annotations["muster.internal/state"]; !strings.Contains(memo, `"best"`) || !strings.Contains(memo, `"mc0"`) {
			return fmt.Errorf("it has not learnt the machine: %s", memo)
		}
		return nil
	})

	a.Stop()
	rig.Must(t, hosttree.Unplug(m.Path("root"), hosttree.GPUAddress(2)))
	m.Write("root/sys/devices/system/edac/mc/mc0/ce_count", "10")
	m.Write("root/sys/block/md0/md/degraded", "1")
	m.Write("root/sys/block/md1/md/degraded", "0")
	a = m.Start()
	m.Await(tainted, "condition MemoryHealthy=False", "condition RAIDHealthy=False")
	awaitOutput(m.Rig, "which accepts the machine as it is", "why", m.Name)

	// Neither a return nor the loss of the whole array is a repair.
	end := m.Always(tainted, "condition RAIDHealthy=False")
	a.Stop()
	m.Remove("root/sys/block/md0")
	m.Start()
	awaitOutput(m.Rig, "md0/md/degraded failed, and is gone", "why", m.Name)
	m.Muster("out", m.Name, "--reason", "repair").Expect(0)
	m.Muster("return", m.Name, "--wait").Expect(2)
	end()

	for _, check := range []string{"devices", "memory-corrected", "raid"} {
		m.Muster("clear", m.Name, "--check", check).Expect(0)
	}
	m.Await("no "+tainted, "condition DevicesHealthy=True", "condition MemoryHealthy=True", "condition RAIDHealthy=True")
}
