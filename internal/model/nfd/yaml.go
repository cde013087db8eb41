package nfd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/suggest"
)

const (
	// maxValues bounds a file, with its aliases spelt out.
	maxValues = 300_000
	// maxEntries bounds one mapping, whose keys the YAML library compares pairwise.
	maxEntries = 1000
)

// A Problem is something wrong at a line of a file.
type Problem struct {
	Line int
	Text string
}

func (p *Problem) Error() string { return fmt.Sprintf("line %d: %s", p.Line, p.Text) }

// documents returns each YAML document that is not empty.
func documents(text []byte) ([]*yaml.Node, *Problem) {
	// The parser keeps 160 bytes for each value, so they are counted first.
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("- ")) > maxValues/2 {
		return nil, &Problem{1, fmt.Sprintf("the file has more than the limit of %d list items", maxValues/2)}
	}
	var roots []*yaml.Node
	decoder, left := yaml.NewDecoder(bytes.NewReader(text)), maxValues
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			problem := yamlProblem(err, 1)
			problem.Text = "not valid YAML: " + problem.Text + suggest.ForYAML(text)
			return nil, problem
		}
		if problem := measure(&document, &left); problem != nil {
			return nil, problem
		}
		if root := given(document.Content[0]); root != nil {
			roots = append(roots, root)
		}
	}
}

// yamlProblem takes the line out of one of the YAML library's errors.
func yamlProblem(err error, otherwise int) *Problem {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = mismatch.Errors[0]
	}
	number, rest, _ := strings.Cut(strings.TrimPrefix(text, "line "), ": ")
	if line, err := strconv.Atoi(number); err == nil {
		return &Problem{line, rest}
	}
	return &Problem{otherwise, text}
}

// measure refuses a file that aliases make huge, or that contains itself.
func measure(n *yaml.Node, left *int) *Problem {
	*left -= 1 + len(n.Value)/64
	switch {
	case *left < 0:
		return &Problem{n.Line, fmt.Sprintf("the file has more than the limit of %d values, counting each use of an alias", maxValues)}
	case n.Kind == yaml.MappingNode && len(n.Content) > 2*maxEntries:
		return &Problem{n.Line, fmt.Sprintf("a mapping has more than the limit of %d entries", maxEntries)}
	case n.Kind == yaml.AliasNode:
		*left -= 32 // so that a cycle ends before the stack is deep
		return measure(n.Alias, left)
	}
	for _, child := range n.Content {
		if problem := measure(child, left); problem != nil {
			return problem
		}
	}
	return nil
}

// given follows an alias, and returns nil for a value that is absent or null.
func given(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n == nil || n.Tag == "!!null" {
		return nil
	}
	return n
}

// A decoder reads values as they were spelt, so that 0300 stays 0300. It keeps
// its first problem and goes on, to read as much as it can.
type decoder struct{ problem *Problem }

func (d *decoder) failf(line int, format string, args ...any) {
	if d.problem == nil {
		d.problem = &Problem{line, fmt.Sprintf(format, args...)}
	}
}

// mapping returns n's entries, which are nil if null.
func (d *decoder) mapping(n *yaml.Node, what string) map[string]*yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		d.failf(n.Line, "%s: expected a mapping of key: value", what)
		return nil
	}
	var values map[string]yaml.Node
	if err := n.Decode(&values); err != nil {
		problem := yamlProblem(err, n.Line)
		d.failf(problem.Line, "%s: %s", what, problem.Text)
	}
	entries := make(map[string]*yaml.Node, len(values))
	for key, value := range values {
		entries[key] = given(&value)
	}
	return entries
}

// fields is mapping for one that may have only the named keys. A misspelt
// matchFeatures would otherwise match every machine.
func (d *decoder) fields(n *yaml.Node, what string, names ...string) map[string]*yaml.Node {
	entries := d.mapping(n, what)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if !slices.Contains(names, key) {
			d.failf(lineOfKey(n, key), "unknown field %q; %s", key, suggest.Hint(key, names))
		}
	}
	return entries
}

func lineOfKey(mapping *yaml.Node, key string) int {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0].Line
		}
	}
	return mapping.Line
}

// list returns n's items. A list of one needs no brackets.
func (d *decoder) list(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	var items []*yaml.Node
	for _, item := range n.Content {
		if given(item) == nil {
			d.failf(item.Line, "%s: an item is empty", what)
		} else {
			items = append(items, given(item))
		}
	}
	return items
}

func (d *decoder) text(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		d.failf(n.Line, "%s: expected one value, found a list or a mapping; put a value that starts with { or [ in quotes", what)
	}
	return n.Value
}
