package facts

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/cpuid/v2"
)

// node-feature-discovery takes its x86 names from the cpuid package.
func TestCPUNamesAreNodeFeatureDiscoverys(t *testing.T) {
	unpublished := strings.Fields(`AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT MMX MMXEXT NX POPCNT RDRAND RDSEED RDTSCP
		SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST`)
	for kernel, flag := range x86Flags {
		if cpuid.ParseFeature(flag.name) == cpuid.UNKNOWN {
			t.Errorf("%s is called %s, which cpuid does not know", kernel, flag.name)
		}
		if flag.published == slices.Contains(unpublished, flag.name) {
			t.Errorf("%s: published = %v", flag.name, flag.published)
		}
	}
	var vendors []string
	for v := range cpuid.Vendor(64) {
		vendors = append(vendors, v.String())
	}
	for _, vendor := range cpuVendors {
		if !slices.Contains(vendors, vendor) {
			t.Errorf("cpuid has no vendor %s", vendor)
		}
	}
}

func TestCPUFacts(t *testing.T) {
	const (
		two      = "processor : 0\n\nprocessor : 1\n"
		topology = "/topology/thread_siblings_list"
		threads  = "cpu-hardware_multithreading"
	)
	type facts = map[string]string
	for name, tc := range map[string]struct {
		files tree
		want  facts
	}{
		"only a later core has a sibling": {
			tree{"proc/cpuinfo": two, "sys/devices/system/cpu/cpu0" + topology: "0", "sys/devices/system/cpu/cpu1" + topology: "1,3"},
			facts{threads: "true"},
		},
		"threads without a topology": {tree{"proc/cpuinfo": two + "siblings : 2\ncpu cores : 1"}, facts{threads: "true"}},
		"cores without a topology":   {tree{"proc/cpuinfo": two + "siblings : 2\ncpu cores : 2"}, facts{threads: "false"}},
		"a level needs those below it": {
			tree{"proc/cpuinfo": two + "flags : " + x86Levels[0] + " " + x86Levels[2]},
			facts{"cpu-cpuid.X86_64_V1": "true", "cpu-cpuid.X86_64_V2": "", "cpu-cpuid.X86_64_V3": ""},
		},
		"Neoverse N1": {
			tree{"proc/cpuinfo": two + "CPU implementer : 0x41\nCPU variant : 0x3\nCPU part : 0xd0c\nCPU revision : 1"},
			facts{"cpu-model.vendor_id": "ARM", "cpu-model.family": "63", "cpu-model.id": "53441"},
		},
		"32-bit Arm": {
			tree{"proc/cpuinfo": "Processor : ARMv7\n" + two + "Features : neon vfpv3 vfpv3d16 vfpd32"},
			facts{"cpu-count": "2", "cpu-cpuid.NEON": "true", "cpu-cpuid.VFPv3": "true", "cpu-cpuid.VFPv3D16": "true", "cpu-cpuid.VFPD32": "true"},
		},
		"an unknown maker": {tree{"proc/cpuinfo": two}, facts{"cpu-model.vendor_id": "VendorUnknown", "cpu-model.id": ""}},
	} {
		set, got := NewHost(tc.files.write(t), "n1").Read(t.Context()), facts{}
		for fact := range tc.want {
			got[fact] = set.Value(fact)
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
