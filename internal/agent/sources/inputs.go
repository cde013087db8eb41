package sources

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/muster/muster/internal/host/follow"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/features"
	"github.com/muster/muster/internal/parse/inventory"
)

// A parser turns files into facts. It is given its last result, which is nil at first.
type parser func(in *follow.Input, last facts.Set) facts.Set

// parsers returns one for each input that c names, by all that the input's
// meaning depends on. An input that the next config has too is not read again.
func (r *Reader) parsers(c *config.Config) map[string]parser {
	all := map[string]parser{}
	if c.Flags.Attributes != "" {
		all["attributes"] = whole(func(files fs.FS) facts.Source {
			return features.ReadAttributes(files, c.Flags.Attributes, c.AttributePrefix)
		})
	}
	if c.Inventory.Path != "" {
		all[fmt.Sprintf("%#v", c.Inventory)] = whole(func(files fs.FS) facts.Source { return inventory.Read(files, c.Inventory, r.name) })
	}
	if c.FeatureFiles != "" {
		all["features in "+c.FeatureFiles] = func(in *follow.Input, last facts.Set) facts.Set { return readFeatures(in, c.FeatureFiles, last) }
	}
	return all
}

// whole is the parser for a source whose files are taken up together.
func whole(read func(fs.FS) facts.Source) parser {
	return func(in *follow.Input, last facts.Set) facts.Set {
		source := read(in)
		if err := in.Err(); err != nil {
			source = facts.Source{Name: source.Name, Err: err}
		}
		if isSettling(source) && last != nil {
			return last
		}
		return facts.Set{source.Name: source}
	}
}

// readFeatures takes up each file by itself, since they have different writers.
// A program that keeps its labels alive rewrites their expiry time, in a comment.
func readFeatures(in *follow.Input, dir string, last facts.Set) facts.Set {
	in.IgnoreComments = true
	set := features.Read(in, dir, time.Now())
	if isSettling(set[facts.Feature]) && last != nil {
		return last
	}
	wasListed := last != nil && last[facts.Feature].Err == nil
	for name, source := range set {
		if !source.Expires.IsZero() {
			in.ExpireAt(source.Expires)
		}
		// What a file said before we came is not known, so its keys are held
		// until it is whole. One that appears later says nothing until then.
		if before, known := last[name]; isSettling(source) && known {
			set[name] = before
		} else if isSettling(source) && wasListed {
			delete(set, name)
		}
	}
	return set
}

func isSettling(source facts.Source) bool { return errors.Is(source.Err, follow.ErrSettling) }

// A factInput is followed by a goroutine of its own, so that a dead mount delays no other.
type factInput struct {
	facts facts.Set // guarded by the Reader's mu
	stop  func()
}

// openInputs returns c's inputs, each of them read, and stops those that it does not have.
func (r *Reader) openInputs(ctx context.Context, c *config.Config) map[string]*factInput {
	inputs := map[string]*factInput{}
	for setting, parse := range r.parsers(c) {
		if inputs[setting] = r.inputs[setting]; inputs[setting] == nil {
			inputs[setting] = r.openInput(ctx, parse)
		}
	}
	for setting, input := range r.inputs {
		if inputs[setting] == nil {
			input.stop()
		}
	}
	return inputs
}

func (r *Reader) openInput(ctx context.Context, parse parser) *factInput {
	ctx, stop := context.WithCancel(ctx)
	in := r.watcher.NewInput(ctx)
	input := &factInput{facts: parse(in, nil), stop: stop}
	go func() {
		for r.follows && in.Wait() {
			next := parse(in, input.facts)
			r.publish(ctx, func() { input.facts = next })
		}
	}()
	return input
}
