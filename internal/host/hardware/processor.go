package hardware

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"github.com/muster/muster/pkg/plan"
)

const cpuinfo = "proc/cpuinfo"

// A processor is what stays the same about a CPU until the next boot.
type processor struct {
	// info has the first value of each field in /proc/cpuinfo.
	info map[string]string
	// chip is empty unless the host root is the running machine's.
	chip chip
}

// A chip is what x86's CPUID instruction says and the kernel does not.
type chip struct {
	flags      []string
	hypervisor string
	avx10      int
	// enclaveBytes is the memory set aside for SGX.
	enclaveBytes uint64
}

func thisChip() chip {
	if runtime.GOARCH != "amd64" {
		return chip{}
	}
	cpu := &cpuid.CPU
	c := chip{flags: cpu.FeatureSet(), avx10: int(cpu.AVX10Level), hypervisor: strings.ToLower(cpu.HypervisorVendorID.String())}
	for level := range cpu.X64Level() {
		c.flags = append(c.flags, "X86_64_V"+strconv.Itoa(level+1))
	}
	if cpu.HypervisorVendorID == cpuid.VendorUnknown {
		c.hypervisor = plan.LabelSafe(cpu.HypervisorVendorString)
	}
	for _, section := range cpu.SGX.EPCSections {
		c.enclaveBytes += section.EPCSize
	}
	return c
}

// has reports whether the kernel lists an x86 flag.
func (p *processor) has(flag string) bool {
	return slices.Contains(strings.Fields(p.info["flags"]), flag)
}

// firstProcessor reads only the start of cpuinfo, and only once: the kernel
// visits every CPU to write the whole of it.
func (h *Host) firstProcessor() (*processor, error) {
	if p := h.processor.Load(); p != nil {
		return p, nil
	}
	file, err := h.open(cpuinfo)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 8<<10))
	if err != nil {
		return nil, err
	}
	p, err := h.describeProcessor(string(start))
	if err == nil {
		h.processor.Store(p)
	}
	return p, err
}

func (h *Host) describeProcessor(text string) (*processor, error) {
	p := &processor{info: map[string]string{}}
	fields(text, ":", func(name, value string) {
		if _, seen := p.info[name]; !seen {
			p.info[strings.Clone(name)] = strings.Clone(value) // or one fact would keep the whole file in memory
		}
	})
	if len(p.info) == 0 {
		return nil, fmt.Errorf("read %s: it lists no processor", h.path(cpuinfo))
	}
	running, err := h.isRunningMachine()
	if running {
		p.chip = h.chip
	}
	return p, err
}

// isRunningMachine tells the DaemonSet's /host, which has this kernel's boot
// ID, from a copy of some other machine.
func (h *Host) isRunningMachine() (bool, error) {
	theirs, theirErr := h.text(bootID)
	ours, ourErr := os.ReadFile("/" + bootID)
	err := cmp.Or(theirErr, ourErr)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && theirs == strings.TrimSpace(string(ours)), err
}
