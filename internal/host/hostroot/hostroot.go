// Package hostroot follows the links in a host's tree that is mounted elsewhere.
package hostroot

import (
	"cmp"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Resolve returns where path leads on the host whose files are under root, as
// the host would spell it. The path need not exist. Left to the kernel, an
// absolute link would lead out of the root, to the container's own files.
func Resolve(root, path string) (string, error) {
	root, err := filepath.Abs(cmp.Or(root, "/"))
	if err != nil {
		return "", err
	}
	joined, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return "", err
	}
	return filepath.Join("/", strings.TrimPrefix(joined, root)), nil
}

// KernelConfigs returns where distributions keep a kernel's config, the usual place first.
func KernelConfigs(release string) []string {
	return []string{
		"boot/config-" + release, "usr/lib/modules/" + release + "/config", "lib/modules/" + release + "/config",
		"usr/lib/ostree-boot/config-" + release, "usr/lib/kernel/config-" + release,
		"lib/modules/" + release + "/build/.config", "usr/src/linux-headers-" + release + "/.config", "usr/src/linux-" + release + "/.config",
	}
}
