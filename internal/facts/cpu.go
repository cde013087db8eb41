package facts

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The kernel's x86 flags that node-feature-discovery publishes under the same
// name, in upper case.
const sameFlags = `adx avx avx2 avx512bw avx512cd avx512dq avx512er avx512f avx512ifma avx512pf avx512vbmi avx512vl
	cldemote clzero cppc enqcmd flush_l1d fma4 fred fsrm fxsr gfni hle hypervisor ibpb ibrs ibs lam md_clear movbe movdir64b
	movdiri mpx pconfig rdpru rtm serialize sev sev_es sev_snp sme sse4a stibp succor svm syscall tbm tme tsxldtrk vaes vmx
	vpclmulqdq waitpkg wbnoinvd xgetbv1 xop xsave xsavec xsaveopt xsaves`

// Those it publishes under another name.
const renamedFlags = `3dnow=AMD3DNOW 3dnowext=AMD3DNOWEXT aes=AESNI amd_ppin=PPIN amx_bf16=AMXBF16 amx_fp16=AMXFP16
	amx_int8=AMXINT8 amx_tile=AMXTILE arch_capabilities=IA32_ARCH_CAP avx512_bf16=AVX512BF16 avx512_bitalg=AVX512BITALG
	avx512_fp16=AVX512FP16 avx512_vbmi2=AVX512VBMI2 avx512_vnni=AVX512VNNI avx512_vp2intersect=AVX512VP2INTERSECT
	avx512_vpopcntdq=AVX512VPOPCNTDQ avx_vnni=AVXVNNI cpb=CPBOOST cx8=CMPXCHG8 decodeassists=SVMDA flushbyasid=SVMFBASID
	fma=FMA3 fpu=X87 fxsr_opt=FXSROPT ibt=CETIBT irperf=MSRIRC lahf_lm=LAHF lbrv=LBRVIRT npt=SVMNP nrip_save=NRIPS
	overflow_recov=MCAOVERFLOW pausefilter=SVMPF pfthreshold=SVMPFT sep=SYSEE sha_ni=SHA ssbd=SPEC_CTRL_SSBD svm_lock=SVML
	topoext=TOPEXT tsc_scale=TSCRATEMSR user_shstk=CETSS vmcb_clean=VMCBCLEAN`

// Those it has another name for, and does not publish by default.
const hiddenFlags = `abm=LZCNT ht=HTT pclmulqdq=CLMUL pni=SSE3 sgx_lc=SGXLC sse4_1=SSE4 sse4_2=SSE42`

type cpuFlag struct {
	name      string
	published bool
}

var x86Flags = func() map[string]cpuFlag {
	flags := map[string]cpuFlag{}
	for list, published := range map[string]bool{sameFlags: true, renamedFlags: true, hiddenFlags: false} {
		for entry := range strings.FieldsSeq(list) {
			kernel, name, renamed := strings.Cut(entry, "=")
			if !renamed {
				name = strings.ToUpper(kernel)
			}
			flags[kernel] = cpuFlag{name, published}
		}
	}
	return flags
}()

// What each x86-64 microarchitecture level needs beyond the one before.
var x86Levels = []string{
	"lm cmov cx8 fpu fxsr mmx sse sse2",
	"cx16 lahf_lm pni popcnt sse4_1 sse4_2 ssse3",
	"abm avx avx2 bmi1 bmi2 f16c fma movbe xsave",
	"avx512bw avx512cd avx512dq avx512f avx512vl",
}

var cpuVendors = map[string]string{
	"GenuineIntel": "Intel", "AuthenticAMD": "AMD", "HygonGenuine": "Hygon", "CentaurHauls": "VIA",
	// Arm's implementer codes.
	"0x41": "ARM", "0x42": "Broadcom", "0x43": "Cavium", "0x46": "Fujitsu", "0x4e": "NVIDIA", "0x50": "AMCC", "0x51": "Qualcomm",
	"0x56": "Marvell", "0xc0": "Ampere",
}

func (h *Host) cpu(f found) error {
	text, err := h.text("proc/cpuinfo")
	if err != nil {
		return err
	}
	var processors []string
	first := map[string]string{}
	fields(text, ":", func(name, value string) {
		if name == "processor" {
			processors = append(processors, value)
		} else if _, seen := first[name]; !seen {
			first[name] = strings.Clone(value) // or one fact would keep the whole file in memory
		}
	})
	if len(processors) == 0 {
		return fmt.Errorf("read %s: it lists no processor", h.path("proc/cpuinfo"))
	}
	f.set("cpu-count", strconv.Itoa(len(processors)))
	f.cpuModel(first)
	f.x86Flags(strings.Fields(first["flags"]))
	for flag := range strings.FieldsSeq(first["Features"]) {
		// The names on Arm are the kernel's in upper case, but for VFPv3 and its kin.
		f.flag("cpu-cpuid."+strings.Replace(strings.ToUpper(flag), "VFPV", "VFPv", 1), true)
	}

	threaded := first["siblings"] != first["cpu cores"] // enough where /sys shows no topology
	for _, id := range processors {
		siblings, err := h.optional("sys/devices/system/cpu", "cpu"+id, "topology/thread_siblings_list")
		if err != nil {
			return err
		}
		if siblings != "" {
			threaded = strings.ContainsAny(siblings, ",-")
		}
		if threaded {
			break
		}
	}
	f.set("cpu-hardware_multithreading", strconv.FormatBool(threaded))
	return nil
}

func (f found) x86Flags(flags []string) {
	for _, flag := range flags {
		known, ok := x86Flags[flag]
		if !ok {
			known.name = strings.ToUpper(flag)
		}
		f.flag("cpu-cpuid."+known.name, known.published)
	}
	if slices.Contains(flags, "xsave") { // which the kernel lists only if it has turned it on
		f.flag("cpu-cpuid.OSXSAVE", true)
	}
	for i, needs := range x86Levels {
		if slices.ContainsFunc(strings.Fields(needs), func(flag string) bool { return !slices.Contains(flags, flag) }) {
			break
		}
		f.flag("cpu-cpuid.X86_64_V"+strconv.Itoa(i+1), true)
	}
}

func (f found) cpuModel(info map[string]string) {
	vendor, known := cpuVendors[info["vendor_id"]+info["CPU implementer"]]
	if !known {
		vendor = "VendorUnknown"
	}
	f.set("cpu-model.vendor_id", vendor)
	if name := info["model name"]; name != "" {
		f["cpu-model.name"] = Fact{Value: name, Hidden: true}
	}
	number := func(field string) int {
		n, _ := strconv.ParseInt(info[field], 0, 0)
		return int(n)
	}
	switch {
	case info["cpu family"] != "":
		f.set("cpu-model.family", info["cpu family"])
		f.set("cpu-model.id", info["model"])
	case info["CPU part"] != "":
		// node-feature-discovery cuts these two from Arm's ID register, in which
		// the architecture is 0xf on every 64-bit core.
		f.set("cpu-model.family", strconv.Itoa(number("CPU variant")<<4|0xf))
		f.set("cpu-model.id", strconv.Itoa(number("CPU part")<<4|number("CPU revision")))
	}
}
