package hardware

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"github.com/muster/muster/internal/model/facts"
)

const interfaces = "sys/class/net"

func (h *Host) network(f found) error {
	all, err := h.devices(interfaces, func(d *device) []instance {
		if !isPhysical(d) {
			return nil
		}
		nic := link(d)
		nic["sriov_totalvfs"] = d.may("device/sriov_totalvfs")
		nic["sriov_numvfs"] = d.may("device/sriov_numvfs")
		return []instance{nic}
	})
	f.Features["network.device"] = facts.Elements{Instances: all}

	var fastest int64
	for _, nic := range all {
		if positive(nic["sriov_totalvfs"]) {
			f.Flag("network-sriov.capable", true)
			if positive(nic["sriov_numvfs"]) {
				f.Flag("network-sriov.configured", true)
			}
		}
		// An unknown speed is -1, which old kernels print as 4294967295.
		if speed, err := strconv.ParseInt(nic["speed"], 10, 32); err == nil && nic["operstate"] != "down" {
			fastest = max(fastest, speed)
		}
	}
	if fastest > 0 {
		f.Hide("network-max_speed_mbps", strconv.FormatInt(fastest, 10))
	}
	return err
}

// Virtual interfaces come and go with every pod, and so would keep the report changing.
func (h *Host) virtualNetwork(f found) error {
	all, err := h.devices(interfaces, func(d *device) []instance {
		if isPhysical(d) {
			return nil
		}
		return []instance{link(d)}
	})
	f.Features["network.virtual"] = facts.Elements{Instances: all}
	return err
}

func isPhysical(d *device) bool {
	_, err := os.Lstat(d.host.path(d.dir, d.name, "device"))
	if !errors.Is(err, fs.ErrNotExist) {
		d.err = err
	}
	return err == nil
}

func link(d *device) instance {
	return instance{"name": validText(d.name), "operstate": d.try("operstate"), "speed": d.try("speed"), "mtu": d.try("mtu")}
}
