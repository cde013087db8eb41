package sources

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/mesos"
)

// settleTime is how long a file must read the same before what it lacks is
// removed, so that truncating and rewriting it never removes a key.
const settleTime = 2 * time.Second

// files reads the config and the files that it names. One goroutine uses it.
type files struct {
	flags config.Flags
	name  string

	config       input[loaded]
	good         *config.Config
	configSettle settler

	sources  map[string]*input[facts.Set]
	settlers map[string]settler
	started  bool
}

type loaded struct {
	config *config.Config
	paths  []string
	err    error
}

func newFiles(flags config.Flags, name string) *files {
	return &files{flags: flags, name: name, sources: map[string]*input[facts.Set]{facts.Attribute: {}, facts.Inventory: {}, facts.Feature: {}}}
}

func (f *files) read(ctx context.Context, force bool) Snapshot {
	defer func() { f.started = true }()
	err := f.readConfig(ctx, force)
	snapshot := Snapshot{Config: f.good, ConfigErr: err, ConfigSettling: !f.configSettle.settled, Facts: facts.Set{}}
	if f.good == nil {
		return snapshot
	}
	c := f.good
	read := func(name, path, options string, read func() facts.Set) {
		in := f.sources[name]
		expiry := expires(in.result)
		expired := !expiry.IsZero() && !time.Now().Before(expiry)
		failed := slices.ContainsFunc(in.result.Sorted(), func(s facts.Source) bool { return unreached(s.Err) })
		if in.refresh(ctx, []string{path}, options, force || expired || failed, read) {
			maps.Copy(snapshot.Facts, in.result)
		} else {
			snapshot.Facts[name] = facts.Source{Name: name, Err: fmt.Errorf("read %s: %w", path, facts.ErrStuck)}
		}
	}
	if path, isFile := mesos.Path(c.AttributeSetting); isFile {
		read(facts.Attribute, path, "", func() facts.Set {
			return facts.Set{facts.Attribute: facts.ReadAttributes(c.AttributeSetting, c.AttributePrefix)}
		})
	} else if c.AttributeSetting != "" {
		snapshot.Facts[facts.Attribute] = facts.ReadAttributes(c.AttributeSetting, c.AttributePrefix)
	}
	if c.Inventory.File == "" {
		f.sources[facts.Inventory].forget()
	} else {
		read(facts.Inventory, c.Inventory.File, c.Inventory.HostColumn, func() facts.Set {
			return facts.Set{facts.Inventory: facts.ReadInventory(c.Inventory.File, c.Inventory.HostColumn, f.name)}
		})
	}
	if c.FeatureFiles == "" {
		f.sources[facts.Feature].forget()
	} else {
		read(facts.Feature, c.FeatureFiles, "", func() facts.Set { return facts.ReadFeatures(c.FeatureFiles, time.Now()) })
	}
	f.settle(snapshot.Facts)
	return snapshot
}

func (f *files) readConfig(ctx context.Context, force bool) error {
	load := func() (l loaded) {
		l.config, l.paths, l.err = config.Load(f.flags)
		return l
	}
	// Only loading tells which files the config includes, and so what to watch.
	answered := true
	for again := true; again; force = false {
		known := f.config.result.paths
		answered = f.config.refresh(ctx, append([]string{f.flags.Config}, known...), "", force || unreached(f.config.result.err), load)
		again = answered && !slices.Equal(known, f.config.result.paths)
	}
	result := f.config.result
	if !answered {
		result.err = fmt.Errorf("read %s: %w", f.flags.Config, facts.ErrStuck)
	}
	if result.err != nil {
		// A config that broke before it settled may have been half of one.
		f.configSettle.since = time.Time{}
		return result.err
	}
	if f.good == nil || f.good.Version.Digest != result.config.Version.Digest {
		f.good = result.config
	}
	f.configSettle.observe(result.config.Version, !f.started)
	return nil
}

// unreached reports whether a file gave no text. Such a read is tried again
// although the file has not changed, since the fault may have been a passing one.
func unreached(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func (f *files) settle(set facts.Set) {
	before := f.settlers
	f.settlers = map[string]settler{}
	for name, source := range set {
		if source.Err == nil {
			s := before[name]
			s.observe(source.Version, !f.started)
			source.Settling = !s.settled
			f.settlers[name], set[name] = s, source
		}
	}
}

// settlesAt returns when every file will have settled, or zero if all have.
func (f *files) settlesAt() time.Time {
	last := f.configSettle.due()
	for _, s := range f.settlers {
		if s.due().After(last) {
			last = s.due()
		}
	}
	return last
}

// due returns when the same files next give another answer, by latest.
func (f *files) due(latest time.Time) time.Time {
	next := earlier(latest, f.configSettle.due())
	for _, s := range f.settlers {
		next = earlier(next, s.due())
	}
	return earlier(next, expires(f.sources[facts.Feature].result))
}

func (f *files) spots() spots {
	all := spots{}
	maps.Copy(all, f.config.spots)
	for _, in := range f.sources {
		maps.Copy(all, in.spots)
	}
	return all
}

func expires(set facts.Set) (first time.Time) {
	for _, source := range set {
		first = earlier(first, source.Expires)
	}
	return first
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// A settler follows one file until it has read the same for settleTime.
type settler struct {
	version facts.Version
	since   time.Time
	settled bool
}

func (s *settler) observe(version facts.Version, atStart bool) {
	now := time.Now()
	if version.Digest != s.version.Digest || !s.settled && s.since.IsZero() {
		*s = settler{version: version, since: now}
		// Only the file can say how long it stood before we started.
		if atStart && version.Modified.Before(now) {
			s.since = version.Modified
		}
	}
	s.settled = s.settled || now.Sub(s.since) >= settleTime
}

func (s *settler) due() time.Time {
	if s.settled || s.since.IsZero() {
		return time.Time{}
	}
	return s.since.Add(settleTime)
}
