// Package hostfs gives parsers the machine's files, and follows the links in a
// host's tree that is mounted elsewhere.
package hostfs

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// OS is the real file system. Unlike most, it takes paths as people write them:
// absolute, or relative to the working directory.
var OS fs.FS = osFS{}

type osFS struct{}

func (osFS) Open(path string) (fs.File, error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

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
