package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/sorting"
)

// A census has the reported facts of a fleet, by value. It lists Nodes by their
// index in members, since a fleet's sets of facts would not fit in memory.
type census struct {
	members []member
	// holders is by fact and then by value.
	holders map[string]map[string][]int32
	// readers is by source: those whose report has all that it gives.
	readers map[string][]int32
	// unreported counts the Nodes that are not members.
	unreported int
}

type member struct{ node, agentVersion, group string }

// takeCensus reads the facts for which wanted is true. groupOf may be nil.
func takeCensus(s Snapshot, wanted func(fact string, of facts.Set) bool, groupOf func(*corev1.Node, facts.Set) string) (*census, error) {
	c := &census{holders: map[string]map[string][]int32{}, readers: map[string][]int32{}}
	var mu sync.Mutex
	err := s.Each(func(host Host) {
		set, version := host.facts()
		mu.Lock()
		defer mu.Unlock()
		if set == nil {
			c.unreported++
			return
		}
		m := member{node: host.Node.Name, agentVersion: version}
		if groupOf != nil {
			m.group = groupOf(host.Node, set)
		}
		c.add(m, set, wanted)
	})
	if err == nil && len(c.members) == 0 {
		err = fmt.Errorf("no picked Node has a report, of %d; see `muster nodes`", c.unreported)
	}
	return c, err
}

// facts returns those of the host's latest report, or nil, and its agent's version.
func (h Host) facts() (facts.Set, string) {
	if len(h.Reports) == 0 {
		return nil, ""
	}
	latest := slices.MaxFunc(h.Reports, func(a, b *report.Stored) int { return a.Renewed.Compare(b.Renewed) })
	set, _ := latest.Facts.Set() // one that cannot be read counts as missing
	return set, latest.Version
}

func (c *census) add(m member, set facts.Set, wanted func(string, facts.Set) bool) {
	index := int32(len(c.members))
	c.members = append(c.members, m)
	doubted := map[string]bool{}
	for name, source := range set {
		family, _, isFile := strings.Cut(name, "/")
		doubted[family] = doubted[family] || source.Doubt() != "" || len(source.Doubts) > 0
		for fact, found := range source.Facts {
			if isFile { // another file may override it
				found.Value = set.Value(fact)
			}
			if !wanted(fact, set) {
				continue
			}
			if c.holders[fact] == nil {
				c.holders[fact] = map[string][]int32{}
			}
			if holders := c.holders[fact][found.Value]; len(holders) == 0 || holders[len(holders)-1] != index {
				c.holders[fact][found.Value] = append(holders, index)
			}
		}
	}
	for source, inDoubt := range doubted {
		if !inDoubt {
			c.readers[source] = append(c.readers[source], index)
		}
	}
}

// column returns who has each value of a fact. Those who are known to lack it
// are under "", and those who cannot tell are left out.
func (c *census) column(fact string) map[string][]int32 {
	column := map[string][]int32{}
	has := make([]bool, len(c.members))
	// An agent of another version may be one that does not read this fact.
	versions := map[string]bool{}
	for value, holders := range c.holders[fact] {
		column[value] = slices.Clip(holders)
		for _, i := range holders {
			has[i], versions[c.members[i].agentVersion] = true, true
		}
	}
	source, _ := facts.SourceOf(fact) // nobody reads an unknown one
	for _, i := range c.readers[source] {
		if !has[i] && (len(versions) == 0 || versions[c.members[i].agentVersion]) {
			column[""] = append(column[""], i)
		}
	}
	return column
}

// A Count is how many Nodes have one value of a fact.
type Count struct {
	// Value is empty for the Nodes that lack the fact.
	Value string `json:"value"`
	Count int    `json:"count"`
	// Examples are the first few of Nodes, which may be left out.
	Examples []string `json:"examples"`
	Nodes    []string `json:"nodes,omitempty"`
}

// counts returns the commonest value first.
func (c *census) counts(column map[string][]int32) []Count {
	counts := make([]Count, 0, len(column))
	for value, holders := range column {
		nodes := make([]string, len(holders))
		for i, holder := range holders {
			nodes[i] = c.members[holder].node
		}
		slices.Sort(nodes)
		counts = append(counts, Count{value, len(nodes), slices.Clone(nodes[:min(len(nodes), 3)]), nodes})
	}
	sorting.Sort(counts, func(a, b Count) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Value, b.Value)) })
	return counts
}

// A Spread is one fact across a fleet.
type Spread struct {
	Fact   string  `json:"fact"`
	Values []Count `json:"values"`
	// Unknown counts the Nodes that have no report, or whose report cannot tell.
	Unknown int `json:"unknown"`
}

// Facts counts the values of the facts that match some names or globs, in name
// order, with their Nodes. With no names it counts all, and gives only examples.
func (s Snapshot) Facts(names []string) ([]Spread, error) {
	c, err := takeCensus(s, func(fact string, _ facts.Set) bool { return len(names) == 0 || matchesAny(names, fact) }, nil)
	if err != nil {
		return nil, err
	}
	found := slices.Collect(maps.Keys(c.holders))
	for _, name := range names {
		switch {
		case slices.ContainsFunc(found, func(fact string) bool { return matchesAny([]string{name}, fact) }):
		case facts.IsGlob(name):
			return nil, fmt.Errorf("no reported fact matches %q", name)
		default:
			found = append(found, name) // that no Node has it is an answer too
		}
	}
	slices.Sort(found)
	spreads := make([]Spread, len(found))
	for i, fact := range found {
		spread := Spread{fact, c.counts(c.column(fact)), len(c.members) + c.unreported}
		for j, count := range spread.Values {
			spread.Unknown -= count.Count
			if len(names) == 0 {
				spread.Values[j].Nodes = nil
			}
		}
		spreads[i] = spread
	}
	return spreads, nil
}

// CheckReported returns an error for a name that no report could have.
func CheckReported(name string) error {
	if source, _ := facts.SourceOf(name); source == facts.Inventory || source == facts.Label || source == facts.Check {
		return fmt.Errorf("%s: agents do not report %s facts; `muster nodes --sum --by LABEL` counts by a label", name, source)
	}
	if facts.IsGlob(name) {
		return nil // facts.CheckName would refuse one that matches only what is never published
	}
	return facts.CheckName(name)
}

func matchesAny(globs []string, fact string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := path.Match(glob, fact) // a malformed glob matches nothing
		return matches
	})
}
