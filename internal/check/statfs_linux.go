package check

import "syscall"

// blockSize is the unit of the block counts. Bsize is only the best size for
// I/O, which on virtiofs is hundreds of times larger.
func blockSize(fs *syscall.Statfs_t) float64 { return float64(fs.Frsize) }
