//go:build !linux

package check

import "syscall"

func blockSize(fs *syscall.Statfs_t) float64 { return float64(fs.Bsize) }
