package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"
)

// A demand is a kind of change that needs room in the Node's annotations, for
// its value or in the record. The more urgent come first.
type demand int

const (
	noDemand demand = iota
	newHealth
	longerAnnotation
	newLabelOrResource
	newAnnotation
)

func (p *Plan) demandOf(c Change) demand {
	_, ours := p.record.Keys[c.Key]
	switch {
	case c.Op == Remove || c.Op == Release || c.unrecorded():
		return noDemand
	case ours && c.Kind == Annotation && (c.Op == Add || len(c.To) > len(c.From)):
		return longerAnnotation
	case ours:
		return noDemand
	case c.Kind == Taint || c.Kind == Condition:
		return newHealth
	case c.Kind == Annotation:
		return newAnnotation
	}
	return newLabelOrResource
}

// refuseOverflow meets or refuses each demand as a whole, so that which keys
// land does not depend on their names.
func (p *Plan) refuseOverflow() {
	fits := func(changes []Change) bool {
		return validation.ValidateAnnotationsSize(p.Apply(changes).Annotations) == nil
	}
	if !slices.ContainsFunc(p.Changes, func(c Change) bool { return p.demandOf(c) != noDemand }) || fits(p.Changes) {
		return
	}
	var groups [newAnnotation + 1][]Change
	for _, c := range p.Changes {
		d := p.demandOf(c)
		groups[d] = append(groups[d], c)
	}
	p.Problem, p.Changes = ErrTooLarge, groups[noDemand]
	for _, group := range groups[newHealth:] {
		if more := slices.Concat(p.Changes, group); len(group) > 0 && fits(more) {
			p.Changes = more
			continue
		}
		for _, c := range group {
			c.Op, c.Why = Refused, ErrTooLarge.Error()
			p.Skipped = append(p.Skipped, c)
		}
	}
	byKey := func(a, b Change) int { return a.Compare(b.Key) }
	slices.SortFunc(p.Changes, byKey)
	slices.SortFunc(p.Skipped, byKey)
}
