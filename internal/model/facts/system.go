package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
)

const bootID = "proc/sys/kernel/random/boot_id"

var osReleaseSource = hostSource{
	name: "system", from: "`/etc/os-release`", features: []string{"system.osrelease"},
	facts: []declaration{
		{"system-os_release.<FIELD>", "any field, such as `PRETTY_NAME`", never},
		{"system-os_release.ID", "such as `ubuntu`", always},
		{"system-os_release.VERSION_ID", "such as `24.04`", always},
		{"system-os_release.VERSION_ID.major", "such as `24`", always},
		{"system-os_release.VERSION_ID.minor", "such as `04`", always},
	},
	read: (*Host).osRelease,
}

var dmiSource = hostSource{
	name: "dmi", from: "`/sys/class/dmi`", features: []string{"system.dmiid"},
	facts: dmiFacts, read: (*Host).dmi,
	stamp: func(h *Host) string { return h.try(bootID) },
}

// Serial numbers and the UUID are left out: only root may read them.
var dmiFacts = []declaration{
	{"dmi-sys_vendor", "such as `Dell Inc.`", always},
	{"dmi-product_name", "such as `PowerEdge R760xa`", always},
	{"dmi-product_family", fromFirmware, always},
	{"dmi-product_sku", fromFirmware, always},
	{"dmi-product_version", fromFirmware, always},
	{"dmi-bios_date", fromFirmware, always},
	{"dmi-bios_vendor", fromFirmware, always},
	{"dmi-bios_version", fromFirmware, always},
	{"dmi-board_name", fromFirmware, always},
	{"dmi-board_vendor", fromFirmware, always},
	{"dmi-board_version", fromFirmware, always},
	{"dmi-chassis_asset_tag", fromFirmware, always},
	{"dmi-chassis_type", fromFirmware, always},
	{"dmi-chassis_vendor", fromFirmware, always},
	{"dmi-board_asset_tag", fromFirmware, never},
	{"dmi-chassis_version", fromFirmware, never},
}

const fromFirmware = "as the firmware gives it"

var identitySource = hostSource{
	name: "host", from: "the agent", features: []string{"system.name"},
	facts: []declaration{
		{"host-name", "the Node's name", always},
		{"host-arch", "`amd64`, `arm64` and so on", always},
	},
	read: (*Host).identity,
}

var machineIDSource = hostSource{
	name: "host-machine_id", from: "`/etc/machine-id`",
	facts: []declaration{{"host-machine_id", "the machine ID", always}},
	read: func(h *Host, f found) error {
		id, err := h.id(h.follow("etc/machine-id"))
		f.set("host-machine_id", id)
		return err
	},
}

var bootIDSource = hostSource{
	name: "host-boot_id", from: "`/proc/sys/kernel/random`",
	facts: []declaration{{"host-boot_id", "the boot ID", always}},
	read: func(h *Host, f found) error {
		id, err := h.id(bootID)
		f.set("host-boot_id", id)
		return err
	},
}

func (h *Host) identity(f found) error {
	f.set("host-name", h.name)
	f.set("host-arch", runtime.GOARCH)
	f.features["system.name"] = Elements{Attributes: map[string]string{"nodename": h.name}}
	return nil
}

// id is text, for a file that is never empty.
func (h *Host) id(path string) (string, error) {
	id, err := h.text(path)
	if err == nil && id == "" {
		err = fmt.Errorf("read %s: it is empty", h.path(path))
	}
	return id, err
}

func (h *Host) osRelease(f found) error {
	text, err := h.text(h.follow("etc/os-release"))
	if errors.Is(err, fs.ErrNotExist) {
		text, err = h.text(h.follow("usr/lib/os-release"))
	}
	release := map[string]string{}
	fields(text, "=", func(name, value string) {
		if !strings.HasPrefix(name, "#") {
			release[name] = strings.Trim(value, `"'`)
		}
	})
	maps.Copy(release, versionParts(release["VERSION_ID"], "VERSION_ID.major", "VERSION_ID.minor"))
	f.attributes("system.osrelease", "system-os_release.", release, func(name string) bool {
		return name == "ID" || name == "VERSION_ID" || strings.HasPrefix(name, "VERSION_ID.")
	})
	return err
}

// versionParts returns the leading numbers of a dotted version, under the given names.
func versionParts(version string, names ...string) map[string]string {
	parts := map[string]string{}
	for _, name := range names {
		rest := strings.TrimLeft(version, digits)
		if len(rest) == len(version) {
			break
		}
		parts[name] = version[:len(version)-len(rest)]
		if !strings.HasPrefix(rest, ".") {
			break
		}
		version = rest[1:]
	}
	return parts
}

func (h *Host) dmi(f found) error {
	if classes, err := h.list("sys/class/dmi"); !slices.Contains(classes, "id") {
		return err
	}
	attributes := map[string]string{}
	for _, fact := range dmiFacts {
		file := strings.TrimPrefix(fact.pattern, "dmi-")
		value, err := h.text("sys/class/dmi/id", file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		attributes[file] = value
		if value != "" {
			f.facts[fact.pattern] = Fact{Value: value, Hidden: fact.globbed == never}
		}
	}
	f.features["system.dmiid"] = Elements{Attributes: attributes}
	return nil
}
