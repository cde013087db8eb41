package hardware

import "github.com/muster/muster/internal/model/facts"

// hostSources is every source that is read from the host.
var hostSources = []*hostSource{
	{name: "cpu", read: (*Host).cpu, stamp: (*Host).onlineCPUs},
	{name: "cpu-security", read: (*Host).security, optional: true},
	{name: "cpu-pstate", read: (*Host).pstate, stamp: (*Host).pstateStamp, optional: true},
	{name: "cpu-cstate", read: (*Host).cstate, optional: true},
	{name: "cpu-power", read: (*Host).sst, stamp: (*Host).sstStamp, optional: true},
	{name: "cpu-rdt", read: (*Host).rdt, optional: true},
	{name: "cpu-coprocessor", read: (*Host).coprocessor, optional: true},
	{name: "memory", read: (*Host).memory},
	{name: "memory-installed_gib", read: (*Host).installedMemory, stamp: (*Host).memTotalLine, optional: true},
	{name: "memory-numa", read: (*Host).numa},
	{name: "memory-hugepages", read: (*Host).hugepages, optional: true},
	{name: "memory-nv", read: (*Host).nvdimms, stamp: listingOf(nvdimmDevices), optional: true},
	{name: "pci", read: (*Host).pci, stamp: listingOf(pciDevices), pluggable: true},
	{name: "pci-link_width", read: (*Host).linkWidths, optional: true},
	{name: "usb", read: (*Host).usb, stamp: listingOf(usbDevices), pluggable: true},
	{name: "network", read: (*Host).network},
	{name: "network-virtual", read: (*Host).virtualNetwork, optional: true},
	{name: "infiniband", read: (*Host).infiniBand, optional: true},
	{name: "storage", read: (*Host).storage, stamp: listingOf(blockDevices)},
	{name: "firmware", read: (*Host).firmware, optional: true},
	{name: "driver", read: (*Host).drivers, optional: true},
	{name: "kernel-version", read: (*Host).kernelVersion},
	{name: facts.KernelConfig, read: (*Host).kernelConfig, stamp: (*Host).kernelConfigStamp},
	{name: "kernel-loadedmodule", read: (*Host).loadedModules},
	{name: "kernel-enabledmodule", read: (*Host).enabledModules, optional: true},
	{name: "kernel-selinux", read: (*Host).selinux},
	{name: "kernel-kvm", read: (*Host).kvm, optional: true},
	{name: "system", read: (*Host).osRelease},
	{name: "dmi", read: (*Host).dmi, stamp: func(h *Host) string { return h.try(bootID) }},
	{name: "host", read: (*Host).identity},
	{name: "host-machine_id", read: (*Host).machineID},
	{name: "host-boot_id", read: (*Host).boot},
}

func listingOf(dir string) func(*Host) string {
	return func(h *Host) string { return h.listingStamp(dir) }
}

// A hostSource is a part of the machine that is read, and can fail, on its own.
type hostSource struct {
	// name is that of its declaration in [facts.HostSources].
	name string
	read func(*Host, found) error
	// stamp, if set, is far cheaper than read and changes when the source does.
	// It is "" when it cannot tell.
	stamp func(*Host) string

	// A pluggable source is kept current with no demand. Its stamp makes that cheap.
	pluggable bool
	// An optional source that fails is skipped, unless a config asks for it.
	optional bool
}

func (s *hostSource) readFrom(h *Host) facts.Source {
	f := found{facts.Found{Facts: map[string]facts.Fact{}, Features: map[string]facts.Elements{}}}
	if err := s.read(h, f); err != nil {
		return facts.Source{Name: s.name, Err: err}
	}
	return f.Source(s.name)
}

// found collects what one source gives.
type found struct{ facts.Found }

// attributes records a feature, and each of its attributes as a fact after prefix.
func (f found) attributes(feature, prefix string, all map[string]string, published func(name string) bool) {
	f.Features[feature] = facts.Elements{Attributes: all}
	for name, value := range all {
		f.Facts[prefix+name] = facts.Fact{Value: value, Hidden: !published(name)}
	}
}

func every(string) bool { return true }
func none(string) bool  { return false }
