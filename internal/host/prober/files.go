package prober

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// atPath runs look on one of muster's own paths, or on the host's.
func atPath(host Host, onHost bool, path string, look func(path string) (probe.Outcome, error)) (outcome probe.Outcome) {
	if !onHost {
		host = Host{}
	}
	path, err := host.locate(path)
	if err == nil {
		outcome, err = look(path)
	}
	switch {
	case onHost && lacksAccess(err): // which is no fault of the host's
		return unknown(withAdvice(err))
	case err != nil:
		return failed(err)
	}
	return outcome
}

type fileProber probe.File

func (p fileProber) Run(_ context.Context, host Host) probe.Outcome {
	return atPath(host, p.OnHost, p.Path, func(path string) (probe.Outcome, error) {
		info, err := os.Stat(path)
		if err != nil {
			return probe.Outcome{}, err
		}
		if p.MaxAge > 0 && time.Since(info.ModTime()) > p.MaxAge {
			return judge(false, "%s is older than %v", p.Path, p.MaxAge), nil
		}
		return judge(true, "%s exists", p.Path), nil
	})
}

type fileAbsentProber probe.FileAbsent

func (p fileAbsentProber) Run(_ context.Context, host Host) probe.Outcome {
	path, err := host.locate(p.Path)
	if err == nil {
		_, err = os.Stat(path)
	}
	switch {
	case err == nil:
		return judge(false, "%s exists", p.Path)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return judge(true, "%s does not exist", p.Path)
	}
	return unknown(withAdvice(err))
}

type diskFreeProber probe.DiskFree

func (p diskFreeProber) Run(_ context.Context, host Host) probe.Outcome {
	return atPath(host, p.OnHost, p.Path, func(path string) (probe.Outcome, error) {
		var stat syscall.Statfs_t
		if err := syscall.Statfs(path, &stat); err != nil {
			return probe.Outcome{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
		}
		return p.judge(&stat), nil
	})
}

func (p diskFreeProber) judge(stat *syscall.Statfs_t) probe.Outcome {
	free := float64(stat.Bavail) * blockSize(stat)
	percent := 100 * float64(stat.Bavail) / float64(max(stat.Blocks, 1))
	enough := free >= float64(p.Bytes) && percent >= p.Percent
	message := fmt.Sprintf("%s has %.1f GiB free (%.0f%%)", p.Path, free/(1<<30), percent)

	wantsInodes := p.Inodes > 0 || p.InodePercent > 0
	if wantsInodes && stat.Files > 0 { // btrfs, for one, has no limit and reports none
		percent := 100 * float64(stat.Ffree) / float64(stat.Files)
		enough = enough && stat.Ffree >= uint64(p.Inodes) && percent >= p.InodePercent
		message += fmt.Sprintf(" and %d inodes (%.0f%%)", stat.Ffree, percent)
	}
	return judge(enough, "%s", message)
}
