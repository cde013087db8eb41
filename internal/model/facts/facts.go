// Package facts says what a machine is. A fact is named "<source>-<name>".
//
// Each source is read on its own, and one that fails says so: "no such device"
// and "cannot tell" lead to different decisions.
package facts

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/sorting"
)

// LabelPrefix turns a published fact into node-feature-discovery's label.
const LabelPrefix = "feature.node.kubernetes.io/"

// The sources that are not read from the host.
const (
	Attribute = "attribute"
	Inventory = "inventory"
	// Feature is the directory of feature files. Each file is a source too,
	// named "feature/<file>".
	Feature = "feature"
	Label   = "label"
	Check   = "check"
)

// A Fact is one thing known about the machine.
type Fact struct {
	Value string
	// Where is the file and line of a fact that someone wrote down.
	Where string
	// Hidden facts are published only when named in full.
	Hidden bool
}

// A Source is the result of reading one source. It is not modified afterwards.
type Source struct {
	Name string
	// Facts has every fact, but of the kernel's options only those demanded.
	Facts map[string]Fact
	// Labels are what a feature file asks for.
	Labels map[string]Fact
	// Features are what the source gives to NodeFeatureRules, by feature name.
	Features map[string]Elements
	// Columns are those of an inventory's header.
	Columns []string

	// Err is why the source could not be read. It then has no facts.
	Err error
	// Invalid is set if Err is about a file's content and not about reaching it.
	Invalid bool
	// Skipped is set if the source was not read, since nothing needs it.
	Skipped bool
	// Unavailable is why a skipped source could not be read if it were needed.
	Unavailable string
	// Partial is set if the source answers only for its Facts and Features, and
	// for the names in Absent. See [Source.Only].
	Partial bool
	Absent  []string
	// Doubts says, by fact, why one that a readable source lacks may exist all
	// the same, as with an empty cell in a required column.
	Doubts map[string]string
	// Notes are about entries that were left out.
	Notes []string

	// Expires is when the same content next gives other facts, if ever.
	Expires time.Time
	Version Version
}

// A Version identifies a file's content.
type Version struct{ Digest [sha256.Size]byte }

// VersionOf returns the version of a file with this text.
func VersionOf(text []byte) Version { return Version{sha256.Sum256(text)} }

// Hash returns the 12 hex digits that agents report, or "" if nothing was read.
func (v Version) Hash() string {
	if v.Digest == [sha256.Size]byte{} {
		return ""
	}
	return hex.EncodeToString(v.Digest[:6])
}

// Doubt returns why any fact that s lacks may exist all the same, or "".
func (s Source) Doubt() string {
	switch {
	case s.Err != nil:
		return s.Err.Error()
	case s.Skipped:
		return cmp.Or(s.Unavailable, s.Name+" was not read, since the agent's config does not need it")
	case s.Partial:
		return s.Name + " is too large for the agent to report in full"
	}
	return ""
}

// lookup is [Set.Lookup] for one source.
func (s Source) lookup(name string) (fact Fact, found bool, doubt string) {
	if fact, ok := s.Facts[name]; ok {
		return fact, true, ""
	}
	if fact, ok := s.option(name); ok {
		return fact, true, ""
	}
	if doubt, ok := s.Doubts[name]; ok {
		return Fact{}, false, doubt
	}
	if s.Partial && slices.Contains(s.Absent, name) {
		return Fact{}, false, ""
	}
	return Fact{}, false, s.Doubt()
}

// Equal reports whether two sources say the same.
func (s Source) Equal(other Source) bool {
	if (s.Err == nil) != (other.Err == nil) || s.Err != nil && s.Err.Error() != other.Err.Error() {
		return false
	}
	return s.Name == other.Name && s.Version.Digest == other.Version.Digest && s.Expires.Equal(other.Expires) &&
		s.Invalid == other.Invalid && s.Skipped == other.Skipped && s.Unavailable == other.Unavailable &&
		s.Partial == other.Partial &&
		slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Absent, other.Absent) && slices.Equal(s.Notes, other.Notes) &&
		sameMap(s.Facts, other.Facts) && sameMap(s.Labels, other.Labels) && sameMap(s.Doubts, other.Doubts) &&
		maps.EqualFunc(s.Features, other.Features, Elements.equal)
}

// sameMap does not look inside a map that both sides share, as they do when a
// source has not changed.
func sameMap[V comparable](a, b map[string]V) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() || maps.Equal(a, b)
}

// A Set holds sources by name.
type Set map[string]Source

// Sorted returns the sources in name order.
func (s Set) Sorted() []Source { return sorting.Sorted(maps.Values(s), byName) }

// Equal reports whether two sets say the same.
func (s Set) Equal(other Set) bool { return maps.EqualFunc(s, other, Source.Equal) }

// Features returns the feature directory and its files, in order.
func (s Set) Features() []Source {
	var files []Source
	for name := range s {
		if name == Feature || strings.HasPrefix(name, Feature+"/") {
			files = append(files, s[name])
		}
	}
	sorting.Sort(files, byName)
	return files
}

func byName(a, b Source) int { return strings.Compare(a.Name, b.Name) }

// Lookup returns a fact. If it is not found, doubt says why it may exist all
// the same, and is empty if it is known not to.
func (s Set) Lookup(name string) (fact Fact, found bool, doubt string) {
	from, _ := SourceOf(name)
	if from == Feature {
		return s.lookupFeature(name)
	}
	if err := s.MissingColumn(name); err != nil {
		return Fact{}, false, err.Error()
	}
	return s[from].lookup(name)
}

// lookupFeature lets the last feature file that has a fact give its value.
func (s Set) lookupFeature(name string) (fact Fact, found bool, doubt string) {
	for _, file := range slices.Backward(s.Features()) {
		fact, found, fileDoubt := file.lookup(name)
		if found {
			return fact, true, ""
		}
		doubt = cmp.Or(doubt, fileDoubt)
	}
	return Fact{}, false, doubt
}

// Value returns a fact's value, or "".
func (s Set) Value(name string) string {
	fact, _, _ := s.Lookup(name)
	return fact.Value
}

// Unread returns the source for a file that gave no facts. An error from the file
// system is about reaching it, and any other about its content.
func Unread(name string, err error) Source {
	_, unreachable := errors.AsType[*fs.PathError](err)
	return Source{Name: name, Err: err, Invalid: !unreachable}
}
