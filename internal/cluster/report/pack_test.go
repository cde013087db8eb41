package report

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/hosttree"
)

var gpuDemand = facts.Demand{
	Facts:    []string{"pci-0302_10de.count", "pci-1002.present", "kernel-*", "kernel-config.VFIO", "kernel-config.XEN"},
	Features: []string{"kernel.config", "kernel.loadedmodule"},
}

// noise returns names that compress no better than real ones.
func noise(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s%.4x", prefix, sha256.Sum256(fmt.Append(nil, prefix, i)))
	}
	return names
}

// largeHost has 8 GPUs among 500 PCI devices, 256 CPUs, 150 modules, and as
// many built-in modules and kernel options as a distribution's kernel.
func largeHost(t *testing.T) facts.Set {
	t.Helper()
	const release = "6.8.0-45-generic"
	root := t.TempDir()
	var cpus strings.Builder
	for i := range 256 {
		fmt.Fprintf(&cpus, "processor\t: %d\nvendor_id\t: GenuineIntel\nflags\t: fpu sse sse2 avx avx2 avx512f avx512bw amx_tile aes sha_ni vmx\n\n", i)
	}
	errs := []error{
		hosttree.Base(root),
		hosttree.Modules(root, noise("mod_", 150)...),
		hosttree.ManyPCI(root, 0, 8, "0302", "10de", "2330"),
		hosttree.Write(root, map[string]string{
			"proc/cpuinfo":                                cpus.String(),
			"sys/devices/system/cpu/online":               "0-255",
			"boot/config-" + release:                      "CONFIG_VFIO=m\n" + strings.Join(noise("CONFIG_", 10_000), "=y\n") + "=y",
			"lib/modules/" + release + "/modules.builtin": strings.Join(noise("kernel/in_", 250), ".ko\n") + ".ko",
		}),
	}
	for i, device := range noise("", 82) {
		errs = append(errs, hosttree.ManyPCI(root, 8+6*i, 6, fmt.Sprintf("08%02x", i%7), "8086", device[:4]))
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	host := hardware.NewHost(root, "gpu-1")
	for {
		set := host.ReadFor(t.Context(), gpuDemand)
		// On a busy machine, a read of so many files may be given up on.
		if !slices.ContainsFunc(set.Sorted(), func(s facts.Source) bool { return errors.Is(s.Err, stall.ErrStuck) }) {
			return set
		}
	}
}

func reported(t *testing.T, set facts.Set, room int) facts.Set {
	t.Helper()
	packed := packFacts(set, gpuDemand, room)
	got, err := Facts{packed: packed}.Set()
	if err != nil || len(packed) > room {
		t.Fatalf("%d bytes in a room of %d, error %v", len(packed), room, err)
	}
	return got
}

// answer returns a fact's value, "none" or "unknown".
func answer(set facts.Set, name string) string {
	switch fact, found, doubt := set.Lookup(name); {
	case found:
		return fact.Value
	case doubt != "":
		return "unknown"
	}
	return "none"
}

func partial(set facts.Set) (names []string) {
	for _, source := range set.Sorted() {
		if source.Partial {
			names = append(names, source.Name)
		}
	}
	return names
}

func TestFactsOfALargeHost(t *testing.T) {
	host := largeHost(t)
	const leastRoom = MaxSize - maxAccount

	t.Run("only the kernel's other options are left out", func(t *testing.T) {
		got := reported(t, host, leastRoom)
		for name, source := range host {
			if name != "kernel-config" && !(facts.Set{name: source}).Equal(facts.Set{name: got[name]}) {
				t.Errorf("%s differs: %.300s", name, fmt.Sprint(got[name]))
			}
		}
		for name, want := range map[string]string{"VFIO": "true", "XEN": "none", "PREEMPT": "none", noise("", 1)[0]: "unknown"} {
			if got := answer(got, "kernel-config."+name); got != want {
				t.Errorf("option %s is %s, want %s", name, got, want)
			}
		}
	})

	t.Run("a source that cannot fit costs no other", func(t *testing.T) {
		set, labels := maps.Clone(host), map[string]facts.Fact{}
		for _, name := range noise("feature-", 5000) {
			labels[name] = facts.Fact{Value: "true"}
		}
		set[facts.Feature] = facts.Source{Name: facts.Feature}
		set["feature/a"] = facts.Source{Name: "feature/a", Facts: map[string]facts.Fact{"feature-x": {Value: "overridden"}}}
		set["feature/b"] = facts.Source{Name: "feature/b", Facts: labels}
		got := reported(t, set, leastRoom)
		if diff := cmp.Diff([]string{"feature", "kernel-config"}, partial(got)); diff != "" || answer(got, "feature-x") != "unknown" {
			t.Errorf("feature-x is %s; cut (-want +got):\n%s", answer(got, "feature-x"), diff)
		}
	})

	t.Run("what the config reads stays, and the rest is true or unknown", func(t *testing.T) {
		for room := 1 << 10; room < leastRoom; room += 1 << 10 {
			got := reported(t, host, room)
			if gpus, other := answer(got, "pci-0302_10de.count"), answer(got, "pci-1002.present"); gpus != "8" || other != "none" {
				t.Errorf("in %d bytes, the cards are %s and %s", room, gpus, other)
			}
			for _, source := range host {
				for name, fact := range source.Facts {
					if value := answer(got, name); value != fact.Value && value != "unknown" {
						t.Errorf("in %d bytes, %s is %s, want %s", room, name, value, fact.Value)
					}
				}
				for name, want := range source.Features {
					if elements, _, doubt := got.Elements(name); doubt == "" && !cmp.Equal(want, elements, cmpopts.EquateEmpty()) {
						t.Errorf("in %d bytes, a part of %s passes for the whole", room, name)
					}
				}
			}
		}
	})
}
