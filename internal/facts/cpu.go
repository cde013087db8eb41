package facts

import (
	"fmt"
	"strconv"
	"strings"
)

// The kernel's x86 flags that node-feature-discovery publishes under the same
// name, in upper case.
const sameFlags = `adx avx avx2 avx512bw avx512cd avx512dq avx512er avx512f avx512ifma avx512pf avx512vbmi avx512vl
	cldemote clzero cppc enqcmd flush_l1d fma4 fsrm fxsr gfni hle hypervisor ibpb ibrs ibs md_clear movbe movdir64b movdiri
	mpx pconfig rdpru rtm serialize sev sev_es sev_snp sme sse4a stibp svm syscall tbm tme tsxldtrk vaes vmx vpclmulqdq
	waitpkg wbnoinvd xgetbv1 xop xsave xsavec xsaveopt xsaves`

// Those it publishes under another name.
const renamedFlags = `3dnow=AMD3DNOW 3dnowext=AMD3DNOWEXT aes=AESNI amx_bf16=AMXBF16 amx_fp16=AMXFP16 amx_int8=AMXINT8
	amx_tile=AMXTILE arch_capabilities=IA32_ARCH_CAP avx512_bf16=AVX512BF16 avx512_bitalg=AVX512BITALG avx512_fp16=AVX512FP16
	avx512_vbmi2=AVX512VBMI2 avx512_vnni=AVX512VNNI avx512_vp2intersect=AVX512VP2INTERSECT avx512_vpopcntdq=AVX512VPOPCNTDQ
	avx_vnni=AVXVNNI cpb=CPBOOST cx8=CMPXCHG8 fma=FMA3 fpu=X87 fxsr_opt=FXSROPT ibt=CETIBT lahf_lm=LAHF sep=SYSEE sha_ni=SHA
	ssbd=SPEC_CTRL_SSBD topoext=TOPEXT user_shstk=CETSS`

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

var cpuVendors = map[string]string{
	"GenuineIntel": "Intel", "AuthenticAMD": "AMD", "HygonGenuine": "Hygon", "CentaurHauls": "VIA",
	// Arm's implementer codes.
	"0x41": "ARM", "0x42": "Broadcom", "0x43": "Cavium", "0x46": "Fujitsu", "0x4e": "NVIDIA", "0x51": "Qualcomm", "0xc0": "Ampere",
}

func (h *Host) cpu(f found) error {
	text, err := h.text("proc/cpuinfo")
	if err != nil {
		return err
	}
	count, first := 0, map[string]string{}
	fields(text, ":", func(name, value string) {
		if name == "processor" {
			count++
		} else if _, seen := first[name]; !seen {
			first[name] = strings.Clone(value) // or one fact would keep the whole file in memory
		}
	})
	if count == 0 {
		return fmt.Errorf("read %s: it lists no processor", h.path("proc/cpuinfo"))
	}
	f.set("cpu-count", strconv.Itoa(count))
	f.cpuModel(first)

	for flag := range strings.FieldsSeq(first["flags"]) {
		known, ok := x86Flags[flag]
		if !ok {
			known.name = strings.ToUpper(flag)
		}
		f.flag("cpu-cpuid."+known.name, known.published)
	}
	for flag := range strings.FieldsSeq(first["Features"]) {
		f.flag("cpu-cpuid."+strings.ToUpper(flag), true)
	}

	siblings, err := h.optional("sys/devices/system/cpu/cpu0/topology/thread_siblings_list")
	threaded := strings.ContainsAny(siblings, ",-") || siblings == "" && first["siblings"] != first["cpu cores"]
	f.set("cpu-hardware_multithreading", strconv.FormatBool(threaded))
	return err
}

func (f found) cpuModel(info map[string]string) {
	vendor, known := cpuVendors[info["vendor_id"]+info["CPU implementer"]]
	if !known {
		vendor = "VendorUnknown"
	}
	f.set("cpu-model.vendor_id", vendor)
	for fact, value := range map[string]string{
		"cpu-model.family": info["cpu family"] + info["CPU architecture"],
		"cpu-model.id":     info["model"] + info["CPU part"],
	} {
		if n, err := strconv.ParseInt(value, 0, 64); err == nil {
			f.set(fact, strconv.FormatInt(n, 10))
		}
	}
	if name := info["model name"]; name != "" {
		f["cpu-model.name"] = Fact{Value: name, Hidden: true}
	}
}
