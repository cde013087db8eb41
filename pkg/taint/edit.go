package taint

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ErrExists is returned by [Apply] for a taint that is there with another value.
var ErrExists = errors.New("already has another value")

// An Edit adds or removes a taint.
type Edit struct {
	// Taint has no effect when the edit removes every effect of its key.
	Taint  corev1.Taint
	Remove bool
}

// ParseEdits reads the arguments of "kubectl taint": a taint to add, or
// "key-", "key:Effect-" or "key=value:Effect-" to remove. Edits that
// contradict one another are an error.
func ParseEdits(specs []string) ([]Edit, error) {
	edits := make([]Edit, 0, len(specs))
	for _, spec := range specs {
		edit, err := parseEdit(spec)
		if err != nil {
			return nil, fmt.Errorf("taint %q: %w", spec, err)
		}
		for i, earlier := range edits {
			overlap := covers(earlier.Taint, edit.Taint) || covers(edit.Taint, earlier.Taint)
			if overlap && (!earlier.Remove || !edit.Remove) {
				return nil, fmt.Errorf("%q and %q name the same taint", specs[i], spec)
			}
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

func parseEdit(spec string) (Edit, error) {
	spec, remove := strings.CutSuffix(spec, "-")
	edit := Edit{Taint: split(spec), Remove: remove}
	whole := edit.Taint
	if remove && !strings.ContainsAny(spec, "=:") {
		whole.Effect = corev1.TaintEffectNoSchedule // only the key is left to validate
	}
	return edit, Validate(whole)
}

// Apply returns list with the edits made. Adding a taint that is there, or
// removing one that is not, changes nothing. Changing a value needs overwrite.
func Apply(list []corev1.Taint, edits []Edit, overwrite bool) ([]corev1.Taint, error) {
	for _, edit := range edits {
		if edit.Remove {
			list = Remove(list, edit.Taint)
			continue
		}
		if have, ok := Find(list, edit.Taint); ok && have.Value != edit.Taint.Value && !overwrite {
			return nil, fmt.Errorf("taint %s:%s %w (%q)", have.Key, have.Effect, ErrExists, have.Value)
		}
		list = Set(list, edit.Taint)
	}
	return list, nil
}
