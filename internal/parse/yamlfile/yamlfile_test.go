package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// walk returns each value in a file after its keys, and each mistake after its line.
func walk(text string) (found []string) {
	w := Walker{Failf: func(line int, format string, args ...any) {
		found = append(found, fmt.Sprintf("%d: ", line)+fmt.Sprintf(format, args...))
	}}
	var visit func(n *yaml.Node, name string)
	visit = func(n *yaml.Node, name string) {
		switch n.Kind {
		case yaml.MappingNode:
			w.Pairs(n, name, func(key, value *yaml.Node) { visit(value, key.Value) })
		case yaml.SequenceNode:
			for _, item := range Items(n) {
				visit(item, name)
			}
		default:
			if text, ok := w.Text(n, name); ok {
				found = append(found, name+"="+text)
			}
		}
	}
	roots, _ := w.Documents([]byte(text), new(Budget))
	for _, root := range roots {
		visit(root, "")
	}
	return found
}

var files = map[string]string{
	"a: 1.10\nb: [010, yes]":              "a=1.10 b=010 b=yes",
	"---\n---\na: 1\n---\nb: 2":           "a=1 b=2",
	"x: &x {a: 1}\ny: {a: 2, <<: *x}":     "a=1 a=1 a=2",
	"x: &x [{a: 1}, {a: 2}]\ny: {<<: *x}": "a=1 a=2 a=2 a=1",
	"a: 1\na: 2":                          `a=1 2: "a" is given twice, here and on line 1`,
	"a: ! b":                              "1: a: a value that starts with '!' must be in quotes",
	"a: &a [*a]":                          "1: that is more than the limit of 300000 values",
	"a:\n\tb: c":                          "2: not valid YAML",
}

func TestValuesKeepTheirSpellingAndMistakesTheirLines(t *testing.T) {
	for text, want := range files {
		if got := strings.Join(walk(text), " "); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func FuzzWalk(f *testing.F) {
	for text := range files {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if found := walk(text); len(found) > maxValues {
			t.Errorf("it gives %d values", len(found))
		}
	})
}
