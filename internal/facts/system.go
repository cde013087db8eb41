package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
)

func (h *Host) identity(f found) error {
	f.set("host-name", h.name)
	f.set("host-arch", runtime.GOARCH)
	return nil
}

func (h *Host) machineID(f found) error {
	return h.id(f, "host-machine_id", h.follow("etc/machine-id"))
}

func (h *Host) bootID(f found) error {
	return h.id(f, "host-boot_id", "proc/sys/kernel/random/boot_id")
}

func (h *Host) id(f found, fact, path string) error {
	id, err := h.text(path)
	if err == nil && id == "" {
		err = fmt.Errorf("read %s: it is empty", h.path(path))
	}
	f.set(fact, id)
	return err
}

func (h *Host) osRelease(f found) error {
	text, err := h.text(h.follow("etc/os-release"))
	if errors.Is(err, fs.ErrNotExist) {
		text, err = h.text(h.follow("usr/lib/os-release"))
	}
	const prefix = "system-os_release."
	fields(text, "=", func(name, value string) {
		if strings.HasPrefix(name, "#") {
			return
		}
		value = strings.Trim(value, `"'`)
		f[prefix+name] = Fact{Value: value, Hidden: name != "ID" && name != "VERSION_ID"}
		if name == "VERSION_ID" {
			f.version(prefix+"VERSION_ID.", value, "major", "minor")
		}
	})
	return err
}

// version records the leading numbers of a dotted version under the given names.
func (f found) version(prefix, version string, names ...string) {
	for _, name := range names {
		rest := strings.TrimLeft(version, "0123456789")
		if len(rest) == len(version) {
			return
		}
		f.set(prefix+name, version[:len(version)-len(rest)])
		var more bool
		if version, more = strings.CutPrefix(rest, "."); !more {
			return
		}
	}
}

// Serial numbers and the UUID are left out: only root may read them.
var dmiFiles = []string{
	"bios_date", "bios_vendor", "bios_version", "board_name", "board_vendor", "board_version", "chassis_asset_tag",
	"chassis_type", "chassis_vendor", "product_family", "product_name", "product_sku", "product_version", "sys_vendor",
}

func (h *Host) dmi(f found) error {
	if classes, err := h.list("sys/class/dmi"); !slices.Contains(classes, "id") {
		return err
	}
	for _, name := range dmiFiles {
		value, err := h.optional("sys/class/dmi/id", name)
		if err != nil {
			return err
		}
		if value != "" {
			f.set("dmi-"+name, value)
		}
	}
	return nil
}
