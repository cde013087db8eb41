package facts

import (
	"cmp"
	"slices"
	"strings"
)

// The features that come from feature files.
const (
	localFeature = "local.feature"
	localLabel   = "local.label"
)

// Elements are what one of node-feature-discovery's features holds. They are
// shared, and must not be modified.
type Elements struct {
	Flags      map[string]bool
	Attributes map[string]string
	Instances  []map[string]string
}

// ElementNames returns the elements that a feature can have. It returns none
// if the machine chooses the names, as it does for modules and CPU flags.
func ElementNames(feature string) []string {
	if feature != "system.dmiid" {
		return strings.Fields(fixedElements[feature])
	}
	names := make([]string, len(dmiFacts))
	for i, fact := range dmiFacts {
		names[i] = strings.TrimPrefix(fact.pattern, "dmi-")
	}
	return names
}

var fixedElements = map[string]string{
	"cpu.coprocessor": "nx_gzip",
	"cpu.cstate":      "enabled",
	"cpu.model":       "vendor_id family id hypervisor",
	"cpu.pstate":      "status turbo scaling_governor",
	"cpu.rdt":         "RDTMON RDTCMT RDTMBM RDTMBA RDTL2CA RDTL3CA RDTL3CA_NUM_CLOSID",
	"cpu.security": "sgx.enabled sgx.epc tdx.enabled tdx.protected tdx.total_keys " +
		"sev.enabled sev.asids sev.es.enabled sev.encrypted_state_ids sev.snp.enabled se.enabled",
	"cpu.sst":         "bf.enabled",
	"cpu.topology":    "hardware_multithreading socket_count",
	"kernel.kvm":      "enabled",
	"kernel.selinux":  "enabled",
	"kernel.version":  "full major minor revision",
	"memory.numa":     "is_numa node_count",
	"memory.nv":       "name devtype mode",
	"memory.swap":     "enabled",
	"network.device":  "name operstate speed mtu sriov_numvfs sriov_totalvfs",
	"network.virtual": "name operstate speed mtu",
	"pci.device":      "class vendor device subsystem_vendor subsystem_device sriov_totalvfs iommu_group/type iommu/intel-iommu/version",
	"storage.block":   "name rotational dax zoned nr_zones",
	"system.name":     "nodename",
	"usb.device":      "class vendor device serial",
}

// Elements returns a feature such as "pci.device". It is not found if it is
// unknown or this machine has none. If doubt is not empty, there may be more
// to the feature than is returned.
func (s Set) Elements(feature string) (e Elements, found bool, doubt string) {
	if feature == localFeature || feature == localLabel {
		return s.local(feature)
	}
	from, known := declared().byFeature[feature]
	if !known {
		return Elements{}, false, ""
	}
	source := s[from.Name]
	e, found = source.Features[feature]
	return e, found, source.Doubt()
}

// FactOf returns the fact to demand for one element of a feature, if the
// feature is too large to be reported whole.
func FactOf(feature, element string) (name string, ok bool) {
	if feature != KernelConfigFeature {
		return "", false
	}
	return optionPrefix + element, true
}

// MayHave reports whether a feature that is in doubt may have an element which
// [Set.Elements] did not return.
func (s Set) MayHave(feature, element string) bool {
	name, ok := FactOf(feature, element)
	return !ok || !slices.Contains(s[KernelConfig].Absent, name)
}

// local merges the feature files, of which the last wins.
func (s Set) local(feature string) (e Elements, found bool, doubt string) {
	e.Attributes = map[string]string{}
	for _, file := range s.Features() {
		doubt = cmp.Or(doubt, file.Doubt())
		if feature == localFeature {
			for name, fact := range file.Facts {
				e.Attributes[strings.TrimPrefix(name, Feature+"-")] = fact.Value
			}
			continue
		}
		for key, fact := range file.Labels {
			// Rules know a label as the file spells it, which is mostly without the prefix.
			if _, inFull := file.Facts[Feature+"-"+key]; !inFull {
				key = strings.TrimPrefix(key, LabelPrefix)
			}
			e.Attributes[key] = fact.Value
		}
	}
	return e, true, doubt
}

func (e Elements) equal(other Elements) bool {
	return sameMap(e.Flags, other.Flags) && sameMap(e.Attributes, other.Attributes) && slices.EqualFunc(e.Instances, other.Instances, sameMap)
}
