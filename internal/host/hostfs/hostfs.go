// Package hostfs gives parsers the machine's files.
package hostfs

import (
	"io/fs"
	"os"
	"syscall"
)

// OS is the real file system. Unlike most, it takes paths as people write them:
// absolute, or relative to the working directory.
var OS fs.FS = osFS{}

type osFS struct{}

func (osFS) Open(path string) (fs.File, error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
