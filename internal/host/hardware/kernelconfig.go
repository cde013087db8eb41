package hardware

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
)

func (h *Host) findKernelConfig() (string, error) {
	release, err := h.text(kernelRelease)
	if err != nil {
		return "", err
	}
	path, err := h.firstOf(append([]string{"proc/config.gz"}, hostfs.KernelConfigs(release)...)...)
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
	f.Features[facts.KernelConfigFeature] = facts.Elements{Attributes: options}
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
