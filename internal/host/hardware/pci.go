package hardware

import (
	"fmt"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

const pciDevices = "sys/bus/pci/devices"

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
	kinds := map[string]instance{}
	for i, device := range all {
		kind := facts.Fingerprint(device)
		if kinds[kind] == nil {
			kinds[kind] = device
		}
		all[i] = kinds[kind]
	}
	f.Features["pci.device"] = facts.Elements{Instances: all}
	return err
}
