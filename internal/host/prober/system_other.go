//go:build !linux

package prober

import (
	"errors"
	"syscall"
)

func blockSize(fs *syscall.Statfs_t) float64 { return float64(fs.Bsize) }

func readClock() (clockStatus, error) { return clockStatus{}, errors.ErrUnsupported }

func readHealthLog(string) (*healthLog, error) { return nil, errors.ErrUnsupported }
