// Package facts reads what a machine is. A fact is named "<source>-<name>".
//
// Each source is read on its own, and one that fails says so: "no such device"
// and "cannot tell" lead to different decisions.
package facts

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/internal/textfile"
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
	Name  string
	Facts map[string]Fact
	// Labels are what a feature file asks for.
	Labels map[string]Fact
	// Err is why the source could not be read. It then has no facts.
	Err error
	// Invalid is set if Err is about a file's content and not about reaching it.
	Invalid bool
	// Notes are about entries that were left out.
	Notes []string
	// Expires is when the same content next gives other facts, if ever.
	Expires time.Time

	Version Version
	// Settling is set while the file may be half written, so that a missing
	// fact proves nothing.
	Settling bool

	columns []string // of an inventory
}

// A Version identifies a file's content.
type Version struct {
	Digest   [sha256.Size]byte
	Modified time.Time
}

// VersionOf returns file's version.
func VersionOf(file textfile.File) Version { return Version{sha256.Sum256(file.Text), file.Modified} }

// Doubt returns why a fact that s lacks may exist all the same, or "".
func (s Source) Doubt() string {
	switch {
	case s.Err != nil:
		return s.Err.Error()
	case s.Settling:
		return s.Name + " has just changed"
	}
	return ""
}

// A Set holds sources by name.
type Set map[string]Source

// Sorted returns the sources in name order.
func (s Set) Sorted() []Source {
	return slices.SortedFunc(maps.Values(s), func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
}

// Settled returns s as it will be if no file changes again.
func (s Set) Settled() Set {
	settled := make(Set, len(s))
	for name, source := range s {
		source.Settling = false
		settled[name] = source
	}
	return settled
}

// Features returns the feature directory and its files, in order.
func (s Set) Features() []Source {
	return slices.DeleteFunc(s.Sorted(), func(source Source) bool {
		return source.Name != Feature && !strings.HasPrefix(source.Name, Feature+"/")
	})
}

// Lookup returns a fact. If it is not found, doubt says why it may exist all
// the same, and is empty if it is known not to.
func (s Set) Lookup(name string) (fact Fact, found bool, doubt string) {
	from, _ := SourceOf(name)
	sources := []Source{s[from]}
	if from == Feature {
		sources = s.Features()
	}
	for _, source := range slices.Backward(sources) {
		if fact, ok := source.Facts[name]; ok {
			return fact, true, ""
		}
		if doubt == "" {
			doubt = source.Doubt()
		}
	}
	if err := s.MissingColumn(name); err != nil {
		doubt = err.Error()
	}
	return Fact{}, false, doubt
}

// Value returns a fact's value, or "".
func (s Set) Value(name string) string {
	fact, _, _ := s.Lookup(name)
	return fact.Value
}

var families = []string{
	Attribute, Check, "cpu", "dmi", Feature, "host", Inventory, "kernel", Label, "memory", "network", "pci", "storage", "system", "usb",
}

// SourceOf returns the source that a fact would come from.
func SourceOf(fact string) (string, error) {
	family, name, _ := strings.Cut(fact, "-")
	if !slices.Contains(families, family) {
		return "", fmt.Errorf("fact %q has the unknown source %q; %s", fact, family, suggest.Hint(family, families))
	}
	if name == "" {
		return "", fmt.Errorf("fact %q names only a source; write %s-<name>", fact, family)
	}
	// Parts of a family that can fail separately are sources of their own.
	part, _, _ := strings.Cut(fact, ".")
	if _, ok := hostSources[part]; ok {
		return part, nil
	}
	if family == "kernel" {
		parts := []string{"kernel-config", "kernel-loadedmodule", "kernel-selinux", "kernel-version"}
		return "", fmt.Errorf("fact %q has the unknown source %q; %s", fact, part, suggest.Hint(part, parts))
	}
	return family, nil
}
