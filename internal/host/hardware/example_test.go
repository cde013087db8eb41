package hardware

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/model/facts"
)

// The labels are listed from node-feature-discovery v0.19's defaults, not from muster's output.
func TestTheExampleGivesNodeFeatureDiscoverysLabels(t *testing.T) {
	text, err := os.ReadFile("../../../examples/node-feature-discovery.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var example struct{ Publish []string }
	if err := yaml.Unmarshal(text, &example); err != nil {
		t.Fatal(err)
	}
	for _, name := range example.Publish {
		if err := facts.CheckName(name); err != nil {
			t.Error(err)
		}
	}
	const everywhere = `cpu-hardware_multithreading cpu-model.family cpu-model.hypervisor cpu-model.id cpu-model.vendor_id
		kernel-version.full kernel-version.major kernel-version.minor kernel-version.revision
		system-os_release.ID system-os_release.VERSION_ID system-os_release.VERSION_ID.major `
	for name, want := range map[string]struct{ flags, labels string }{
		"gpu-server": {
			`AESNI AMXTILE AVX AVX2 AVX512BW AVX512CD AVX512DQ AVX512F AVX512VL AVX512VNNI CMPXCHG8 FMA3 FXSR LAHF MOVBE OSXSAVE VMX
			X86_64_V1 X86_64_V2 X86_64_V3 X86_64_V4 X87 XSAVE`,
			`cpu-cstate.enabled cpu-power.sst_bf.enabled cpu-pstate.scaling_governor cpu-pstate.status cpu-pstate.turbo
			cpu-security.sgx.enabled cpu-security.tdx.enabled kernel-config.NO_HZ kernel-config.NO_HZ_FULL kernel-selinux.enabled
			memory-numa memory-nv.dax memory-nv.present network-sriov.capable network-sriov.configured
			pci-0300_102b.present pci-0302_10de.present pci-10de.present pci-15b3.present rdma.available rdma.capable
			storage-nonrotationaldisk system-os_release.VERSION_ID.minor`,
		},
		"arm-server": {
			"AES ASIMD ATOMICS BF16 FP I8MM SHA2 SVE SVE2",
			`kernel-config.NO_HZ memory-numa pci-0302_10de.present pci-0302_10de.sriov.capable pci-10de.present
			storage-nonrotationaldisk system-os_release.VERSION_ID.minor`,
		},
		"arm-board": {
			"ASIMD CPUID CRC32 EVTSTRM FP",
			"kernel-config.NO_HZ_IDLE kernel-config.PREEMPT memory-swap storage-nonrotationaldisk usb-ef_046d_0825.present usb-fe_1a6e_089a.present",
		},
		"vm": {
			"AESNI CMPXCHG8 FXSR HYPERVISOR LAHF X86_64_V1 X86_64_V2 X87",
			"cpu-security.sev.enabled cpu-security.sev.es.enabled cpu-security.sev.snp.enabled system-os_release.VERSION_ID.minor",
		},
	} {
		labels := strings.Fields(everywhere + want.labels)
		for flag := range strings.FieldsSeq(want.flags) {
			labels = append(labels, facts.CPUFlagPrefix+flag)
		}
		var got []string
		demand := facts.Demand{Facts: example.Publish}
		for _, source := range NewHost(machine(t, name).write(t), "n1").ReadFor(t.Context(), demand) {
			for name, fact := range source.Facts {
				if slices.Contains(example.Publish, name) || !fact.Hidden && demand.Publishes(name) {
					got = append(got, name)
				}
			}
		}
		slices.Sort(labels)
		slices.Sort(got)
		if diff := cmp.Diff(labels, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
