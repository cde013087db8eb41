package hardware

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

// What each x86-64 microarchitecture level needs beyond the one before.
var x86Levels = []string{
	"lm cmov cx8 fpu fxsr mmx sse sse2",
	"cx16 lahf_lm pni popcnt sse4_1 sse4_2 ssse3",
	"abm avx avx2 bmi1 bmi2 f16c fma movbe xsave",
	"avx512bw avx512cd avx512dq avx512f avx512vl",
}

// cpuFlags records the feature cpu.cpuid, which has node-feature-discovery's
// flags and no others. A flag that only the kernel knows is a hidden fact.
func (f found) cpuFlags(p *processor) {
	flags := map[string]bool{}
	x86 := strings.Fields(p.info["flags"])
	for _, flag := range x86 {
		if name, ok := facts.X86Names()[flag]; ok {
			flags[name] = true
		} else {
			f.Flag(facts.CPUFlagPrefix+strings.ToUpper(flag), false)
		}
	}
	if slices.Contains(x86, "xsave") { // which the kernel lists only if it has turned it on
		flags["OSXSAVE"] = true
	}
	// The kernel's "ht" is on every modern chip. HTT means more than one thread to a core.
	if slices.Contains(x86, "ht") && p.info["siblings"] != p.info["cpu cores"] {
		flags["HTT"] = true
	}
	for i, needs := range x86Levels {
		if slices.ContainsFunc(strings.Fields(needs), func(flag string) bool { return !slices.Contains(x86, flag) }) {
			break
		}
		flags["X86_64_V"+strconv.Itoa(i+1)] = true
	}
	for flag := range strings.FieldsSeq(p.info["Features"]) {
		// The names on Arm are the kernel's in upper case, but for VFPv3 and its kin.
		flags[strings.Replace(strings.ToUpper(flag), "VFPV", "VFPv", 1)] = true
	}
	for _, name := range p.chip.flags {
		flags[name] = true
	}

	e := facts.Elements{Flags: flags}
	if p.chip.avx10 > 0 {
		version := strconv.Itoa(p.chip.avx10)
		e.Attributes = map[string]string{"AVX10_VERSION": version}
		f.Set(facts.CPUFlagPrefix+"AVX10_VERSION", version)
	}
	f.Features["cpu.cpuid"] = e
}
