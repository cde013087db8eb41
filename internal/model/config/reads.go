package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

// A Use is one place where the config reads a fact.
type Use struct {
	Fact string
	// By is what reads it, such as "when".
	By    string
	Where Line
}

// LabelColumns returns the inventory's columns whose cells go into labels or taints.
func (c *Config) LabelColumns() []string {
	names := slices.Clone(c.Publish)
	for _, rule := range c.Rules {
		for _, e := range rule.Entries {
			if e.Key.Kind == plan.Label || e.Key.Kind == plan.Taint {
				names = append(names, e.Facts()...)
			}
		}
	}
	var columns []string
	for _, name := range names {
		if column, ok := strings.CutPrefix(name, facts.Inventory+"-"); ok && !slices.Contains(columns, column) {
			columns = append(columns, facts.ColumnName(column))
		}
	}
	return columns
}

// Writers finds the entries that may set a label. A key with facts in it is
// matched by its two ends, so all the entries with the same ends are one group.
type Writers struct {
	groups map[keyShape]*WriterGroup
	// ends has the lengths of the ends that some group has.
	ends map[[2]int]bool
}

type keyShape struct {
	start, end string
	hasFacts   bool
}

// A WriterGroup has entries that may set the same labels, the weakest first.
type WriterGroup struct{ Writers []Writer }

// LabelWriters indexes the config's labels.
func (c *Config) LabelWriters() Writers {
	w, order := Writers{map[keyShape]*WriterGroup{}, map[[2]int]bool{}}, 0
	for i := range c.Rules {
		for j := range c.Rules[i].Entries {
			entry := &c.Rules[i].Entries[j]
			if entry.Key.Kind != plan.Label {
				continue
			}
			shape := keyShape{start: entry.Key.Name}
			if t := entry.KeyTemplate; t != nil {
				shape = keyShape{t[0].Text, t[len(t)-1].Text, true}
				w.ends[[2]int{len(shape.start), len(shape.end)}] = true
			}
			order++
			group := cmp.Or(w.groups[shape], &WriterGroup{})
			group.Writers, w.groups[shape] = append(group.Writers, Writer{&c.Rules[i], entry, order}), group
		}
	}
	return w
}

// Of returns the groups that may set the label with this key.
func (w Writers) Of(key string) []*WriterGroup {
	found := []*WriterGroup{w.groups[keyShape{start: key}]}
	for ends := range w.ends {
		if ends[0]+ends[1] <= len(key) {
			found = append(found, w.groups[keyShape{key[:ends[0]], key[len(key)-ends[1]:], true}])
		}
	}
	found = slices.DeleteFunc(found, func(g *WriterGroup) bool { return g == nil })
	sorting.Sort(found, func(a, b *WriterGroup) int { return a.Writers[0].Order - b.Writers[0].Order })
	return found
}

// A Writer is an entry, and the rule that it is in.
type Writer struct {
	Rule  *Rule
	Entry *Entry
	// Order is greater for the entry that wins.
	Order int
}

// A Line is a place in one of the config's files.
type Line struct {
	File   string
	Number int
}

// String names it briefly, as in "muster.yaml:14".
func (l Line) String() string { return fmt.Sprintf("%s:%d", filepath.Base(l.File), l.Number) }
