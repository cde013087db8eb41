package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

var (
	// neverCompared differ on like machines that are well, or only repeat another fact.
	neverCompared = []string{
		"host-*", "dmi-*_asset_tag", "usb-*", "kernel-*module.*", "kernel-config.*",
		"memory-gib", "memory-kib", "cpu-security.sgx.epc", "pci-*.present", "pci-????.count",
		"pci-0108_*", // drives come from several makers, and storage-nvme.count has them all
		"kernel-version.major", "kernel-version.minor", "kernel-version.revision", "dmi-bios_date", "system-os_release.*",
	}
	// notOnGuests are attached at will, or are the hypervisor's choice.
	notOnGuests = []string{"pci-*", "storage-*", "network-*", "dmi-*", "cpu-model.*", "cpu-cpuid.*", "cpu-microcode", "firmware-*"}
	// alwaysCompared are the exceptions to both: the system's release, and accelerators.
	alwaysCompared = []string{
		"system-os_release.ID", "system-os_release.VERSION_ID", "pci-03??_*.count", "pci-12??_*.count", "pci-0b40_*.count",
	}

	// ofADevice are compared only among the machines that have that model of device.
	ofADevice = []string{"firmware-*", "pci-link_width.*"}

	versionFacts  = []string{"*version*", "*firmware*", "cpu-microcode", "system-os_release.*"}
	hardwareFacts = []string{
		"pci-*", "memory-installed_gib", "memory-nv.*", "cpu-count", "cpu-socket_count", "cpu-model.*", "storage-*", "network-max_speed_mbps", "infiniband*",
	}
)

// newFactFilter returns a test of whether like machines should agree on a fact.
// It remembers its answers, since it is asked a million times.
func newFactFilter() func(fact string, of facts.Set) bool {
	type answer struct{ metal, guest bool }
	answers := map[string]answer{}
	return func(fact string, of facts.Set) bool {
		a, known := answers[fact]
		if !known {
			always := matchesAny(alwaysCompared, fact)
			a.metal = always || !matchesAny(neverCompared, fact) && !strings.HasPrefix(fact, facts.Attribute)
			a.guest = always || a.metal && !matchesAny(notOnGuests, fact)
			answers[fact] = a
		}
		return a.guest || a.metal && !isGuest(of)
	}
}

// isGuest also goes by the vendor, since only x86 names its hypervisor, and a
// cloud's bare metal has disks and cards that come and go too.
func isGuest(set facts.Set) bool {
	hypervisor := set["cpu"].Facts["cpu-model.hypervisor"].Value
	clouds := []string{"Amazon EC2", "Google", "Microsoft Corporation", "QEMU"}
	return hypervisor != "" && hypervisor != "none" || slices.Contains(clouds, set["dmi"].Facts["dmi-sys_vendor"].Value)
}

// A factKind orders facts by how much a difference matters.
type factKind int

const (
	hardwareKind factKind = iota
	versionKind
	settingKind
)

func kindOf(fact string) factKind {
	switch {
	case matchesAny(versionFacts, fact):
		return versionKind
	case matchesAny(hardwareFacts, fact):
		return hardwareKind
	}
	return settingKind
}

// byImportance puts the kernel first among versions, since the others often follow it.
func byImportance(a, b string) int {
	name := func(fact string) string { return strings.Replace(fact, "kernel-version", "", 1) }
	return cmp.Or(cmp.Compare(kindOf(a), kindOf(b)), strings.Compare(name(a), name(b)))
}

// partOf names what a fact is about, so that one cause makes one line: a missing
// card changes the count of its model, and that of its class and vendor.
func partOf(fact string) string {
	part, property, _ := strings.Cut(fact, ".")
	switch ids := strings.Split(part, "_"); {
	case strings.HasPrefix(part, "pci-") && len(ids) > 1:
		return ids[0] + "_" + ids[1] + "." + property
	case slices.Contains([]string{"cpu-cpuid", "cpu-model", "cpu-rdt", "cpu-security", "memory-hugepages", "infiniband-ports"}, part):
		return part
	}
	return fact
}
