package prober

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/test/hosttree"
)

func TestAHealthLog(t *testing.T) {
	// The bytes are the warnings, two of temperature, the spare, its threshold and the wear.
	for log, want := range map[healthLog]string{
		{0, 0x3b, 1, 100, 10, 99}:  "",
		{}:                         "",
		{0, 0, 0, 10, 10, 0}:       "",
		{0, 0, 0, 100, 255, 0}:     "",
		{0xc0, 0, 0, 100, 10, 0}:   "",
		{1, 0, 0, 9, 10, 0}:        "9% of its spare blocks are left, below its threshold of 10%",
		{1, 0, 0, 0, 0, 0}:         "its spare blocks are running out",
		{0b1100, 0, 0, 100, 10, 0}: "its reliability is degraded, it has become read-only",
		{0, 0, 0, 100, 10, 100}:    "it has used 100% of its rated life",
	} {
		equal(t, want, strings.Join(nvmeProber{MaxWear: 99}.judge(&log), ", "))
	}
}

func TestNVMeWithoutAHealthLog(t *testing.T) {
	m := newMachine(t, probe.NVMe{Optional: true})
	m.write("sys/class/nvme/nvme1/transport", "tcp", "sys/class/nvme/nvme1/state", "dead")
	m.want(probe.NotApplicable, "no NVMe drive")
	m.plug(card(0, "0108", "144d:a80a", 4, hosttree.NVMe("nvme0")))
	m.want(probe.Unknown, "CAP_SYS_ADMIN")
	m.write(pci(0, "nvme/nvme0/state"), "resetting")
	m.want(probe.Unknown, "is resetting")
	m.write(pci(0, "nvme/nvme0/state"), "dead", pci(0, "nvme/nvme0/serial"), "S64F  ")
	m.want(probe.Failing, "nvme0 (Example 3.84TB, S64F) is dead")
	m.write(pci(0, "power/runtime_status"), "suspended")
	m.want(probe.Unknown, "nvme0 (Example 3.84TB, S64F) failed, and has no value now")
	m.remove("sys/class/nvme/nvme0")
	m.want(probe.Failing, "nvme0 (Example 3.84TB, S64F) failed, and is gone")
	m.plug(card(1, "0108", "144d:a80a", 4, hosttree.NVMe("nvme2")))
	m.write(pci(1, "power/runtime_status"), "suspended")
	m.want(probe.NotApplicable, "asleep")
}
