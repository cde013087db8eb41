package doctor

import (
	"slices"

	"github.com/muster/muster/internal/admin/fleet"
)

// A tally gathers the Nodes that share a finding, so that a fleet with one fault
// gets one line.
type tally struct {
	order []Finding
	nodes map[Finding][]string
}

func (t *tally) add(node string, f Finding) {
	if t.nodes == nil {
		t.nodes = map[Finding][]string{}
	}
	if t.nodes[f] == nil {
		t.order = append(t.order, f)
	}
	t.nodes[f] = append(t.nodes[f], node)
}

func (t *tally) findings() (findings []Finding) {
	for _, f := range t.order {
		f.Detail = someOf(t.nodes[f]) + ": " + f.Detail
		findings = append(findings, f)
	}
	return findings
}

func someOf(names []string) string {
	return fleet.SomeNames(slices.Compact(slices.Sorted(slices.Values(names))))
}
