package facts

import (
	"strconv"
	"strings"
)

const blockDevices = "sys/block"

var storageSource = hostSource{
	name: "storage", from: "`/sys/block`", features: []string{"storage.block"},
	facts: []declaration{
		{"storage-nonrotationaldisk", "flag", always},
		{"storage-nvme.count", "NVMe disks, such as `nvme0n1`; 0 with none", never},
	},
	read:  (*Host).storage,
	stamp: func(h *Host) string { return h.listingStamp(blockDevices) },
}

func (h *Host) storage(f found) error {
	all, err := h.devices(blockDevices, func(d *device) []instance {
		return []instance{{
			"name": validText(d.name), "rotational": d.may("queue/rotational"),
			"dax": d.try("queue/dax"), "zoned": d.try("queue/zoned"), "nr_zones": d.try("queue/nr_zones"),
		}}
	})
	f.features["storage.block"] = Elements{Instances: all}

	nvme := 0
	for _, disk := range all {
		if disk["rotational"] == "0" {
			f.flag("storage-nonrotationaldisk", true)
		}
		// A name like nvme0c1n1 is one more path to the disk nvme0n1.
		if name := disk["name"]; strings.HasPrefix(name, "nvme") && !strings.Contains(name, "c") {
			nvme++
		}
	}
	f.hide("storage-nvme.count", strconv.Itoa(nvme))
	return err
}
