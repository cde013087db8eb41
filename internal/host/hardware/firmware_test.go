package hardware

import (
	"fmt"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/hosttree"
)

func TestVersionsAndLinks(t *testing.T) {
	root := tree{
		"sys/module/nvidia/version":             "570.86.15\n",
		"sys/block/sda/device/model":            "MZ7L3 960 ",
		"sys/block/sda/device/rev":              "304Q",
		"sys/block/sdb":                         "-> ../devices/session1/sdb",
		"sys/devices/session1/sdb/device/model": "VIRTUAL-DISK",
		"sys/devices/session1/sdb/device/rev":   "0001",
	}.write(t)
	const adapter, pci = "sys/class/infiniband/mlx5_", "sys/bus/pci/devices/"
	if err := hosttree.GPUServer(root); err != nil {
		t.Fatal(err)
	}
	if err := hosttree.Write(root, map[string]string{
		adapter + "1/fw_ver": "28.9.1000", adapter + "2/ports/1/state": "1: DOWN", adapter + "2/ports/1/rate": "10 Gb/sec (4X SDR)",
		adapter + "3/ports/1/rate": "2.5 Gb/sec (1X SDR)", adapter + "4/ports/1/link_layer": "Ethernet", adapter + "5/device/physfn": "",
		pci + hosttree.GPUAddress(1) + "/current_link_width": "8",
		pci + hosttree.GPUAddress(2) + "/current_link_width": "1", pci + hosttree.GPUAddress(2) + "/power/runtime_status": "suspended",
	}); err != nil {
		t.Fatal(err)
	}
	set, got := NewHost(root, "n1").Read(t.Context()), map[string]string{}
	for _, source := range []string{"driver", "firmware", "infiniband", "pci-link_width"} {
		maps.Copy(got, valuesOf(set[source].Facts))
		for name := range set[source].Facts {
			if from, _ := facts.SourceOf(name); from != source || facts.CheckName(name) != nil {
				t.Errorf("%s is not declared for %s", name, source)
			}
		}
	}
	want := map[string]string{
		"driver-nvidia.version": "570.86.15", "firmware-disk.MZ7L3_960.version": "304Q",
		"firmware-144d_a80a.version": "1.2.0", "firmware-15b3_1021.version": "28.9.1000",
		"infiniband-ports.count": "6", "infiniband-ports.active": "5", "infiniband-min_rate_gbps": "2.5", "infiniband-max_rate_gbps": "400",
		"pci-link_width.10de_2330": "8", "pci-link_width.144d_a80a": "4", "pci-link_width.15b3_101d": "8", "pci-link_width.15b3_1021": "16",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestInstalledMemoryLeavesOutTheHoleBelow4GiB(t *testing.T) {
	const metal, guest, arm = "flags : lm", "flags : lm hypervisor", "Features : fp"
	for _, c := range []struct {
		cpu, blockSize    string
		blocks, usableMiB int
		want              string
	}{
		{metal, "80000000", 33, 64_200, "64"},
		{metal, "80000000", 32, 64_200, "64"},
		{metal, "80000000", 257, 515_613, "512"},
		{metal, "8000000", 129, 15_900, "16"},
		{guest, "80000000", 61, 122_700, "122"},
		{arm, "80000000", 33, 65_000, "66"},
	} {
		files := tree{
			cpuinfo: "processor : 0\n" + c.cpu, "proc/meminfo": fmt.Sprintf("MemTotal: %d kB", c.usableMiB<<10),
			memoryBlocks + "/block_size_bytes": c.blockSize,
		}
		for n := range c.blocks {
			files[fmt.Sprintf("%s/memory%d/", memoryBlocks, n)] = ""
		}
		if got := NewHost(files.write(t), "n1").Read(t.Context()).Value("memory-installed_gib"); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
