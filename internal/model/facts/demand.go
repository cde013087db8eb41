package facts

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// A Demand is what a config needs to know.
type Demand struct {
	All bool
	// Facts are names, or globs as in publish.
	Facts []string
	// Features are node-feature-discovery's, such as "pci.device".
	Features []string
}

// Sources returns the sources of the facts and features that d lists.
func (d Demand) Sources() map[string]bool {
	needed := map[string]bool{}
	for _, feature := range d.Features {
		if source, ok := declared().byFeature[feature]; ok {
			needed[source.Name] = true
		} else if feature == localFeature || feature == localLabel {
			needed[Feature] = true
		}
	}
	for _, name := range d.Facts {
		if !IsGlob(name) {
			source, _ := SourceOf(name)
			needed[source] = true
			continue
		}
		for _, possible := range matching(name) {
			if possible.globbed != never {
				needed[possible.source] = true
			}
		}
	}
	return needed
}

// Publishes reports whether one of d's globs matches a fact that is not hidden.
func (d Demand) Publishes(name string) bool {
	return slices.ContainsFunc(d.Facts, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// ForReport returns s without what no report has: the inventory row, which comes
// from the inventory that is being previewed, and those of the kernel's ten
// thousand options that d does not ask for.
func (s Set) ForReport(d Demand) Set {
	reported := maps.Clone(s)
	delete(reported, Inventory)
	if options, ok := s[KernelConfig]; ok {
		reported[KernelConfig] = options.Only(d)
	}
	return reported
}

// Only returns a source that answers for the facts that d asks for, present or
// absent, and is in doubt about all else. It is for a source that is too large
// to report.
func (s Source) Only(d Demand) Source {
	if d.All || s.Err != nil || s.Skipped || s.Partial {
		return s
	}
	names := slices.DeleteFunc(slices.Clone(d.Facts), IsGlob)
	for name, fact := range s.Facts {
		if !fact.Hidden && d.Publishes(name) {
			names = append(names, name)
		}
	}
	for _, possible := range possibleNames() {
		if possible.globbed == always && !strings.Contains(possible.pattern, "<") && d.Publishes(possible.pattern) {
			names = append(names, possible.pattern)
		}
	}
	slices.Sort(names)

	part := Source{Name: s.Name, Partial: true, Facts: map[string]Fact{}, Columns: s.Columns, Version: s.Version, Expires: s.Expires}
	family, _, _ := strings.Cut(s.Name, "/")
	for _, name := range slices.Compact(names) {
		if from, _ := SourceOf(name); from != family {
			continue
		}
		switch fact, found, doubt := s.lookup(name); {
		case found:
			part.Facts[name] = fact
		case doubt == "":
			part.Absent = append(part.Absent, name)
		}
	}
	part.Features = s.optionsAmong(part.Facts)
	return part
}

// Unreported returns the host sources among needed that s, which has come from
// a report, does not have whole.
func (s Set) Unreported(needed map[string]bool) (names []string) {
	for name := range needed {
		source, there := s[name]
		if declared().byName[name] != nil && (!there || source.Partial || source.Skipped && source.Unavailable == "") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
