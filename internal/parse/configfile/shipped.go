package configfile

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/muster/muster"
)

// shippedDir is where the image and the packages have the shipped checks.
const shippedDir = "/usr/share/muster/checks"

// builtIn returns the binary's own copy of dir, if dir is shippedDir and is not
// installed. That lets a laptop validate and preview a config that includes them.
func (l *loader) builtIn(dir string) (fs.FS, bool) {
	if filepath.Clean(dir) != shippedDir {
		return nil, false
	}
	if _, err := fs.Stat(l.files, shippedDir); !errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	files, err := fs.Sub(muster.Checks, "checks")
	return files, err == nil
}
