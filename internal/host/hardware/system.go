package hardware

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

const bootID = "proc/sys/kernel/random/boot_id"

func (h *Host) machineID(f found) error {
	path, err := h.firstOf("etc/machine-id")
	if err != nil {
		return err
	}
	id, err := h.id(path)
	f.Set("host-machine_id", id)
	return err
}

func (h *Host) boot(f found) error {
	id, err := h.id(bootID)
	f.Set("host-boot_id", id)
	return err
}

func (h *Host) identity(f found) error {
	f.Set("host-name", h.name)
	f.Set("host-arch", runtime.GOARCH)
	f.Features["system.name"] = facts.Elements{Attributes: map[string]string{"nodename": h.name}}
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
	path, err := h.firstOf("etc/os-release", "usr/lib/os-release")
	if err != nil {
		return err
	}
	text, err := h.text(path)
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
	for _, fact := range facts.HostSourceNamed("dmi").Facts {
		file := strings.TrimPrefix(fact.Pattern(), "dmi-")
		value, err := h.text("sys/class/dmi/id", file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		attributes[file] = value
		if value != "" {
			f.Facts[fact.Pattern()] = facts.Fact{Value: value, Hidden: fact.Hidden()}
		}
	}
	f.Features["system.dmiid"] = facts.Elements{Attributes: attributes}
	return nil
}
