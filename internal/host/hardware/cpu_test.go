package hardware

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/cpuid/v2"

	"github.com/muster/muster/internal/model/facts"
)

// node-feature-discovery takes its x86 names from the cpuid package.
func TestCPUNamesAreNodeFeatureDiscoverys(t *testing.T) {
	for kernel, name := range facts.X86Names() {
		if cpuid.ParseFeature(name) == cpuid.UNKNOWN {
			t.Errorf("%s is called %s, which cpuid does not know", kernel, name)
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
		"a guest that is not this machine": {
			tree{"proc/cpuinfo": two + "flags : hypervisor tdx_guest", "sys/module/": ""},
			facts{"cpu-model.hypervisor": "unknown", "cpu-security.tdx.protected": "true"},
		},
		"TDX and SEV turned off": {
			tree{"proc/cpuinfo": two, "sys/module/kvm_intel/parameters/tdx": "N", "sys/module/kvm_amd/parameters/sev": "0", "sys/fs/cgroup/misc.capacity": "sev 9"},
			facts{"cpu-security.tdx.enabled": "", "cpu-security.sev.enabled": "", "cpu-security.sev.asids": ""},
		},
		"IBM's features": {
			tree{"proc/cpuinfo": two, "sys/module/": "", "sys/firmware/uv/prot_virt_host": "1", "sys/devices/vio/ibm,compression-v1/nx_gzip_caps/": ""},
			facts{"cpu-security.se.enabled": "true", "cpu-coprocessor.nx_gzip": "true"},
		},
		"governors that differ": {
			tree{cpus + "/intel_pstate/status": "active", cpus + "/cpufreq/policy0/scaling_governor": "a", cpus + "/cpufreq/policy1/scaling_governor": "b"},
			facts{"cpu-pstate.status": "active", "cpu-pstate.scaling_governor": "", "cpu-pstate.turbo": ""},
		},
		"a passive P-state driver": {
			tree{cpus + "/intel_pstate/status": "passive", cpus + "/intel_pstate/no_turbo": "1", cpus + "/cpufreq/policy0/scaling_governor": "a"},
			facts{"cpu-pstate.turbo": "false", "cpu-pstate.scaling_governor": ""},
		},
		"C-states turned off": {
			tree{cpus + "/cpuidle/current_driver": "intel_idle", "sys/module/intel_idle/parameters/max_cstate": "0"},
			facts{"cpu-cstate.enabled": "false"},
		},
		"two kinds of core are not Speed Select": {
			tree{"sys/devices/cpu_atom/": "", cpus + "/cpufreq/policy0/base_frequency": "3", cpus + "/cpufreq/policy1/base_frequency": "2"},
			facts{"cpu-power.sst_bf.enabled": ""},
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

func TestCPUIDDescribesOnlyTheRunningMachine(t *testing.T) {
	ours, err := os.ReadFile("/" + bootID)
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string][]string{
		string(ours):   {"true", "2", "kvm", "4096"},
		"another boot": {"", "", "unknown", ""},
	} {
		host := NewHost(tree{bootID: id, cpuinfo: "processor : 0\nflags : hypervisor", "sys/module/": ""}.write(t), "n1")
		host.chip = chip{flags: []string{"AMXFP8"}, avx10: 2, hypervisor: "kvm", enclaveBytes: 4096}
		set := host.Read(t.Context())
		got := []string{set.Value("cpu-cpuid.AMXFP8"), set.Value("cpu-cpuid.AVX10_VERSION"), set.Value("cpu-model.hypervisor"), set.Value("cpu-security.sgx.epc")}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with the boot ID %q (-want +got):\n%s", id, diff)
		}
	}
}
