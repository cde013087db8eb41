package prober

import (
	"syscall"
	"testing"
)

func TestFreeSpaceIsCountedInFragments(t *testing.T) {
	equal(t, 4096, blockSize(&syscall.Statfs_t{Bsize: 1 << 20, Frsize: 4096}))
}
