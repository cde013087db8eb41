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
