package sources

import (
	"context"
	"slices"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/parse/mesos"
)

// A load is one result of [config.Load].
type load struct {
	config *config.Config
	err    error
	// paths are the files and directories that it read, and stamp their state.
	paths []string
	stamp string
}

// readConfig adopts the config once it and every file that it names are whole.
// They are adopted together, so that no config is in use that never was on disk.
func (f *files) readConfig(ctx context.Context, force bool) {
	if force || unreached(f.candidate.err) {
		f.candidate.stamp = ""
	}
	now := f.surveyConfig(ctx)
	returning := f.mayReturn(ctx)
	// Only loading tells which files the config names, and a load counts only if
	// they were the same before and after it.
	const maxLoads = 3
	for loads := 0; now.stamp != f.candidate.stamp; loads++ {
		main := f.tracker.files[f.flags.Config]
		switch {
		case main != nil && main.stuck:
			f.configErr = errStuck(f.flags.Config)
			return
		case main != nil && !main.whole:
			return
		case loads == maxLoads:
			f.tracker.watcher.wakeIn(debounce)
			return
		}
		timeout := parseTimeout
		if now.stuck != "" {
			timeout = hardware.ReadTimeout
		}
		next, answered := call(ctx, &f.tracker.stalls, now.stamp, timeout, func() (l load) {
			l.config, l.paths, l.err = f.load(f.flags)
			return l
		})
		if !answered {
			f.configErr = errStuck(f.flags.Config)
			if now.stuck != "" {
				f.configErr = errStuck(now.stuck)
			}
			return
		}
		if f.tracker.trusting {
			f.candidate = next
			f.adopt(next)
			return
		}
		next.stamp = now.stamp
		f.candidate = next
		now, returning = f.surveyConfig(ctx), f.mayReturn(ctx)
	}
	if now.settling == "" && !returning {
		f.adopt(f.candidate)
	}
}

func (f *files) adopt(l load) {
	f.adoptedPaths, f.configErr = l.paths, l.err
	if l.err == nil && (f.config == nil || f.config.Hash() != l.config.Hash()) {
		f.config = l.config
	}
}

// surveyConfig checks the config file, and the paths that the last load read.
func (f *files) surveyConfig(ctx context.Context) state {
	s := state{stamp: "config\n"}
	if f.flags.Config != "" {
		s.add(f.flags.Config, f.tracker.check(ctx, f.flags.Config, false))
	}
	resources, inFile := mesos.Path(f.flags.Resources)
	if inFile {
		f.tracker.survey(ctx, &s, resources)
	}
	// Any other directory is that of a glob, whose files are listed by themselves.
	for _, path := range f.candidate.paths {
		if path != f.flags.Config && path != resources {
			s.add(path, f.tracker.check(ctx, path, false))
		}
	}
	return s
}

// mayReturn reports whether a file of the adopted config has only just gone.
// A glob then loads without it, although it may be about to be written anew.
func (f *files) mayReturn(ctx context.Context) (may bool) {
	for _, path := range f.adoptedPaths {
		if !slices.Contains(f.candidate.paths, path) {
			file := f.tracker.check(ctx, path, false)
			may = may || file.missing && !file.whole && !file.stuck
		}
	}
	return may
}
