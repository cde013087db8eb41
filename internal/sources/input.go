package sources

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/stall"
)

// An input is the result of reading some files, kept until they change.
type input[T any] struct {
	result T
	spots  spots

	guard stall.Guard
	stamp string // empty if it cannot be relied on
}

// refresh calls read if the paths or options may have changed. It returns
// false if the file system did not answer.
func (in *input[T]) refresh(ctx context.Context, paths []string, options string, force bool, read func() T) bool {
	if in.guard == nil {
		in.guard = stall.NewGuard()
	}
	ctx, cancel := context.WithTimeout(ctx, facts.ReadTimeout)
	defer cancel()
	last := *in
	next, ok := stall.Do(ctx, in.guard, func() input[T] {
		next := last
		next.spots, next.stamp = survey(paths, options)
		if force || next.stamp == "" || next.stamp != last.stamp {
			next.result = read()
		}
		return next
	})
	if !ok {
		in.forget()
		return false
	}
	*in = next
	return true
}

func (in *input[T]) forget() { *in = input[T]{guard: in.guard} }

// survey returns where a change to paths would show, and a stamp of their
// state. The stamp is empty if a file is so new that another write could leave
// its timestamp the same.
func survey(paths []string, options string) (spots, string) {
	found, stamp, fresh := spots{}, []byte(options+"\n"), false
	visit := func(path string) (resolved string) {
		var stat unix.Stat_t
		err := unix.Stat(path, &stat)
		stamp = fmt.Appendln(stamp, path, err, stat.Dev, stat.Ino, stat.Size, stat.Ctim)
		fresh = fresh || time.Since(time.Unix(stat.Ctim.Unix())) < time.Second
		return found.addChain(path)
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		resolved := visit(path)
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		// A file is watched too: its directory hears nothing of a write that
		// comes through a bind mount or another hard link.
		if found[spot{dir: resolved}] = true; !info.IsDir() {
			continue
		}
		entries, _ := os.ReadDir(path) // the read itself reports an error
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				visit(filepath.Join(path, entry.Name()))
			}
		}
	}
	if fresh {
		return found, ""
	}
	return found, string(stamp)
}
