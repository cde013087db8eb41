package hardware

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/hosttree"
)

const gpuCount = "pci-0302_10de.count"

func gpuHost(tb testing.TB, gpus int) (host *Host, root string) {
	tb.Helper()
	root = tb.TempDir()
	if err := errors.Join(hosttree.Base(root), hosttree.ManyPCI(root, 0, gpus, "0302", "10de", "2330")); err != nil {
		tb.Fatal(err)
	}
	return NewHost(root, "n1"), root
}

func TestEverySourceOfTheBaseTreeCanBeRead(t *testing.T) {
	host, _ := gpuHost(t, 0)
	for name, source := range host.Read(t.Context()) {
		if doubt := source.Doubt(); doubt != "" {
			t.Errorf("%s: %s", name, doubt)
		}
	}
}

func TestTheKernelConfigIsReadOnlyOnDemand(t *testing.T) {
	host := NewHost(machine(t, "gpu-server").write(t), "n1")
	for _, tc := range []struct {
		demand facts.Demand
		listed int // facts, or 0 if it is skipped
	}{
		{facts.Demand{}, 0},
		{facts.Demand{All: true}, 5},
		{facts.Demand{Facts: []string{"kernel-version.*", "pci-*", "cpu-count"}, Features: []string{"kernel.version"}}, 0},
		{facts.Demand{Facts: []string{"kernel-config.VFIO"}}, 3},
		{facts.Demand{Facts: []string{"kernel-*"}}, 2},
		{facts.Demand{Facts: []string{"*.NO_HZ"}}, 2},
		{facts.Demand{Features: []string{"kernel.config"}}, 2},
	} {
		set := host.ReadFor(t.Context(), tc.demand)
		source, skipped := set[facts.KernelConfig], tc.listed == 0
		if len(source.Facts) != tc.listed || source.Skipped != skipped || source.Err != nil {
			t.Errorf("%+v: facts %v, skipped %v, error %v", tc.demand, source.Facts, source.Skipped, source.Err)
		}
		if _, found, doubt := set.Lookup("kernel-config.HZ"); found == skipped || (doubt != "") != skipped {
			t.Errorf("%+v: HZ found %v, doubt %q", tc.demand, found, doubt)
		}
		if e, _, doubt := set.Elements("kernel.config"); (e.Attributes["VFIO"] == "m") == skipped || (doubt != "") != skipped {
			t.Errorf("%+v: feature %v, doubt %q", tc.demand, e, doubt)
		}
		if got := set.Value(gpuCount); got != "2" {
			t.Errorf("%+v: %q GPUs, though devices are always known", tc.demand, got)
		}
	}
}

func TestAnOptionalSourceFailsOnlyForAConfigThatAsks(t *testing.T) {
	const name = "kernel-enabledmodule"
	host := NewHost(machine(t, "vm").write(t), "n1")
	if s := host.ReadFor(t.Context(), facts.Demand{All: true, Facts: []string{"kernel-*"}})[name]; s.Err != nil || !s.Skipped || s.Doubt() == "" {
		t.Errorf("unasked: %+v", s)
	}
	if s := host.ReadFor(t.Context(), facts.Demand{Features: []string{"kernel.enabledmodule"}})[name]; !errors.Is(s.Err, os.ErrNotExist) || s.Skipped {
		t.Errorf("asked: %+v", s)
	}
}

func TestADeviceThatGoesIsSeenAtOnce(t *testing.T) {
	host, root := gpuHost(t, 8)
	host.Read(t.Context())
	var counts []string
	for i, demand := range []facts.Demand{{}, {Facts: []string{gpuCount}}, {Features: []string{"pci.device"}}} {
		if err := hosttree.RemovePCI(root, hosttree.Address(i)); err != nil {
			t.Fatal(err)
		}
		counts = append(counts, host.ReadFor(t.Context(), demand).Value(gpuCount))
	}
	if diff := cmp.Diff([]string{"7", "6", "5"}, counts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestASourceIsReadAtOnceIfDemandedOrExpiredAndElseInTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fact = "system-os_release.ID"
		host, root := gpuHost(t, 0)
		var seen []string
		change := func(id string, d facts.Demand) {
			if err := hosttree.Write(root, map[string]string{"etc/os-release": "ID=" + id}); err != nil {
				t.Fatal(err)
			}
			seen = append(seen, host.ReadFor(t.Context(), d).Value(fact))
		}
		change("a", facts.Demand{})
		change("b", facts.Demand{})
		time.Sleep(undemandedEvery)
		change("c", facts.Demand{})
		change("d", facts.Demand{Facts: []string{fact}})
		change("e", facts.Demand{Features: []string{"system.osrelease"}})
		change("f", facts.Demand{Facts: []string{"system-*"}})
		host.Expire()
		change("g", facts.Demand{})
		if diff := cmp.Diff([]string{"a", "a", "c", "d", "e", "f", "g"}, seen); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestAnUnchangedListOfDevicesIsNotReadAgainForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, root := gpuHost(t, 1)
		first := host.Read(t.Context())
		if err := hosttree.Write(root, map[string]string{filepath.Join(pciDevices, hosttree.Address(0), "sriov_totalvfs"): "4"}); err != nil {
			t.Fatal(err)
		}
		second := host.Read(t.Context())
		if !first.Equal(second) {
			t.Error("the device was read again")
		}
		for name := range first {
			if name != facts.KernelConfig && reflect.ValueOf(first[name].Facts).UnsafePointer() != reflect.ValueOf(second[name].Facts).UnsafePointer() {
				t.Errorf("%s is a copy, which is slow to compare", name)
			}
		}
		time.Sleep(stampTrusted)
		if third := host.Read(t.Context()); third.Equal(second) || third.Value("pci-0302_10de.sriov.capable") != "true" {
			t.Error("the device was never read again")
		}
	})
}

func TestADeviceThatWasListedBeforeItWasReadyIsReadAgain(t *testing.T) {
	host, root := gpuHost(t, 0)
	for _, files := range []map[string]string{nil, {"sys/block/sda/": ""}, {"sys/block/sda/queue/rotational": "0"}} {
		if err := hosttree.Write(root, files); err != nil {
			t.Fatal(err)
		}
		host.Read(t.Context())
	}
	if host.Read(t.Context()).Value("storage-nonrotationaldisk") != "true" {
		t.Error("the disk is still as it was first seen")
	}
}

func TestAPartOfASourceAnswersOnlyForWhatWasDemanded(t *testing.T) {
	demand := facts.Demand{Facts: []string{"kernel-config.VFIO", "kernel-config.XEN", "kernel-*", "cpu-count"}}
	whole := NewHost(machine(t, "gpu-server").write(t), "n1").ReadFor(t.Context(), demand)
	set := roundTrip(t, facts.Set{facts.KernelConfig: whole[facts.KernelConfig].Only(demand)})
	for option, want := range map[string]string{"VFIO": "true", "NO_HZ": "true", "XEN": "", "PREEMPT": "", "HZ": "doubt", "KVM": "doubt"} {
		fact, _, doubt := set.Lookup("kernel-config." + option)
		if doubt != "" {
			fact.Value = "doubt"
		}
		if fact.Value != want {
			t.Errorf("%s = %q, want %q", option, fact.Value, want)
		}
	}
	if _, _, doubt := set.Elements("kernel.config"); doubt == "" || !set[facts.KernelConfig].Partial {
		t.Error("a part passes for the whole")
	}
}

func BenchmarkFirstRead(b *testing.B) {
	_, root := gpuHost(b, 500)
	for b.Loop() {
		NewHost(root, "n1").ReadFor(b.Context(), facts.Demand{})
	}
}

func BenchmarkUnchangedRead(b *testing.B) {
	host, _ := gpuHost(b, 500)
	demand := facts.Demand{Facts: []string{"cpu-*", "kernel-*", "memory-*", "network-*", "pci-*", "storage-*", "system-*", "usb-*"}}
	last := host.ReadFor(b.Context(), demand)
	for b.Loop() {
		if !host.ReadFor(b.Context(), demand).Equal(last) {
			b.Fatal("it changed")
		}
	}
}
