package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// An affinity is a pod's demands on a Node's name and labels, taken apart so
// that each unmet one can be named.
type affinity struct {
	nodeName string
	selector []demand
	// All the demands of any one term must be met.
	terms    [][]demand
	required bool
}

type demand struct {
	corev1.NodeSelectorRequirement
	field   bool
	matcher *nodeaffinity.LazyErrorNodeSelector
}

func newDemand(r corev1.NodeSelectorRequirement, field bool) demand {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r}}
	if field {
		term = corev1.NodeSelectorTerm{MatchFields: term.MatchExpressions}
	}
	return demand{r, field, nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})}
}

func newAffinity(spec *corev1.PodSpec) affinity {
	a := affinity{nodeName: spec.NodeName}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		r := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[key]}}
		a.selector = append(a.selector, newDemand(r, false))
	}
	required := requiredAffinity(spec)
	if required == nil {
		return a
	}
	a.required = true
	for _, term := range required.NodeSelectorTerms {
		var demands []demand
		for i, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			demands = append(demands, newDemand(r, i >= len(term.MatchExpressions)))
		}
		if len(demands) > 0 { // an empty term matches nothing
			a.terms = append(a.terms, demands)
		}
	}
	return a
}

func (d demand) metBy(node *corev1.Node) bool {
	ok, _ := d.matcher.Match(node) // as for the scheduler, a malformed one is not met
	return ok
}

func (d demand) found(node *corev1.Node) string {
	if d.field {
		return "it is " + node.Name
	} else if value, ok := node.Labels[d.Key]; ok {
		return fmt.Sprintf("it is %q", value)
	}
	return "there is no such label"
}

func (a affinity) blockers(node *corev1.Node) (blockers []Blocker) {
	if a.nodeName != "" && a.nodeName != node.Name {
		blockers = append(blockers, Blocker{Kind: "nodeName", Detail: "nodeName is " + a.nodeName})
	}
	for _, d := range a.selector {
		if !d.metBy(node) {
			blockers = append(blockers, Blocker{Kind: "selector", Detail: fmt.Sprintf("needs %s=%s, and %s", d.Key, d.Values[0], d.found(node))})
		}
	}
	if a.required && len(a.terms) == 0 {
		return append(blockers, Blocker{Kind: "affinity", Detail: "the required affinity is empty, which matches no Node"})
	}
	var unmet []Blocker
	for i, term := range a.terms {
		before := len(unmet)
		for _, d := range term {
			if d.metBy(node) {
				continue
			}
			text := d.Key + " " + string(d.Operator)
			if len(d.Values) > 0 {
				text += " (" + strings.Join(d.Values, ", ") + ")"
			}
			unmet = append(unmet, Blocker{Kind: "affinity", Detail: fmt.Sprintf("affinity term %d needs %s, and %s", i+1, text, d.found(node))})
		}
		if len(unmet) == before {
			return blockers
		}
	}
	return append(blockers, unmet...)
}

func requiredAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
