// Package reserved knows the keys of a Node by which muster is told what to do.
package reserved

import (
	"errors"
	"slices"
	"strings"

	"github.com/muster/muster/pkg/plan"
)

// ErrKey is the error for such a key in a config, a rule or a feature file.
var ErrKey = errors.New("muster itself reads this key, so no file or flag may set it; remove it, or move it under a domain of your own")

// names are under muster.internal/. An instance adds "-" and its name to an annotation's.
var names = map[plan.Kind][]string{
	plan.Label:      {"standalone"},
	plan.Annotation: {"approved", "out", "owned", "pause", "return", "state"},
	plan.Taint:      {"out"},
}

// Check returns [ErrKey] for a key that muster reads.
func Check(key plan.Key) error {
	domain, name, _ := strings.Cut(key.Name, "/")
	name, _, _ = strings.Cut(name, ":") // a taint's effect
	if key.Kind == plan.Annotation {
		name, _, _ = strings.Cut(name, "-")
	}
	isOrder := key.Kind == plan.Annotation && (domain == "silence.muster.internal" || domain == "clear.muster.internal")
	if isOrder || domain == "muster.internal" && slices.Contains(names[key.Kind], name) {
		return ErrKey
	}
	return nil
}
