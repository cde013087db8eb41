package hardware

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

const kernelRelease = "proc/sys/kernel/osrelease"

func (h *Host) kernelVersion(f found) error {
	release, err := h.id(kernelRelease)
	attributes := versionParts(release, "major", "minor", "revision")
	attributes["full"] = plan.LabelSafe(release) // as NodeFeatureRules expect
	f.attributes("kernel.version", "kernel-version.", attributes, every)
	f.Set("kernel-version.full", release)
	return err
}

func (h *Host) selinux(f found) error {
	names, err := h.list("sys/fs/selinux")
	enforce := ""
	if len(names) > 0 {
		enforce, err = h.optional("sys/fs/selinux/enforce")
	}
	f.enabled("kernel.selinux", "kernel-selinux.enabled", enforce == "1", true)
	return err
}

func (h *Host) kvm(f found) error {
	on, err := h.exists("sys/devices", "virtual/misc/kvm")
	f.enabled("kernel.kvm", "kernel-kvm.enabled", on, false)
	return err
}

func (h *Host) modules() (map[string]bool, error) {
	text, err := h.text("proc/modules")
	if errors.Is(err, fs.ErrNotExist) {
		if _, statErr := os.Stat(h.path(kernelRelease)); statErr == nil {
			err = nil // a kernel built without modules
		}
	}
	loaded := map[string]bool{}
	fields(text, " ", func(name, _ string) {
		if name != "" {
			loaded[strings.Clone(name)] = true
		}
	})
	return loaded, err
}

func (h *Host) loadedModules(f found) error {
	loaded, err := h.modules()
	f.Features["kernel.loadedmodule"] = facts.Elements{Flags: loaded}
	return err
}

func (h *Host) enabledModules(f found) error {
	enabled, err := h.modules()
	if err != nil {
		return err
	}
	release, err := h.id(kernelRelease)
	if err != nil {
		return err
	}
	builtin, err := h.firstOf(
		"lib/modules/"+release+"/modules.builtin", "usr/lib/modules/"+release+"/modules.builtin",
		"boot/modules.builtin-"+release, // for a pod, which has a copy of /boot and no /lib
	)
	if err != nil {
		return err
	}
	text, err := h.text(builtin)
	for file := range strings.FieldsSeq(text) {
		if name, ok := strings.CutSuffix(path.Base(file), ".ko"); ok && name != "" {
			enabled[strings.Clone(name)] = true
		}
	}
	f.Features["kernel.enabledmodule"] = facts.Elements{Flags: enabled}
	return err
}

// firstOf returns the first of the host's paths that exists, with its links
// resolved. If none does, the error is the first one's.
func (h *Host) firstOf(paths ...string) (string, error) {
	var missing error
	for _, path := range paths {
		path, err := hostfs.Resolve(h.root, path)
		if err == nil {
			_, err = os.Stat(h.path(path))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return path, err
		}
		missing = cmp.Or(missing, err)
	}
	return "", missing
}
