package facts

import (
	"slices"
	"strconv"
	"strings"
)

// Found collects what one host source gives.
type Found struct {
	Facts    map[string]Fact
	Features map[string]Elements
}

// Set records a fact that a glob publishes.
func (f Found) Set(name, value string) { f.Facts[name] = Fact{Value: value} }

// Hide records a fact that is published only by name.
func (f Found) Hide(name, value string) { f.Facts[name] = Fact{Value: value, Hidden: true} }

// Flag records a fact that is "true" or does not exist.
func (f Found) Flag(name string, published bool) {
	f.Facts[name] = Fact{Value: "true", Hidden: !published}
}

// Source returns what was found as the named source, with the facts that follow from its features.
func (f Found) Source(name string) Source {
	if derive := HostSourceNamed(name).derive; derive != nil {
		derive(f)
	}
	return Source{Name: name, Facts: f.Facts, Features: f.Features}
}

func (f Found) cpuFlagFacts() {
	for name := range f.Features["cpu.cpuid"].Flags {
		f.Flag(CPUFlagPrefix+name, !slices.Contains(commonFlags, name))
	}
}

func (f Found) loadedModuleFacts() {
	f.hideFlags("kernel.loadedmodule", "kernel-loadedmodule.")
	if loaded := f.Features["kernel.loadedmodule"].Flags; loaded["ib_uverbs"] && loaded["rdma_ucm"] {
		f.Flag("rdma.available", true)
	}
}

func (f Found) hideFlags(feature, prefix string) {
	for name := range f.Features[feature].Flags {
		f.Flag(prefix+name, false)
	}
}

// The classes that node-feature-discovery publishes by default.
var publishedPCI = []string{"03", "0b40", "12"}

func (f Found) pciFacts() {
	type model struct {
		class, vendor, device string
		sriov                 bool
	}
	models := map[model]int{}
	for _, d := range f.Features["pci.device"].Instances {
		models[model{d["class"], d["vendor"], d["device"], d["sriov_totalvfs"] != ""}]++
	}
	counts := map[string]int{}
	add := func(name string, count int, published bool) {
		counts[name] += count
		f.Flag(name+".present", published)
	}
	for m, count := range models {
		name := "pci-" + m.class + "_" + m.vendor
		published := slices.ContainsFunc(publishedPCI, func(prefix string) bool { return strings.HasPrefix(m.class, prefix) })
		add(name, count, published)
		add("pci-"+m.vendor, count, false)
		if m.device != "" {
			add(name+"_"+m.device, count, false)
		}
		if m.sriov {
			f.Flag(name+".sriov.capable", published)
		}
	}
	for name, count := range counts {
		f.Hide(name+".count", strconv.Itoa(count))
	}
	if counts["pci-15b3"] > 0 {
		f.Flag("rdma.capable", true)
	}
}
