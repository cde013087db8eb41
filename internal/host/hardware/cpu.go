package hardware

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const cpus = "sys/devices/system/cpu"

var cpuVendors = map[string]string{
	"GenuineIntel": "Intel", "AuthenticAMD": "AMD", "HygonGenuine": "Hygon", "CentaurHauls": "VIA",
	// Arm's implementer codes.
	"0x41": "ARM", "0x42": "Broadcom", "0x43": "Cavium", "0x46": "Fujitsu", "0x4e": "NVIDIA", "0x50": "AMCC", "0x51": "Qualcomm",
	"0x56": "Marvell", "0xc0": "Ampere",
}

// onlineCPUs changes when a CPU is added, or threads are turned on or off.
func (h *Host) onlineCPUs() string { return h.try(cpus, "online") }

func (h *Host) cpu(f found) error {
	text, err := h.text(cpuinfo)
	if err != nil {
		return err
	}
	var ids []string
	sockets := map[string]bool{}
	fields(text, ":", func(name, value string) {
		switch name {
		case "processor":
			ids = append(ids, value)
		case "physical id":
			sockets[value] = true
		}
	})
	if len(ids) == 0 {
		return fmt.Errorf("read %s: it lists no processor", h.path(cpuinfo))
	}
	p, err := h.describeProcessor(text)
	if err != nil {
		return err
	}
	f.Set("cpu-count", strconv.Itoa(len(ids)))
	f.cpuModel(p)
	f.cpuFlags(p)

	threaded, err := h.threaded(ids, p)
	topology := map[string]string{"hardware_multithreading": strconv.FormatBool(threaded)}
	count := len(sockets)
	if count == 0 {
		count = h.packages(ids)
	}
	if count > 0 {
		topology["socket_count"] = strconv.Itoa(count)
	}
	f.attributes("cpu.topology", "cpu-", topology, func(name string) bool { return name != "socket_count" })
	return err
}

func (h *Host) threaded(ids []string, p *processor) (bool, error) {
	threaded := p.info["siblings"] != p.info["cpu cores"] // enough where /sys shows no topology
	for _, id := range ids {
		siblings, err := h.optional(cpus, "cpu"+id, "topology/thread_siblings_list")
		if err != nil {
			return false, err
		}
		if siblings != "" {
			threaded = strings.ContainsAny(siblings, ",-")
		}
		if threaded {
			break
		}
	}
	return threaded, nil
}

// packages counts sockets where cpuinfo does not name them, as on Arm.
func (h *Host) packages(ids []string) int {
	packages := map[string]bool{}
	for _, id := range ids {
		if name := h.try(cpus, "cpu"+id, "topology/physical_package_id"); name != "" {
			packages[name] = true
		}
	}
	return len(packages)
}

func (f found) cpuModel(p *processor) {
	info := p.info
	model := map[string]string{
		"vendor_id":  cmp.Or(cpuVendors[info["vendor_id"]+info["CPU implementer"]], "VendorUnknown"),
		"hypervisor": "none",
	}
	if p.has("hypervisor") {
		model["hypervisor"] = cmp.Or(p.chip.hypervisor, "unknown")
	}
	number := func(field string) int {
		n, _ := strconv.ParseInt(info[field], 0, 0)
		return int(n)
	}
	switch {
	case info["cpu family"] != "":
		model["family"], model["id"] = info["cpu family"], info["model"]
	case info["CPU part"] != "":
		// node-feature-discovery cuts these two from Arm's ID register, in which
		// the architecture is 0xf on every 64-bit core.
		model["family"] = strconv.Itoa(number("CPU variant")<<4 | 0xf)
		model["id"] = strconv.Itoa(number("CPU part")<<4 | number("CPU revision"))
	}
	f.attributes("cpu.model", "cpu-model.", model, every)
	if name := info["model name"]; name != "" {
		f.Hide("cpu-model.name", name)
	}
	if revision := info["microcode"]; revision != "" {
		f.Hide("cpu-microcode", revision)
	}
}
