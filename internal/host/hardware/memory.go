package hardware

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/internal/model/facts"
)

const (
	numaNodes     = "sys/devices/system/node"
	memoryBlocks  = "sys/devices/system/memory"
	hugepageSizes = "sys/kernel/mm/hugepages"
	nvdimmDevices = "sys/bus/nd/devices"
)

func (h *Host) memTotalLine() string {
	total, _, _ := strings.Cut(h.try("proc/meminfo"), "\n")
	return total
}

// meminfo returns the kernel's totals, in KiB.
func (h *Host) meminfo() (total, swap int64, err error) {
	text, err := h.text("proc/meminfo")
	if err != nil {
		return 0, 0, err
	}
	fields(text, ":", func(name, value string) {
		kib, _ := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
		switch name {
		case "MemTotal":
			total = kib
		case "SwapTotal":
			swap = kib
		}
	})
	if total <= 0 {
		return 0, 0, fmt.Errorf("read %s: it has no MemTotal", h.path("proc/meminfo"))
	}
	return total, swap, nil
}

func nearestGiB(kib int64) string { return strconv.FormatInt((kib+1<<19)>>20, 10) }

func (h *Host) memory(f found) error {
	total, swap, err := h.meminfo()
	if err != nil {
		return err
	}
	f.Hide("memory-kib", strconv.FormatInt(total, 10))
	f.Set("memory-gib", nearestGiB(total))

	swaps, err := h.optional("proc/swaps")
	swapping := swap > 0 || strings.Contains(swaps, "\n") // a line below the header
	f.enabled("memory.swap", "memory-swap", swapping, true)
	return err
}

// enabled records a feature that is "true" or "false", and a flag if it is true.
func (f found) enabled(feature, fact string, on, published bool) {
	f.Features[feature] = facts.Elements{Attributes: map[string]string{"enabled": strconv.FormatBool(on)}}
	if on {
		f.Flag(fact, published)
	}
}

// installedMemory counts memory blocks, as lsmem does. The firmware's table of
// modules would be exact, but only root may read it.
func (h *Host) installedMemory(f found) error {
	total, _, err := h.meminfo()
	if err != nil {
		return err
	}
	if err := h.mounted("sys/devices"); err != nil {
		return err
	}
	blocks, err := h.numbered(memoryBlocks, "memory")
	if err != nil {
		return err
	}
	size, err := h.optional(memoryBlocks, "block_size_bytes")
	blockBytes, _ := strconv.ParseInt(size, 16, 64)
	count := int64(len(blocks))
	// The hole for devices below 4 GiB splits one block's worth of memory over
	// two. That shows with the 2 GiB blocks of a PC that has 64 GiB or more,
	// whose modules always add up to an even number of them.
	if blockBytes == 2<<30 && count%2 == 1 && h.isBareX86() {
		count--
	}
	installed := count * (blockBytes >> 10)
	if installed < total {
		installed = roundUpToModules(total)
	}
	f.Hide("memory-installed_gib", nearestGiB(installed))
	return err
}

func (h *Host) isBareX86() bool {
	p, err := h.firstProcessor()
	return err == nil && p.has("lm") && !p.has("hypervisor")
}

// roundUpToModules guesses the installed KiB from the usable ones. The kernel
// keeps about 2%, and modules add up to round numbers, so it rounds up to a
// power of two that is 3% to 6% of the whole, and at least half a GiB.
func roundUpToModules(kib int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(kib))-5, 19)
	return (kib + step - 1) / step * step
}

func (h *Host) numa(f found) error {
	names, err := h.list(numaNodes)
	nodes := 0
	for _, name := range names {
		if isNumbered(name, "node") {
			nodes++
		}
	}
	if nodes == 0 {
		return err
	}
	f.Features["memory.numa"] = facts.Elements{Attributes: map[string]string{
		"is_numa": strconv.FormatBool(nodes > 1), "node_count": strconv.Itoa(nodes),
	}}
	f.Hide("memory-numa.node_count", strconv.Itoa(nodes))
	if nodes > 1 {
		f.Flag("memory-numa", true)
	}
	return err
}

func (h *Host) hugepages(f found) error {
	names, err := h.list(hugepageSizes)
	if err != nil {
		return err
	}
	attributes := map[string]string{"enabled": "false"}
	for _, name := range names {
		kib, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(name, "hugepages-"), "kB"), 10, 64)
		if err != nil {
			continue
		}
		pages, err := h.text(hugepageSizes, name, "nr_hugepages")
		if err != nil {
			return err
		}
		size := resource.NewQuantity(kib<<10, resource.BinarySI).String()
		attributes["hugepages-"+size] = pages
		f.Hide("memory-hugepages."+size, pages)
		if positive(pages) {
			attributes["enabled"] = "true"
			f.Flag("memory-hugepages.enabled", false)
		}
	}
	f.Features["memory.hugepages"] = facts.Elements{Attributes: attributes}
	return nil
}

func (h *Host) nvdimms(f found) error {
	all, err := h.devices(nvdimmDevices, func(d *device) []instance {
		return []instance{{"name": d.name, "devtype": d.may("devtype"), "mode": d.try("mode")}}
	})
	f.Features["memory.nv"] = facts.Elements{Instances: all}
	for _, nvdimm := range all {
		f.Flag("memory-nv.present", true)
		if nvdimm["devtype"] == "nd_dax" {
			f.Flag("memory-nv.dax", true)
		}
	}
	return err
}
