package facts

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/muster/muster/pkg/plan"
)

const kernelRelease = "proc/sys/kernel/osrelease"

var kernelVersionSource = hostSource{
	name: "kernel-version", from: "`/proc/sys/kernel/osrelease`", features: []string{"kernel.version"},
	facts: []declaration{
		{"kernel-version.full", "such as `6.8.0-45-generic`", always},
		{"kernel-version.major", "such as `6`", always},
		{"kernel-version.minor", "such as `8`", always},
		{"kernel-version.revision", "such as `0`", always},
	},
	read: (*Host).kernelVersion,
}

var loadedModuleSource = hostSource{
	name: "kernel-loadedmodule", from: "`/proc/modules`", features: []string{"kernel.loadedmodule"},
	facts: []declaration{
		{"kernel-loadedmodule.<module>", "flag, with `_` for any `-` in the name", never},
		{"rdma.available", "flag: `ib_uverbs` and `rdma_ucm` are loaded", always},
	},
	read: (*Host).loadedModules, derive: found.loadedModuleFacts,
}

var enabledModuleSource = hostSource{
	name: "kernel-enabledmodule", from: "`/proc/modules`, `/lib/modules/*/modules.builtin`", features: []string{"kernel.enabledmodule"},
	facts: []declaration{{"kernel-enabledmodule.<name>", "flag: loaded or built in. A built-in module keeps any `-`", never}},
	read:  (*Host).enabledModules, optional: true,
	derive: func(f found) { f.hideFlags("kernel.enabledmodule", "kernel-enabledmodule.") },
}

var selinuxSource = hostSource{
	name: "kernel-selinux", from: "`/sys/fs/selinux`", features: []string{"kernel.selinux"},
	facts: []declaration{{"kernel-selinux.enabled", "flag: SELinux is enforcing", always}},
	read:  (*Host).selinux,
}

var kvmSource = hostSource{
	name: "kernel-kvm", from: "`/sys/devices/virtual/misc`", features: []string{"kernel.kvm"},
	facts: []declaration{{"kernel-kvm.enabled", "flag: the host can run KVM guests", never}},
	read:  (*Host).kvm, optional: true,
}

func (h *Host) kernelVersion(f found) error {
	release, err := h.id(kernelRelease)
	attributes := versionParts(release, "major", "minor", "revision")
	attributes["full"] = plan.LabelSafe(release) // as NodeFeatureRules expect
	f.attributes("kernel.version", "kernel-version.", attributes, every)
	f.set("kernel-version.full", release)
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
	f.features["kernel.loadedmodule"] = Elements{Flags: loaded}
	return err
}

func (f found) loadedModuleFacts() {
	f.hideFlags("kernel.loadedmodule", "kernel-loadedmodule.")
	if loaded := f.features["kernel.loadedmodule"].Flags; loaded["ib_uverbs"] && loaded["rdma_ucm"] {
		f.flag("rdma.available", true)
	}
}

func (f found) hideFlags(feature, prefix string) {
	for name := range f.features[feature].Flags {
		f.flag(prefix+name, false)
	}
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
	f.features["kernel.enabledmodule"] = Elements{Flags: enabled}
	return err
}

// firstOf returns the first of the host's paths that exists, with its links
// resolved. If none does, the error is the first one's.
func (h *Host) firstOf(paths ...string) (string, error) {
	var missing error
	for _, path := range paths {
		path = h.follow(path)
		_, err := os.Stat(h.path(path))
		if !errors.Is(err, fs.ErrNotExist) {
			return path, err
		}
		if missing == nil {
			missing = err
		}
	}
	return "", missing
}
