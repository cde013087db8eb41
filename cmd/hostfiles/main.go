// Command muster-hostfiles copies the files that facts need from a host's root
// into a pod's volumes. It is the DaemonSet's init container.
//
// A pod cannot mount a host path that may be absent: either it does not start,
// or the runtime creates the path on the host. So this program alone sees the
// host's root, and the agent and its checks see four files. A reboot runs it
// again, which keeps the kernel's config current.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/host/hostfs"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: muster-hostfiles HOST-ROOT DESTINATION")
		os.Exit(1)
	}
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err == nil {
		err = copyFiles(os.Args[1], os.Args[2], strings.TrimSpace(string(release)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// copyFiles copies each file from the first place that has it to its usual
// place. A file that cannot be read costs its facts, and not the pod.
func copyFiles(root, destination, release string) error {
	for _, places := range [][]string{
		{"etc/machine-id"},
		{"etc/os-release", "usr/lib/os-release"},
		hostfs.KernelConfigs(release),
		// The pod has no /lib of the host's, so this copy goes beside the kernel's config.
		{"boot/modules.builtin-" + release, "lib/modules/" + release + "/modules.builtin", "usr/lib/modules/" + release + "/modules.builtin"},
	} {
		data, err := readFirst(root, places)
		if err != nil {
			fmt.Printf("not copied: /%s: %v\n", places[0], err)
			continue
		}
		path := filepath.Join(destination, places[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func readFirst(root string, places []string) ([]byte, error) {
	for _, place := range places {
		path, err := hostfs.Resolve(root, place)
		if err != nil {
			return nil, err
		}
		data, err := os.ReadFile(filepath.Join(root, path))
		if !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
	return nil, fs.ErrNotExist
}
