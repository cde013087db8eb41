package nfdfile

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/internal/parse/yamlfile"
)

// A decoder keeps its first problem and goes on, to read as much as it can.
// Its methods take nil for a value that is absent or null.
type decoder struct {
	yamlfile.Walker
	problem *nfd.Problem
}

func (d *decoder) fail(line int, format string, args ...any) {
	d.problem = cmp.Or(d.problem, &nfd.Problem{Line: line, Text: fmt.Sprintf(format, args...)})
}

// mapping returns n's entries. With known keys, it may have no others.
func (d *decoder) mapping(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	entries := map[string]*yaml.Node{}
	add := func(key, value *yaml.Node) {
		if yamlfile.IsNull(value) {
			value = nil
		}
		entries[key.Value] = value
	}
	switch {
	case n == nil:
	case known == nil:
		d.Pairs(n, what, add)
	default:
		d.Fields(n, what, known, add)
	}
	return entries
}

// keyLines returns the line of each of a mapping's keys.
func (d *decoder) keyLines(n *yaml.Node, what string) map[string]int {
	lines := map[string]int{}
	if n != nil {
		d.Pairs(n, what, func(key, _ *yaml.Node) { lines[key.Value] = key.Line })
	}
	return lines
}

func (d *decoder) list(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	}
	items := yamlfile.Items(n)
	if i := slices.IndexFunc(items, yamlfile.IsNull); i >= 0 {
		d.Failf(items[i].Line, "%s: an item is empty", what)
	}
	return slices.DeleteFunc(items, yamlfile.IsNull)
}

func (d *decoder) text(n *yaml.Node, what string) (text string) {
	if n != nil {
		text, _ = d.Text(n, what)
	}
	return text
}
