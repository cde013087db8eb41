package facts

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
)

const usbDevices = "sys/bus/usb/devices"

var usbSource = hostSource{
	name: "usb", from: "`/sys/bus/usb`", features: []string{"usb.device"},
	facts: []declaration{
		{"usb-<usbclass>_<vendor>_<product>.present", "flag, such as `usb-0e_046d_0825.present`", "classes `0e`, `ef`, `fe` and `ff`"},
		{"usb-<usbclass>_<vendor>_<product>.count", "how many devices. With none, there is no fact", never},
	},
	read: (*Host).usb, pluggable: true,
	stamp: func(h *Host) string { return h.listingStamp(usbDevices) },
}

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
				f.flag(name+".present", slices.Contains(publishedUSB, class))
				f.hide(name+".count", strconv.Itoa(counts[name]))
			}
		}
		return instances
	})
	f.features["usb.device"] = Elements{Instances: all}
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
