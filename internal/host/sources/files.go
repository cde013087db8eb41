package sources

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/internal/parse/features"
	"github.com/muster/muster/internal/parse/inventory"
	"github.com/muster/muster/internal/parse/mesos"
)

// errSettling is the error of a source that has no whole version yet.
var errSettling = errors.New("it may still be being written")

// files holds the last whole version of the config and of each file of facts.
// One goroutine uses it.
type files struct {
	flags   config.Flags
	name    string
	load    func(config.Flags) (*config.Config, []string, error)
	tracker tracker

	config       *config.Config
	configErr    error
	adoptedPaths []string
	candidate    load // the last one, adopted or not

	attributes, inventory input
	features              featureDir
}

// An input is the last whole version of one source.
type input struct {
	facts.Source
	// setting is how the config asked for it, and stamp the state of its files.
	setting, stamp string
}

func newFiles(flags config.Flags, name string) *files {
	return &files{flags: flags, name: name, load: configfile.Load}
}

// read adopts whatever has changed and is whole. Its Snapshot has no Config
// until one has been adopted.
func (f *files) read(ctx context.Context, force bool) Snapshot {
	f.tracker.newRound()
	if force {
		clear(f.tracker.stalls)
	}
	f.readConfig(ctx, force)
	snapshot := Snapshot{Config: f.config, ConfigErr: f.configErr, Facts: facts.Set{}}
	c := f.config
	if c == nil {
		return snapshot
	}

	readAttributes := func() facts.Source { return features.ReadAttributes(c.AttributeSetting, c.AttributePrefix) }
	if path, inFile := mesos.Path(c.AttributeSetting); inFile {
		f.attributes.expect(facts.Attribute, path, "")
		snapshot.Facts[facts.Attribute] = f.refresh(ctx, &f.attributes, path, force, readAttributes)
	} else if c.AttributeSetting != "" {
		snapshot.Facts[facts.Attribute] = readAttributes()
	}

	file := c.Inventory
	f.inventory.expect(facts.Inventory, file.Path, fmt.Sprintf("%#v", file))
	if file.Path != "" {
		snapshot.Facts[facts.Inventory] = f.refresh(ctx, &f.inventory, file.Path, force, func() facts.Source { return inventory.Read(file, f.name) })
	}

	if f.features.path != c.FeatureFiles {
		f.features = featureDir{path: c.FeatureFiles}
	}
	if c.FeatureFiles != "" {
		maps.Copy(snapshot.Facts, f.features.read(ctx, &f.tracker, force))
	}
	return snapshot
}

// expect forgets a version that was read from another path or in another way.
func (in *input) expect(name, path, options string) {
	if setting := path + "\n" + options; setting != in.setting {
		*in = input{Source: settling(name, path), setting: setting}
	}
}

// refresh reads path again if it has changed and is whole.
func (f *files) refresh(ctx context.Context, in *input, path string, force bool, read func() facts.Source) facts.Source {
	var before, after state
	f.tracker.survey(ctx, &before, path)
	switch {
	case before.stuck != "":
		return in.giveUp(before.stuck)
	case before.settling != "" || !force && in.isCurrent(before.stamp):
		return in.Source
	}
	source, answered := call(ctx, &f.tracker.stalls, in.setting+before.stamp, parseTimeout, read)
	if !answered {
		return in.giveUp(path)
	}
	f.tracker.survey(ctx, &after, path)
	if after.stamp == before.stamp || f.tracker.trusting {
		in.Source, in.stamp = source, before.stamp
	} else {
		f.tracker.watcher.wakeIn(debounce)
	}
	return in.Source
}

// isCurrent reports whether reading the same files again would give the same.
func (in *input) isCurrent(stamp string) bool {
	expired := !in.Expires.IsZero() && !time.Now().Before(in.Expires)
	return stamp == in.stamp && !expired && !unreached(in.Err)
}

func (in *input) giveUp(path string) facts.Source {
	in.Source, in.stamp = facts.Source{Name: in.Name, Err: errStuck(path)}, ""
	return in.Source
}

func settling(name, path string) facts.Source {
	return facts.Source{Name: name, Err: fmt.Errorf("read %s: %w", path, errSettling)}
}

// unreached reports whether a file gave no text. Such a read is tried again
// although the file has not changed, since the fault may have been a passing one.
func unreached(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

// wait returns when the files are worth reading again, by latest, and whether
// a signal asked for it.
func (f *files) wait(ctx context.Context, reload <-chan os.Signal, latest time.Time) (signalled bool) {
	f.tracker.watch(ctx)
	due := earlier(f.tracker.due, f.features.nextExpiry)
	return f.tracker.watcher.wait(ctx, reload, earlier(due, latest))
}
