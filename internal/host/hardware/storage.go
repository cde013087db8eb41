package hardware

import (
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

const blockDevices = "sys/block"

func (h *Host) storage(f found) error {
	all, err := h.devices(blockDevices, func(d *device) []instance {
		return []instance{{
			"name": validText(d.name), "rotational": d.may("queue/rotational"),
			"dax": d.try("queue/dax"), "zoned": d.try("queue/zoned"), "nr_zones": d.try("queue/nr_zones"),
		}}
	})
	f.Features["storage.block"] = facts.Elements{Instances: all}

	nvme := 0
	for _, disk := range all {
		if disk["rotational"] == "0" {
			f.Flag("storage-nonrotationaldisk", true)
		}
		// A name like nvme0c1n1 is one more path to the disk nvme0n1.
		if name := disk["name"]; strings.HasPrefix(name, "nvme") && !strings.Contains(name, "c") {
			nvme++
		}
	}
	f.Hide("storage-nvme.count", strconv.Itoa(nvme))
	return err
}
