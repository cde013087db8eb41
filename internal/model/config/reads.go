package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/facts"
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
			columns = append(columns, column)
		}
	}
	return columns
}

// Writers finds the entries that may set a label.
type Writers struct {
	byKey     map[string][]Writer
	templated []Writer
}

// A Writer is an entry, and the rule that it is in.
type Writer struct {
	Rule  *Rule
	Entry *Entry

	order int
}

// LabelWriters indexes the config's labels.
func (c *Config) LabelWriters() Writers {
	writers, order := Writers{byKey: map[string][]Writer{}}, 0
	for i := range c.Rules {
		for j := range c.Rules[i].Entries {
			order++
			w := Writer{&c.Rules[i], &c.Rules[i].Entries[j], order}
			if w.Entry.KeyTemplate != nil {
				writers.templated = append(writers.templated, w)
			} else if w.Entry.Key.Kind == plan.Label {
				writers.byKey[w.Entry.Key.Name] = append(writers.byKey[w.Entry.Key.Name], w)
			}
		}
	}
	return writers
}

// Of returns the entries that may set the label with this key, the weakest first.
func (w Writers) Of(key string) []Writer {
	found := slices.Clone(w.byKey[key])
	for _, writer := range w.templated {
		if writer.Entry.KeyTemplate.MayGive(key) {
			found = append(found, writer)
		}
	}
	slices.SortFunc(found, func(a, b Writer) int { return a.order - b.order })
	return found
}

// A Line is a place in one of the config's files.
type Line struct {
	File   string
	Number int
}

// String names it briefly, as in "muster.yaml:14".
func (l Line) String() string { return fmt.Sprintf("%s:%d", filepath.Base(l.File), l.Number) }
