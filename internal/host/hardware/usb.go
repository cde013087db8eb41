package hardware

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

const usbDevices = "sys/bus/usb/devices"

// The classes that node-feature-discovery publishes by default.
var publishedUSB = []string{"0e", "ef", "fe", "ff"}

func (h *Host) usb(f found) error {
	counts := map[string]int{}
	all, err := h.devices(usbDevices, func(d *device) (instances []instance) {
		vendor := d.may("idVendor")
		if vendor == "" {
			return nil // an interface, which is read with its device
		}
		product, serial, classes := d.need("idProduct"), d.try("serial"), usbClasses(d)
		if d.err != nil {
			return nil
		}
		for i, class := range classes {
			instances = append(instances, instance{"class": class, "vendor": vendor, "device": product, "serial": serial})
			if !slices.Contains(classes[:i], class) { // two interfaces are still one device
				name := "usb-" + class + "_" + vendor + "_" + product
				counts[name]++
				f.Flag(name+".present", slices.Contains(publishedUSB, class))
				f.Hide(name+".count", strconv.Itoa(counts[name]))
			}
		}
		return instances
	})
	f.Features["usb.device"] = facts.Elements{Instances: all}
	return err
}

// usbClasses returns a device's class, or if it leaves that to its interfaces, theirs.
func usbClasses(d *device) []string {
	classes := []string{d.need("bDeviceClass")}
	if classes[0] == "00" {
		classes = nil
		parts, err := os.ReadDir(d.host.path(d.dir, d.name))
		d.err = cmp.Or(d.err, err)
		for _, part := range parts {
			if strings.Contains(part.Name(), ":") {
				classes = append(classes, d.may(part.Name()+"/bInterfaceClass"))
			}
		}
	}
	return slices.DeleteFunc(classes, func(class string) bool { return class == "" })
}
