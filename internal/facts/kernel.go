package facts

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

const kernelRelease = "proc/sys/kernel/osrelease"

func (h *Host) kernelVersion(f found) error {
	err := h.id(f, "kernel-version.full", kernelRelease)
	f.version("kernel-version.", f["kernel-version.full"].Value, "major", "minor", "revision")
	return err
}

func (h *Host) selinux(f found) error {
	if names, err := h.list("sys/fs/selinux"); len(names) == 0 {
		return err
	}
	enforce, err := h.optional("sys/fs/selinux/enforce")
	if enforce == "1" {
		f.flag("kernel-selinux.enabled", true)
	}
	return err
}

func (h *Host) modules(f found) error {
	text, err := h.text("proc/modules")
	if _, noProc := os.Stat(h.path(kernelRelease)); errors.Is(err, fs.ErrNotExist) && noProc == nil {
		return nil // a kernel built without modules
	}
	fields(text, " ", func(name, _ string) { f.flag("kernel-loadedmodule."+name, false) })
	return err
}

var publishedOptions = []string{"NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT"}

// cachedConfig saves parsing thousands of options that change only with the kernel.
type cachedConfig struct {
	path     string
	modified time.Time
	facts    found
}

func (h *Host) kernelConfig() (found, error) {
	release, err := h.text(kernelRelease)
	if err != nil {
		return nil, err
	}
	for _, path := range []string{
		"proc/config.gz", "boot/config-" + release,
		"usr/lib/modules/" + release + "/config", "lib/modules/" + release + "/config",
		"usr/lib/ostree-boot/config-" + release, "usr/lib/kernel/config-" + release,
	} {
		path = h.path(h.follow(path))
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if h.config.path != path || !h.config.modified.Equal(info.ModTime()) {
			options, err := readKernelConfig(path)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", path, err)
			}
			h.config = cachedConfig{path, info.ModTime(), options}
		}
		return h.config.facts, nil
	}
	return nil, fmt.Errorf("no kernel config at %s or %s", h.path("proc/config.gz"), h.path("boot/config-"+release))
}

func readKernelConfig(path string) (found, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	f := found{}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		option, isSet := strings.CutPrefix(lines.Text(), "CONFIG_")
		name, value, _ := strings.Cut(option, "=")
		if !isSet {
			continue
		}
		if value == "y" || value == "m" {
			value = "true"
		}
		f["kernel-config."+name] = Fact{Value: strings.Clone(strings.Trim(value, `"`)), Hidden: !slices.Contains(publishedOptions, name)}
	}
	if len(f) == 0 {
		return nil, cmp.Or(lines.Err(), errors.New("it sets no option"))
	}
	return f, lines.Err()
}
