package facts

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const pciDevices = "sys/bus/pci/devices"

var pciSource = hostSource{
	name: "pci", from: "`/sys/bus/pci`", features: []string{"pci.device"},
	facts: []declaration{
		{"pci-<class>_<vendor>.present", "flag, such as `pci-0302_10de.present`", "classes `03`, `0b40` and `12`"},
		{"pci-<class>_<vendor>.sriov.capable", "flag: one supports virtual functions", "the same classes"},
		{"pci-<class>_<vendor>.count", "how many `lspci` lists, virtual functions included. With none, there is no fact", never},
		{"pci-<class>_<vendor>_<device>.present", "flag", never},
		{"pci-<class>_<vendor>_<device>.count", "how many", never},
		{"pci-<vendor>.present", "flag: a device of any class", never},
		{"pci-<vendor>.count", "how many", never},
		{"rdma.capable", "flag: a Mellanox device", always},
	},
	read: (*Host).pci, derive: found.pciFacts, pluggable: true,
	stamp: func(h *Host) string { return h.listingStamp(pciDevices) },
}

// The classes that node-feature-discovery publishes by default.
var publishedPCI = []string{"03", "0b40", "12"}

func (h *Host) pci(f found) error {
	hex := func(id string) string { return strings.TrimPrefix(id, "0x") }
	all, err := h.devices(pciDevices, func(d *device) []instance {
		class, vendor := hex(d.need("class")), hex(d.need("vendor"))
		if d.err == nil && (len(class) < 4 || vendor == "") {
			d.err = fmt.Errorf("read %s: no class or vendor", h.path(d.dir, d.name))
		}
		if d.err != nil {
			return nil
		}
		return []instance{{
			"class":                     class[:4],
			"vendor":                    vendor,
			"device":                    hex(d.may("device")),
			"subsystem_vendor":          hex(d.may("subsystem_vendor")),
			"subsystem_device":          hex(d.may("subsystem_device")),
			"sriov_totalvfs":            d.may("sriov_totalvfs"),
			"iommu_group/type":          d.try("iommu_group/type"),
			"iommu/intel-iommu/version": d.try("iommu/intel-iommu/version"),
		}}
	})
	// A large machine has hundreds of devices, of a few dozen kinds: keep one map for each.
	kinds := map[packed]instance{}
	for i, device := range all {
		kind := pack(device)
		if kinds[kind] == nil {
			kinds[kind] = device
		}
		all[i] = kinds[kind]
	}
	f.features["pci.device"] = Elements{Instances: all}
	return err
}

func (f found) pciFacts() {
	type model struct {
		class, vendor, device string
		sriov                 bool
	}
	models := map[model]int{}
	for _, d := range f.features["pci.device"].Instances {
		models[model{d["class"], d["vendor"], d["device"], positive(d["sriov_totalvfs"])}]++
	}
	counts := map[string]int{}
	add := func(name string, count int, published bool) {
		counts[name] += count
		f.flag(name+".present", published)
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
			f.flag(name+".sriov.capable", published)
		}
	}
	for name, count := range counts {
		f.hide(name+".count", strconv.Itoa(count))
	}
	if counts["pci-15b3"] > 0 {
		f.flag("rdma.capable", true)
	}
}
