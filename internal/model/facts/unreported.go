package facts

import "slices"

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
