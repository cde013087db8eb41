package facts

import (
	"strings"
	"sync"
)

// CPUFlagPrefix starts the fact for each of a processor's flags.
const CPUFlagPrefix = "cpu-cpuid."

// The kernel's x86 flags that node-feature-discovery has under the same name,
// in upper case, and publishes by default.
const sameFlags = `adx avx avx2 avx512bw avx512cd avx512dq avx512er avx512f avx512ifma avx512pf avx512vbmi avx512vl
	cldemote clzero cppc enqcmd flush_l1d fma4 fred fsrm fxsr gfni hle hypervisor ibpb ibrs ibs lam md_clear movbe movdir64b
	movdiri mpx pconfig rdpru rtm serialize sev sev_es sev_snp sme sse4a stibp succor svm syscall tbm tme tsxldtrk vaes vmx
	vpclmulqdq waitpkg wbnoinvd xgetbv1 xop xsave xsavec xsaveopt xsaves`

// Those it has under another name.
const renamedFlags = `3dnow=AMD3DNOW 3dnowext=AMD3DNOWEXT aes=AESNI amd_ppin=PPIN amx_bf16=AMXBF16 amx_fp16=AMXFP16
	amx_int8=AMXINT8 amx_tile=AMXTILE arch_capabilities=IA32_ARCH_CAP avx512_bf16=AVX512BF16 avx512_bitalg=AVX512BITALG
	avx512_fp16=AVX512FP16 avx512_vbmi2=AVX512VBMI2 avx512_vnni=AVX512VNNI avx512_vp2intersect=AVX512VP2INTERSECT
	avx512_vpopcntdq=AVX512VPOPCNTDQ avx_vnni=AVXVNNI cpb=CPBOOST cx8=CMPXCHG8 decodeassists=SVMDA flushbyasid=SVMFBASID
	fma=FMA3 fpu=X87 fxsr_opt=FXSROPT ibt=CETIBT irperf=MSRIRC lahf_lm=LAHF lbrv=LBRVIRT npt=SVMNP nrip_save=NRIPS
	overflow_recov=MCAOVERFLOW pausefilter=SVMPF pfthreshold=SVMPFT sep=SYSEE sha_ni=SHA ssbd=SPEC_CTRL_SSBD svm_lock=SVML
	topoext=TOPEXT tsc_scale=TSCRATEMSR user_shstk=CETSS vmcb_clean=VMCBCLEAN
	abm=LZCNT pclmulqdq=CLMUL pni=SSE3 sgx_lc=SGXLC sse4_1=SSE4 sse4_2=SSE42`

// The flags that it leaves out of its default labels, by its own names.
var commonFlags = []string{
	"AVX10", "BMI1", "BMI2", "CLMUL", "CMOV", "CX16", "ERMS", "F16C", "HTT", "LZCNT", "MMX", "MMXEXT", "NX", "POPCNT",
	"RDRAND", "RDSEED", "RDTSCP", "SGX", "SGXLC", "SSE", "SSE2", "SSE3", "SSE4", "SSE42", "SSSE3", "TDX_GUEST",
}

// X86Names has node-feature-discovery's name for each of the kernel's flags that it knows.
var X86Names = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for _, name := range commonFlags {
		names[strings.ToLower(name)] = name
	}
	for flag := range strings.FieldsSeq(sameFlags) {
		names[flag] = strings.ToUpper(flag)
	}
	for pair := range strings.FieldsSeq(renamedFlags) {
		flag, name, _ := strings.Cut(pair, "=")
		names[flag] = name
	}
	return names
})
