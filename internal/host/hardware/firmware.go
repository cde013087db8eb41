package hardware

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/pkg/plan"
)

const nvmeControllers = "sys/class/nvme"

func (h *Host) drivers(f found) error {
	if err := h.mounted("sys/module"); err != nil {
		return err
	}
	for _, module := range []string{"nvidia", "amdgpu", "mlx5_core"} {
		version, err := h.optional("sys/module", module, "version")
		if err != nil {
			return err
		}
		if version != "" {
			f.Hide("driver-"+module+".version", version)
		}
	}
	return nil
}

// firmware gives one version for each model: the oldest, since that is the one
// that a rule must not trust and that an upgrade has missed.
func (h *Host) firmware(f found) error {
	note := func(model, version string) {
		name := "firmware-" + model + ".version"
		if have, ok := f.Facts[name]; version != "" && version != "N/A" && (!ok || compareRevisions(version, have.Value) < 0) {
			f.Hide(name, version)
		}
	}
	for _, class := range []struct {
		dir     string
		version func(*device) string
	}{
		{nvmeControllers, func(d *device) string { return d.try("firmware_rev") }},
		{infiniBandAdapters, func(d *device) string { return d.try("fw_ver") }},
		{interfaces, h.interfaceFirmware},
	} {
		_, err := h.devices(class.dir, func(d *device) []instance {
			if model := pciModel(d, "device"); model != "" && !isVirtualFunction(d, "device") {
				note(model, class.version(d))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	_, err := h.devices(blockDevices, func(d *device) []instance {
		if model := plan.LabelSafe(localDiskModel(d)); model != "" {
			note("disk."+model, d.try("device/rev"))
		}
		return nil
	})
	return err
}

// pciModel returns "vendor_device" for the PCI device in a subdirectory, or "".
func pciModel(d *device, dir string) string {
	vendor, ok := strings.CutPrefix(d.try(dir+"/vendor"), "0x")
	if !ok || len(vendor) != 4 {
		return ""
	}
	device, ok := strings.CutPrefix(d.try(dir+"/device"), "0x")
	if !ok || len(device) != 4 {
		return ""
	}
	return vendor + "_" + device
}

// isVirtualFunction finds the devices that come and go with pods.
func isVirtualFunction(d *device, dir string) bool {
	_, err := os.Lstat(d.host.path(d.dir, d.name, dir, "physfn"))
	return err == nil
}

// isAsleep finds the devices that asking would wake.
func isAsleep(d *device, dir string) bool {
	return strings.HasPrefix(d.try(dir+"/power/runtime_status"), "suspend")
}

// interfaceFirmware asks the driver, as `ethtool -i` does: sysfs does not have it.
func (h *Host) interfaceFirmware(d *device) string {
	// An interface of this name in muster's own network is not another machine's.
	if running, _ := h.isRunningMachine(); !running || isAsleep(d, "device") {
		return ""
	}
	version, address := driverInfo(d.name)
	if card, _ := os.Readlink(h.path(d.dir, d.name, "device")); filepath.Base(card) != address {
		return ""
	}
	// Mellanox adds the board's ID in brackets, which its InfiniBand side does not.
	version, _, _ = strings.Cut(validText(version), " (")
	return strings.TrimSpace(version)
}

// localDiskModel returns "" for all but the machine's own SATA and SAS disks.
func localDiskModel(d *device) string {
	if !strings.HasPrefix(d.name, "sd") {
		return ""
	}
	path, _ := os.Readlink(d.host.path(d.dir, d.name))
	if strings.Contains(path, "/session") || strings.Contains(path, "/rport-") || strings.Contains(path, "/usb") {
		return ""
	}
	return d.try("device/model")
}

var revisionParts = regexp.MustCompile(`\d+|\D+`)

// compareRevisions orders vendors' free-form versions, in which 9.2 comes before 10.1.
func compareRevisions(a, b string) int {
	return slices.CompareFunc(revisionParts.FindAllString(a, -1), revisionParts.FindAllString(b, -1), func(a, b string) int {
		if strings.Trim(a+b, digits) != "" {
			return strings.Compare(a, b)
		}
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	})
}
