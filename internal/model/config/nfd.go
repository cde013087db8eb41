package config

import (
	"slices"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
)

// FromNFD starts the source that the ownership record gives for the keys of a
// NodeFeatureRule: "nfd/<object>/<rule>".
const FromNFD = "nfd/"

// NFD has the NodeFeatureRules.
type NFD struct {
	// Rules are in the order in which they run. No two have the same Source.
	Rules []nfd.Rule
	// Taints is set if they may taint, and Budget if that is capped.
	Taints bool
	Budget *Budget
}

// Demand returns what the rules read.
func (n NFD) Demand() (demand facts.Demand) {
	for _, rule := range n.Rules {
		demand.Facts = append(demand.Facts, rule.Demand.Facts...)
		demand.Features = append(demand.Features, rule.Demand.Features...)
	}
	slices.Sort(demand.Features)
	demand.Features = slices.Compact(demand.Features)
	return demand
}
