// Package taint reads kubectl's taint grammar and edits taint lists.
//
// A taint is identified by its key and effect. No function here modifies the
// list it is given.
package taint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Parse reads "key=value:Effect" or "key:Effect".
func Parse(spec string) (corev1.Taint, error) {
	t := split(spec)
	if err := Validate(t); err != nil {
		return corev1.Taint{}, fmt.Errorf("taint %q: %w", spec, err)
	}
	return t, nil
}

func split(spec string) corev1.Taint {
	pair, effect, _ := strings.Cut(spec, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// Validate reports why the API server would refuse t.
func Validate(t corev1.Taint) error {
	if problems := content.IsLabelKey(t.Key); len(problems) > 0 {
		return invalid("key", problems)
	}
	if problems := content.IsLabelValue(t.Value); len(problems) > 0 {
		return invalid("value", problems)
	}
	switch t.Effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		return nil
	case "":
		return errors.New("no effect; write key[=value]:NoSchedule, :PreferNoSchedule or :NoExecute")
	default:
		return fmt.Errorf("unknown effect %q; use NoSchedule, PreferNoSchedule or NoExecute", t.Effect)
	}
}

func invalid(what string, problems []string) error {
	rule, _, _ := strings.Cut(problems[0], " (e.g.") // the rest is a regular expression
	return fmt.Errorf("invalid %s: %s", what, rule)
}

// Find returns the taint in list that has t's key and effect.
func Find(list []corev1.Taint, t corev1.Taint) (corev1.Taint, bool) {
	if i := index(list, t); i >= 0 {
		return list[i], true
	}
	return corev1.Taint{}, false
}

// Set returns list with t in it. A taint that is already there keeps its
// place and the time it was added.
func Set(list []corev1.Taint, t corev1.Taint) []corev1.Taint {
	list = slices.Clone(list)
	if i := index(list, t); i >= 0 {
		list[i].Value = t.Value
		return list
	}
	return append(list, t)
}

// Remove returns list without t, whatever its value. If t has no effect, every
// taint with its key goes.
func Remove(list []corev1.Taint, t corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(list), func(have corev1.Taint) bool { return covers(t, have) })
}

func index(list []corev1.Taint, t corev1.Taint) int {
	return slices.IndexFunc(list, func(have corev1.Taint) bool { return have.MatchTaint(&t) })
}

func covers(pattern, t corev1.Taint) bool {
	return pattern.Key == t.Key && (pattern.Effect == "" || pattern.Effect == t.Effect)
}
