package facts

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// hostSources is every source that is read from the host, in the order of the reference.
var hostSources = []*hostSource{
	&cpuSource, &securitySource, &pstateSource, &cstateSource, &sstSource, &rdtSource, &coprocessorSource,
	&memorySource, &installedSource, &numaSource, &hugepagesSource, &nvdimmSource,
	&pciSource, &usbSource, &networkSource, &virtualNetworkSource, &storageSource,
	&kernelVersionSource, &kernelConfigSource, &loadedModuleSource, &enabledModuleSource, &selinuxSource, &kvmSource,
	&osReleaseSource, &dmiSource, &identitySource, &machineIDSource, &bootIDSource,
}

// A hostSource is a part of the machine that is read, and can fail, on its own.
type hostSource struct {
	// name is kept in ownership records, so a fact never moves to another source.
	name string
	// from says what is read, for the reference.
	from     string
	facts    []declaration
	features []string

	read func(*Host, found) error
	// derive, if set, adds the facts that follow from the features alone. A
	// report leaves those out.
	derive func(found)
	// stamp, if set, is far cheaper than read and changes when the source does.
	// It is "" when it cannot tell.
	stamp func(*Host) string

	// A costly source is read only on demand.
	costly bool
	// A pluggable source is kept current with no demand. Its stamp makes that cheap.
	pluggable bool
	// An optional source that fails is skipped, unless a config asks for it.
	optional bool
}

// A declaration is a fact, or with <placeholders> a family of them.
type declaration struct {
	pattern string
	value   string
	// globbed says which of them a glob in publish matches.
	globbed string
}

const (
	always = "yes"
	never  = "no"
)

func (s *hostSource) readFrom(h *Host) Source {
	f := newFound()
	if err := s.read(h, f); err != nil {
		return Source{Name: s.name, Err: err}
	}
	if s.derive != nil {
		s.derive(f)
	}
	return Source{Name: s.name, Facts: f.facts, Features: f.features}
}

// found collects what one source gives.
type found struct {
	facts    map[string]Fact
	features map[string]Elements
}

func newFound() found { return found{map[string]Fact{}, map[string]Elements{}} }

// set records a fact that a glob publishes.
func (f found) set(name, value string) { f.facts[name] = Fact{Value: value} }

// hide records a fact that is published only by name.
func (f found) hide(name, value string) { f.facts[name] = Fact{Value: value, Hidden: true} }

// flag records a fact that is "true" or does not exist.
func (f found) flag(name string, published bool) {
	f.facts[name] = Fact{Value: "true", Hidden: !published}
}

// attributes records a feature, and each of its attributes as a fact after prefix.
func (f found) attributes(feature, prefix string, all map[string]string, published func(name string) bool) {
	f.features[feature] = Elements{Attributes: all}
	for name, value := range all {
		f.facts[prefix+name] = Fact{Value: value, Hidden: !published(name)}
	}
}

func every(string) bool { return true }
func none(string) bool  { return false }

// A catalog finds host sources by what they declare.
type catalog struct {
	byName, byFeature map[string]*hostSource
	// byPart is keyed by a fact's name up to its first dot, as in "kernel-config".
	byPart map[string]*hostSource
}

var declared = sync.OnceValue(func() catalog {
	c := catalog{map[string]*hostSource{}, map[string]*hostSource{}, map[string]*hostSource{}}
	for _, s := range hostSources {
		c.byName[s.name] = s
		for _, feature := range s.features {
			c.byFeature[feature] = s
		}
		for _, d := range s.facts {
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
