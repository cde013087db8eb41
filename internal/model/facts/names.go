package facts

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/model/suggest"
)

var families = []string{
	Attribute, Check, "cpu", "dmi", "driver", Feature, "firmware", "host", "infiniband", Inventory, "kernel", Label,
	"memory", "network", "pci", "storage", "system", "usb",
}

// SourceOf returns the source that a fact would come from.
func SourceOf(fact string) (string, error) {
	byPart := declared().byPart
	if source, ok := byPart[fact]; ok {
		return source.Name, nil
	}
	family, name, _ := strings.Cut(fact, "-")
	if !slices.Contains(families, family) {
		hint := suggest.Hint(family, families)
		if strings.HasPrefix(fact, "rdma") {
			hint = suggest.Hint(fact, []string{"rdma.available", "rdma.capable"})
		}
		return "", fmt.Errorf("fact %q has the unknown source %q; %s", fact, family, hint)
	}
	if name == "" {
		return "", fmt.Errorf("fact %q names only a source; write %s-<name>", fact, family)
	}
	// Parts of a family that can fail separately are sources of their own.
	part, _, _ := strings.Cut(fact, ".")
	if source, ok := byPart[part]; ok {
		return source.Name, nil
	}
	if family == "kernel" {
		parts := []string{"kernel-config", "kernel-enabledmodule", "kernel-kvm", "kernel-loadedmodule", "kernel-selinux", "kernel-version"}
		return "", fmt.Errorf("fact %q has the unknown source %q; %s", fact, part, suggest.Hint(part, parts))
	}
	return family, nil
}

// A possibleName is a declaration, ready to be matched.
type possibleName struct {
	Declaration
	source string
	shape  shape
}

var possibleNames = sync.OnceValue(func() []possibleName {
	var all []possibleName
	for _, source := range HostSources {
		for _, d := range source.Facts {
			all = append(all, possibleName{d, source.Name, patternShape(d.pattern)})
		}
	}
	// People choose the names in these.
	for _, source := range []string{Attribute, Check, Feature, Inventory, Label} {
		d := Declaration{pattern: source + "-<name>", globbed: always}
		all = append(all, possibleName{d, source, patternShape(d.pattern)})
	}
	return all
})

// matching returns the declarations that a name or a glob can match.
func matching(glob string) (matches []possibleName) {
	shape := globShape(glob)
	for _, possible := range possibleNames() {
		if possible.shape.overlaps(shape) {
			matches = append(matches, possible)
		}
	}
	return matches
}

// CheckName returns an error for a fact that no host can ever have, or a glob
// that can never publish one. It names the nearest that can.
func CheckName(name string) error {
	if IsGlob(name) {
		return checkGlob(name)
	}
	if canExist(name) {
		return nil
	}
	if _, err := SourceOf(name); err != nil {
		return err
	}
	return fmt.Errorf("no host has the fact %q; did you mean %q?", name, nearestName(name)) //nolint:staticcheck // it is a question
}

func checkGlob(glob string) error {
	matches := matching(glob)
	switch {
	case len(matches) == 0:
		return fmt.Errorf("%q matches no fact of any host; did you mean %q?", glob, nearestName(glob)) //nolint:staticcheck // it is a question
	case !slices.ContainsFunc(matches, func(p possibleName) bool { return p.globbed != never }):
		return fmt.Errorf("%q matches only facts that a glob does not publish; name each in full, as in %s", glob, matches[0].pattern)
	}
	return nil
}

func canExist(name string) bool { return respelt(name) == name && len(matching(name)) > 0 }

// respelt mends the names that have the right shape and still never exist.
func respelt(name string) string {
	if option, ok := strings.CutPrefix(name, optionPrefix+"CONFIG_"); ok {
		return optionPrefix + option
	}
	if flag, ok := strings.CutPrefix(name, CPUFlagPrefix); ok {
		// AES is AESNI on x86, but keeps its name on Arm.
		if renamed, ok := X86Names()[strings.ToLower(flag)]; ok && flag != "AES" {
			return CPUFlagPrefix + renamed
		}
	}
	return name
}

// nearestName returns what was most likely meant by a name or glob that matches nothing.
func nearestName(name string) string {
	family, rest, _ := strings.Cut(name, "-")
	if flag, ok := X86Names()[strings.ToLower(rest)]; ok && family == "cpu" {
		return CPUFlagPrefix + flag
	}
	var candidates, related []string
	for _, possible := range possibleNames() {
		if strings.Contains(possible.pattern, rest) && strings.HasPrefix(possible.pattern, family+"-") {
			related = append(related, possible.fill(name)) // as network-max_speed_mbps is to network-speed
		}
		candidates = append(candidates, possible.fill(name))
	}
	if len(related) > 0 {
		return suggest.Nearest(name, related)
	}
	sameFamily := slices.DeleteFunc(slices.Clone(candidates), func(c string) bool { return !strings.HasPrefix(c, family+"-") })
	if len(sameFamily) > 0 {
		return suggest.Nearest(name, sameFamily)
	}
	return suggest.Nearest(name, candidates)
}

// fill returns the pattern with what name has in the place of its placeholders,
// if some spelling of that fits. A name has them before its first dot or after it.
func (p possibleName) fill(name string) string {
	head, tail, _ := strings.Cut(p.pattern, ".")
	givenHead, givenTail, _ := strings.Cut(name, ".")
	var spellings []string
	switch {
	case strings.Contains(head, "<"):
		ids := strings.NewReplacer("0x", "", ":", "_").Replace(strings.ToLower(givenHead))
		spellings = []string{ids + "." + tail, ids}
	case strings.Contains(tail, "<") || IsGlob(givenTail):
		for _, spelling := range []string{givenTail, strings.ReplaceAll(givenTail, "-", "_"), strings.ToUpper(strings.ReplaceAll(givenTail, "-", "_"))} {
			spellings = append(spellings, respelt(head+"."+spelling))
		}
	}
	for _, spelling := range spellings {
		if p.shape.overlaps(globShape(spelling)) {
			return spelling
		}
	}
	return p.pattern
}
