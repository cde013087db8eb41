package configfile

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

func TestHardwareProbes(t *testing.T) {
	for fields, want := range map[string]probe.Probe{
		"sysfs: {path: /sys/a/*//b, equals: up}":                 probe.Sysfs{Path: "a/*/b", Equals: []string{"up"}},
		"sysfs: {path: a, equals: [1.0, '4: ACTIVE']}":           probe.Sysfs{Path: "a", Equals: []string{"1.0", "4: ACTIVE"}},
		"sysfs: {path: a, field: ue, min: -1, max: 2.5}":         probe.Sysfs{Path: "a", Field: "ue", Min: new(-1.0), Max: new(2.5)},
		"sysfs: {path: a, maxRise: 0, within: 1h, optional: on}": probe.Sysfs{Path: "a", Within: time.Hour, Optional: true},
		"devices: {}":               probe.Devices{LearnAfter: 10 * time.Minute},
		"devices: {learnAfter: 1s}": probe.Devices{LearnAfter: time.Second},
		"nvidiaSmi: {}":             probe.NvidiaSmi{Command: []string{"nvidia-smi"}},
		"nvidiaSmi: {command: [chroot, /run/driver, nvidia-smi]}": probe.NvidiaSmi{Command: []string{"chroot", "/run/driver", "nvidia-smi"}},
		"nvme: {}":                              probe.NVMe{MaxWear: 99},
		"nvme: {maxWear: 150%, optional: true}": probe.NVMe{MaxWear: 150, Optional: true},
	} {
		equal(t, want, mustLoad(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}).Checks[0].Probe)
	}
}

func TestMistakesInHardwareProbes(t *testing.T) {
	t.Chdir(t.TempDir())
	for fields, want := range map[string]string{
		"sysfs: {max: 0}":                             "needs a path under /sys",
		"sysfs: {path: /proc/meminfo, max: 0}":        "needs a path under /sys",
		"sysfs: {path: sys/block/a, max: 0}":          "needs a path under /sys",
		"sysfs: {path: a/../../etc/shadow, max: 0}":   "needs a path under /sys",
		"sysfs: {path: 'a/[b', max: 0}":               "is not a glob",
		"sysfs: {path: a/**/b, max: 0}":               "is not a glob",
		"sysfs: {path: a}":                            "needs equals, min, max or maxRise",
		"sysfs: {path: a, max: none}":                 "is not a number",
		"sysfs: {path: a, min: 2, max: 1}":            "nothing can pass",
		"sysfs: {path: a, maxRise: 1}":                "go together",
		"sysfs: {path: a, max: 1, within: 1h}":        "go together",
		"sysfs: {path: a, maxRise: -1, within: 1h}":   "not a whole number",
		"sysfs: {path: a, field: Node 0, max: 1}":     "not one word",
		"devices: {learnAfter: 10}":                   "not a duration",
		"nvidiaSmi: {command: []}":                    "command needs a program",
		"nvidiaSmi: {command: chroot /a nvidia-smi }": "command needs a program",
		"nvidiaSmi: {command: bin/nvidia-smi}":        "needs the full path",
		"nvme: {maxWear: 0.9}":                        "not a whole percentage",
	} {
		_, err := load(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{Config: "m.yaml"})
		wantErrors(t, err, "m.yaml:2: …"+want)
	}
}
