package facts

import (
	"fmt"
	"strconv"
	"strings"
)

func (h *Host) memory(f found) error {
	text, err := h.text("proc/meminfo")
	if err != nil {
		return err
	}
	kib := map[string]int64{}
	fields(text, ":", func(name, value string) {
		kib[name], _ = strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
	})
	total := kib["MemTotal"]
	if total <= 0 {
		return fmt.Errorf("read %s: it has no MemTotal", h.path("proc/meminfo"))
	}
	f["memory-kib"] = Fact{Value: strconv.FormatInt(total, 10), Hidden: true}
	f.set("memory-gib", strconv.FormatInt((total+1<<19)>>20, 10))

	swaps, err := h.optional("proc/swaps")
	if kib["SwapTotal"] > 0 || strings.Contains(swaps, "\n") { // a line below the header
		f.flag("memory-swap", true)
	}
	return err
}

func (h *Host) numa(f found) error {
	names, err := h.list("sys/devices/system/node")
	nodes := 0
	for _, name := range names {
		if _, err := strconv.Atoi(strings.TrimPrefix(name, "node")); err == nil {
			nodes++
		}
	}
	if nodes > 1 {
		f.flag("memory-numa", true)
	}
	return err
}
