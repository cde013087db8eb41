package hardware

import (
	"slices"
	"strconv"
	"strings"
)

const infiniBandAdapters = "sys/class/infiniband"

func (h *Host) infiniBand(f found) error {
	ports := 0
	var rates []float64
	_, err := h.devices(infiniBandAdapters, func(d *device) []instance {
		if isVirtualFunction(d, "device") {
			return nil
		}
		numbers, err := h.numbered(d.dir+"/"+d.name+"/ports", "")
		d.err = err
		for _, number := range numbers {
			port := "ports/" + number
			if d.may(port+"/link_layer") != "InfiniBand" {
				continue
			}
			ports++
			if strings.Contains(d.need(port+"/state"), "ACTIVE") {
				gbps, _, _ := strings.Cut(d.need(port+"/rate"), " ")
				rate, _ := strconv.ParseFloat(gbps, 64)
				rates = append(rates, rate)
			}
		}
		return nil
	})
	f.Hide("infiniband-ports.count", strconv.Itoa(ports))
	f.Hide("infiniband-ports.active", strconv.Itoa(len(rates)))
	if len(rates) > 0 {
		f.Hide("infiniband-min_rate_gbps", strconv.FormatFloat(slices.Min(rates), 'f', -1, 64))
		f.Hide("infiniband-max_rate_gbps", strconv.FormatFloat(slices.Max(rates), 'f', -1, 64))
	}
	return err
}

// steadyLinks are the classes whose links keep their width while idle: 3D
// controllers, accelerators, network cards and NVMe drives.
var steadyLinks = []string{"0x0302", "0x12", "0x02", "0x0108"}

func (h *Host) linkWidths(f found) error {
	narrowest := map[string]int{}
	_, err := h.devices(pciDevices, func(d *device) []instance {
		class := d.need("class")
		steady := slices.ContainsFunc(steadyLinks, func(prefix string) bool { return strings.HasPrefix(class, prefix) })
		if !steady || isVirtualFunction(d, ".") || isAsleep(d, ".") {
			return nil
		}
		const widest = 32 // without a link, it reads 0, 63 or 255
		width, _ := strconv.Atoi(d.try("current_link_width"))
		if model := pciModel(d, "."); model != "" && width > 0 && width <= widest && (narrowest[model] == 0 || width < narrowest[model]) {
			narrowest[model] = width
		}
		return nil
	})
	for model, width := range narrowest {
		f.Hide("pci-link_width."+model, strconv.Itoa(width))
	}
	return err
}
