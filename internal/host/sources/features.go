package sources

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/features"
)

// A featureDir holds the last whole version of each feature file. The files
// have different writers, so each settles by itself.
type featureDir struct {
	path string
	// inputs are by file name. The directory's own source has the name "".
	inputs map[string]*input
	// nextExpiry is when a whole file next gives other facts, if ever.
	nextExpiry time.Time
}

func (d *featureDir) read(ctx context.Context, t *tracker, force bool) facts.Set {
	start := time.Now()
	before := d.check(ctx, t)
	if d.inputs == nil {
		// What a file said before we came is not known, so its keys are held
		// until it is whole. One that appears later says nothing until then.
		d.inputs = map[string]*input{}
		for name := range before {
			d.inputs[name] = &input{Source: settling(featureSource(name), filepath.Join(d.path, name))}
		}
	}

	outdated := map[string]*file{}
	for name, file := range before {
		in := d.inputs[name]
		if file.stuck || file.whole && (force || in == nil || !in.isCurrent(file.version())) {
			outdated[name] = file
		}
	}
	maps.DeleteFunc(d.inputs, func(name string, _ *input) bool { return before[name] == nil })
	if len(outdated) > 0 {
		d.adopt(ctx, t, outdated, before[""].stamp)
	}

	set := facts.Set{}
	d.nextExpiry = time.Time{}
	for _, in := range d.inputs {
		set[in.Name] = in.Source
		if in.Expires.After(start) {
			d.nextExpiry = earlier(d.nextExpiry, in.Expires)
		}
	}
	return set
}

// check looks at the directory and its files. A program that keeps its labels
// alive rewrites the expiry time, so comments do not keep a file from settling.
func (d *featureDir) check(ctx context.Context, t *tracker) map[string]*file {
	dir := t.check(ctx, d.path, true)
	files := t.checkEntries(ctx, d.path, true)
	files[""] = dir
	return files
}

// adopt reads the directory, and keeps each outdated file that did not change
// in the meantime.
func (d *featureDir) adopt(ctx context.Context, t *tracker, outdated map[string]*file, listing string) {
	// A read that is stuck is not repeated until the files that it may be stuck on change.
	path, key, timeout := d.path, []string{d.path, listing}, parseTimeout
	for name, file := range outdated {
		if file.stuck {
			key, timeout = append(key, name), hardware.ReadTimeout
		}
	}
	slices.Sort(key)
	set, answered := call(ctx, &t.stalls, strings.Join(key, "\n"), timeout, func() facts.Set { return features.Read(path, time.Now()) })
	if !answered {
		d.inputs[""].giveUp(path)
		return
	}
	after := d.check(ctx, t)
	dir := set[facts.Feature]
	dir.Version = facts.Version{} // it is of the names on disk, which are not those adopted
	set[facts.Feature] = dir
	if dir.Err != nil {
		if after[""].whole {
			d.inputs = map[string]*input{"": {Source: dir}}
		}
		return
	}
	for name, before := range outdated {
		source, found := set[featureSource(name)]
		now := after[name]
		switch {
		case now != nil && now.version() != before.version() && !t.trusting:
			t.watcher.wakeIn(debounce)
		case now != nil && found:
			d.inputs[name] = &input{Source: source, stamp: before.version()}
		default:
			delete(d.inputs, name)
		}
	}
}

func featureSource(file string) string {
	if file == "" {
		return facts.Feature
	}
	return facts.Feature + "/" + file
}
