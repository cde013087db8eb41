// Package yamlfile walks YAML as people write it. Unlike yaml.Unmarshal it keeps
// each value's spelling and line, so that 1.10 stays 1.10, and goes on past a
// mistake to find the next.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/suggest"
)

const (
	// maxSeparators bounds the values in one file before it is parsed, since the
	// parser keeps 160 bytes for each.
	maxSeparators = 100_000
	// maxValues bounds all the files of one Budget. Aliases can multiply a small
	// file into a huge one.
	maxValues = 300_000
)

// A Budget counts the values of files that share one limit.
type Budget struct{ spent int }

// A Walker reads one file.
type Walker struct {
	// Failf is told of each mistake.
	Failf func(line int, format string, args ...any)

	// bangs has the line and column of each "! ". YAML drops one that starts a value
	// and leaves no trace in the node, which would turn `when: ! fact` into its opposite.
	bangs map[[2]int]bool
}

// Documents returns the documents that are not empty, or false if it has failed.
func (w *Walker) Documents(text []byte, budget *Budget) (roots []*yaml.Node, ok bool) {
	separators := 0
	for _, separator := range []string{",", ":", "- ", "-\n", "-\r", "? ", "?\n", "?\r", "---"} {
		separators += bytes.Count(text, []byte(separator))
	}
	if separators > maxSeparators {
		w.Failf(1, "the file has more than the limit of %d commas, colons and list items; use globs, or an inventory", maxSeparators)
		return nil, false
	}
	w.findBangs(text)
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, true
		case err != nil:
			match := syntaxError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(match[1]) // it names none for the first
			w.Failf(max(line, 1), "not valid YAML: %s%s", match[2], hint(text, err))
			return nil, false
		case !budget.spendOn(&document):
			w.Failf(document.Line, "that is more than the limit of %d values, counting each use of an alias", maxValues)
			return nil, false
		case !IsNull(document.Content[0]):
			roots = append(roots, document.Content[0])
		}
	}
}

var (
	syntaxError  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unquotedFact = regexp.MustCompile(`[\[{,][^"'\n]*\$\{`)
)

func hint(text []byte, err error) string {
	switch {
	case strings.Contains(err.Error(), "did not find expected ','") && unquotedFact.Match(text):
		return "; inside [] or {}, put a value with ${fact} in quotes"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return "; remove the ``` lines, which are Markdown"
	case bytes.Contains(text, []byte("\n\t")):
		return "; indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; the file has a non-breaking space, as text pasted from a web page may"
	}
	return ""
}

func (w *Walker) findBangs(text []byte) {
	w.bangs = map[[2]int]bool{}
	line, column := 1, 1
	for i, r := range string(text) {
		if bytes.HasPrefix(text[i:], []byte("! ")) {
			w.bangs[[2]int{line, column}] = true
		}
		if column++; r == '\n' {
			line, column = line+1, 1
		}
	}
}

// Spend counts some values, and reports whether they are within the limit.
func (b *Budget) Spend(values int) bool {
	b.spent += values
	return b.spent <= maxValues
}

// spendOn counts n with its aliases spelt out. It also ends an alias that contains itself.
func (b *Budget) spendOn(n *yaml.Node) bool {
	if !b.Spend(1 + len(n.Value)/64) {
		return false
	}
	if n.Kind == yaml.AliasNode {
		b.spent += 16 // so that a cycle ends before the stack is deep
		return b.spendOn(n.Alias)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !b.spendOn(child) })
}

// resolve follows an alias.
func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

// IsNull reports whether a value was left empty.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// Text returns a single value, or false if it has failed.
func (w *Walker) Text(n *yaml.Node, name string) (text string, ok bool) {
	switch {
	case n.Kind != yaml.ScalarNode:
		w.Failf(n.Line, "%s: expected one value, found a list or a mapping; put a value that starts with { or [ in quotes", name)
	case !strings.HasPrefix(n.Tag, "!!") || w.bangs[[2]int{n.Line, n.Column}]:
		w.Failf(n.Line, "%s: a value that starts with '!' must be in quotes", name)
	default:
		return n.Value, true
	}
	return "", false
}

// Items returns a list's items. A list of one needs no brackets.
func Items(n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	items := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		items[i] = resolve(item)
	}
	return items
}

// Pairs visits a mapping's entries. Those merged in with "<<" come first, so the later wins.
func (w *Walker) Pairs(n *yaml.Node, name string, visit func(key, value *yaml.Node)) {
	if n.Kind != yaml.MappingNode {
		w.Failf(n.Line, "%s: expected a mapping of key: value", name)
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Tag == "!!merge" {
			for _, merged := range slices.Backward(Items(resolve(pair[1]))) {
				w.Pairs(merged, name, visit)
			}
		}
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := resolve(pair[0]); {
		case key.Tag == "!!merge":
		case lines[key.Value] > 0:
			w.Failf(key.Line, "%q is given twice, here and on line %d", key.Value, lines[key.Value])
		default:
			lines[key.Value] = key.Line
			visit(key, resolve(pair[1]))
		}
	}
}

// Fields is Pairs for a mapping that may have only the known keys. A misspelt
// condition would otherwise match every machine.
func (w *Walker) Fields(n *yaml.Node, name string, known []string, visit func(key, value *yaml.Node)) {
	w.Pairs(n, name, func(key, value *yaml.Node) {
		if slices.Contains(known, key.Value) {
			visit(key, value)
		} else {
			w.Failf(key.Line, "unknown field %q; %s", key.Value, suggest.Hint(key.Value, known))
		}
	})
}
