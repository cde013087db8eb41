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
)

// The kernel has some ten thousand options. They are held once, as the feature's
// attributes. Facts lists only those that are asked for, and Lookup finds the rest.
const (
	kernelConfig        = "kernel-config"
	kernelConfigFeature = "kernel.config"
	optionPrefix        = kernelConfig + "."
)

var kernelConfigSource = hostSource{
	name: kernelConfig, from: "`/proc/config.gz`, `/boot`, `/lib/modules`, `/usr/lib` or `/usr/src`", features: []string{kernelConfigFeature},
	facts: []declaration{
		{"kernel-config.<OPTION>", "`true` for `y` or `m`, else the option's value. The name has no `CONFIG_`", never},
		{"kernel-config.NO_HZ", "flag", always},
		{"kernel-config.NO_HZ_FULL", "flag", always},
		{"kernel-config.NO_HZ_IDLE", "flag", always},
		{"kernel-config.PREEMPT", "flag", always},
	},
	read: (*Host).kernelConfig, stamp: (*Host).kernelConfigStamp, costly: true,
}

var publishedOptions = []string{"NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT"}

// option returns the fact for a kernel option, if s is the kernel's config.
func (s Source) option(name string) (Fact, bool) {
	option, isOption := strings.CutPrefix(name, optionPrefix)
	if !isOption {
		return Fact{}, false
	}
	value, ok := s.Features[kernelConfigFeature].Attributes[option]
	if value == "y" || value == "m" {
		value = "true"
	}
	return Fact{Value: value, Hidden: !slices.Contains(publishedOptions, option)}, ok
}

// listOptions returns the kernel's config with Facts for what d could publish.
func (s Source) listOptions(d Demand) Source {
	options := s.Features[kernelConfigFeature].Attributes
	if len(options) == 0 {
		return s
	}
	s.Facts = map[string]Fact{}
	list := func(name string) {
		if fact, ok := s.option(name); ok {
			s.Facts[name] = fact
		}
	}
	for _, name := range d.Facts {
		list(name)
	}
	for _, option := range publishedOptions {
		list(optionPrefix + option)
	}
	if d.All {
		for option := range options {
			list(optionPrefix + option)
		}
	}
	return s
}

// optionsAmong returns the kernel's config as a feature that has only the
// options behind these facts, or nil for any other source.
func (s Source) optionsAmong(facts map[string]Fact) map[string]Elements {
	if s.Name != kernelConfig {
		return nil
	}
	options := map[string]string{}
	for name := range facts {
		if option, isOption := strings.CutPrefix(name, optionPrefix); isOption {
			options[option] = s.Features[kernelConfigFeature].Attributes[option]
		}
	}
	return map[string]Elements{kernelConfigFeature: {Attributes: options}}
}

func (h *Host) findKernelConfig() (string, error) {
	release, err := h.text(kernelRelease)
	if err != nil {
		return "", err
	}
	path, err := h.firstOf(
		"proc/config.gz", "boot/config-"+release,
		"usr/lib/modules/"+release+"/config", "lib/modules/"+release+"/config",
		"usr/lib/ostree-boot/config-"+release, "usr/lib/kernel/config-"+release,
		"lib/modules/"+release+"/build/.config", "usr/src/linux-headers-"+release+"/.config", "usr/src/linux-"+release+"/.config",
	)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no kernel config at %s or %s", h.path("proc/config.gz"), h.path("boot/config-"+release))
	}
	return h.path(path), err
}

func (h *Host) kernelConfigStamp() string {
	path, err := h.findKernelConfig()
	if err != nil {
		return ""
	}
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return path + " " + info.ModTime().String()
}

func (h *Host) kernelConfig(f found) error {
	path, err := h.findKernelConfig()
	if err != nil {
		return err
	}
	options, err := readKernelConfig(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	f.features[kernelConfigFeature] = Elements{Attributes: options}
	return nil
}

func readKernelConfig(path string) (map[string]string, error) {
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
	options := map[string]string{}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		if option, isSet := strings.CutPrefix(lines.Text(), "CONFIG_"); isSet {
			name, value, _ := strings.Cut(validText(option), "=")
			options[name] = strings.Trim(value, `"`)
		}
	}
	if len(options) == 0 {
		return nil, cmp.Or(lines.Err(), errors.New("it sets no option"))
	}
	return options, lines.Err()
}
