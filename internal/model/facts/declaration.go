package facts

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// A HostSource is a part of the machine that is read, and can fail, on its own.
type HostSource struct {
	// Name is kept in ownership records, so a fact never moves to another source.
	Name string
	// From says what is read, for the reference.
	From     string
	Facts    []Declaration
	Features []string
	// A Costly source is read only on demand.
	Costly bool

	// derive, if set, adds the facts that follow from the features alone. A
	// report leaves those out.
	derive func(Found)
}

// A Declaration is a fact, or with <placeholders> a family of them.
type Declaration struct {
	pattern string
	value   string
	// globbed says which of them a glob in publish matches.
	globbed string
}

const (
	always = "yes"
	never  = "no"
)

// A catalog finds host sources by what they declare.
type catalog struct {
	byName, byFeature map[string]*HostSource
	// byPart is keyed by a fact's name up to its first dot, as in "kernel-config".
	byPart map[string]*HostSource
}

var declared = sync.OnceValue(func() catalog {
	c := catalog{map[string]*HostSource{}, map[string]*HostSource{}, map[string]*HostSource{}}
	for _, s := range HostSources {
		c.byName[s.Name] = s
		for _, feature := range s.Features {
			c.byFeature[feature] = s
		}
		for _, d := range s.Facts {
			part, _, _ := strings.Cut(d.pattern, ".")
			if !strings.Contains(part, "-") { // as in rdma.capable
				part = d.pattern
			}
			c.byPart[part] = s
		}
	}
	return c
})

// FeatureNames returns the features that [Set.Elements] knows, in order.
func FeatureNames() []string {
	names := slices.AppendSeq([]string{localFeature, localLabel}, maps.Keys(declared().byFeature))
	slices.Sort(names)
	return names
}

// HostSourceNamed returns a host source's declaration, or nil.
func HostSourceNamed(name string) *HostSource { return declared().byName[name] }

// Pattern returns the fact's name, which may have <placeholders>.
func (d Declaration) Pattern() string { return d.pattern }

// Hidden reports whether the fact is published only when it is named in full.
func (d Declaration) Hidden() bool { return d.globbed == never }

// Gives reports whether s declares a fact, and as hidden or published as it is.
func (s *HostSource) Gives(name string, fact Fact) bool {
	return slices.ContainsFunc(matching(name), func(p possibleName) bool {
		return p.source == s.Name && (fact.Hidden && p.globbed != always || !fact.Hidden && p.globbed != never)
	})
}
