package facts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// The device classes that node-feature-discovery publishes by default.
var (
	publishedPCI = []string{"03", "0b40", "12"}
	publishedUSB = []string{"0e", "ef", "fe", "ff"}
)

// A device is a directory in sysfs. It remembers the first read that failed.
type device struct {
	host *Host
	dir  string
	name string
	err  error
}

func (d *device) need(file string) string {
	text, err := d.host.text(d.dir, d.name, file)
	if d.err == nil {
		d.err = err
	}
	return strings.TrimPrefix(text, "0x")
}

func (d *device) may(file string) string {
	text, err := d.host.optional(d.dir, d.name, file)
	if d.err == nil && !errors.Is(err, syscall.ENOTDIR) { // such as bonding_masters among the interfaces
		d.err = err
	}
	return text
}

func (d *device) positive(file string) bool { return strings.Trim(d.may(file), "0") != "" }

// devices visits each device in dir. One that cannot be read fails the source,
// since it may be the very device that a rule asks about.
func (h *Host) devices(dir string, visit func(*device)) error {
	names, err := h.list(dir)
	for _, name := range names {
		d := &device{host: h, dir: dir, name: name}
		// These are links, which lead nowhere if only a part of /sys is mounted.
		if _, d.err = os.Stat(h.path(dir, name)); d.err == nil {
			visit(d)
		}
		if d.err == nil {
			continue
		}
		if _, err := os.Lstat(h.path(dir, name)); !errors.Is(err, fs.ErrNotExist) { // else it was just unplugged
			return d.err
		}
	}
	return err
}

func (h *Host) pci(f found) error {
	return h.devices("sys/bus/pci/devices", func(d *device) {
		class, vendor, id := d.need("class"), d.need("vendor"), d.may("device")
		if d.err == nil && (len(class) < 4 || vendor == "") {
			d.err = fmt.Errorf("read %s: no class or vendor", h.path(d.dir, d.name))
		}
		if d.err != nil {
			return
		}
		name := "pci-" + class[:4] + "_" + vendor
		published := slices.ContainsFunc(publishedPCI, func(prefix string) bool { return strings.HasPrefix(class, prefix) })
		f.flag(name+".present", published)
		if id != "" {
			f.flag(name+"_"+strings.TrimPrefix(id, "0x")+".present", false)
		}
		if d.positive("sriov_totalvfs") {
			f.flag(name+".sriov.capable", published)
		}
	})
}

func (h *Host) usb(f found) error {
	return h.devices("sys/bus/usb/devices", func(d *device) {
		vendor := d.may("idVendor")
		if vendor == "" {
			return // an interface, which is read with its device
		}
		product, classes := d.need("idProduct"), []string{d.need("bDeviceClass")}
		if classes[0] == "00" { // each interface has its own class
			classes = nil
			parts, err := os.ReadDir(h.path(d.dir, d.name))
			d.err = cmp.Or(d.err, err)
			for _, part := range parts {
				if strings.Contains(part.Name(), ":") {
					classes = append(classes, d.may(part.Name()+"/bInterfaceClass"))
				}
			}
		}
		for _, class := range classes {
			if class != "" && d.err == nil {
				f.flag("usb-"+class+"_"+vendor+"_"+product+".present", slices.Contains(publishedUSB, class))
			}
		}
	})
}

func (h *Host) network(f found) error {
	return h.devices("sys/class/net", func(d *device) {
		if d.positive("device/sriov_totalvfs") {
			f.flag("network-sriov.capable", true)
			if d.positive("device/sriov_numvfs") {
				f.flag("network-sriov.configured", true)
			}
		}
	})
}

func (h *Host) storage(f found) error {
	return h.devices("sys/block", func(d *device) {
		if d.may("queue/rotational") == "0" {
			f.flag("storage-nonrotationaldisk", true)
		}
	})
}
