package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/suggest"
)

const (
	// maxSeparators bounds the values in one file before it is parsed, since the
	// parser keeps 160 bytes for each.
	maxSeparators = 150_000
	// maxValues bounds what is decoded from all the files. Aliases can multiply a
	// small file into a huge one.
	maxValues = 1 << 20
)

// decodeFile returns one file's own fields.
func (l *loader) decodeFile(path string, text []byte) *document {
	base := len(l.texts) * linesPerFile
	l.texts = append(l.texts, path)
	doc := &document{}
	root, ok := l.parse(text, base)
	if !ok {
		l.valuesLeft = 0 // any other error may be about what this file would have said
		return doc
	}
	if root != nil {
		shiftLines(root, base)
		l.bangs = loneBangs(text, base)
		l.decode(root, reflect.ValueOf(doc).Elem(), "the file")
	}
	switch {
	case l.gaveUp():
	case !doc.APIVersion.given():
		l.failf(base+1, "apiVersion is missing; start the file with %q", "apiVersion: "+apiVersion)
	case doc.APIVersion.value != apiVersion:
		l.failf(doc.APIVersion.line, "apiVersion %q is not %s", doc.APIVersion.value, apiVersion)
	}
	return doc
}

func shiftLines(n *yaml.Node, base int) {
	n.Line += base
	for _, child := range n.Content {
		shiftLines(child, base)
	}
}

var yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// parse returns the file's one YAML document, or nil if it has none.
func (l *loader) parse(text []byte, base int) (root *yaml.Node, ok bool) {
	separators := 0
	for _, separator := range []string{",", ":", "- ", "-\n", "? "} {
		separators += bytes.Count(text, []byte(separator))
	}
	if separators > maxSeparators {
		l.failf(base+1, "the file has more than the limit of %d commas, colons and list items; use globs, or an inventory", maxSeparators)
		return nil, false
	}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var next yaml.Node
		switch err := documents.Decode(&next); {
		case errors.Is(err, io.EOF):
			return root, true
		case err != nil:
			prefix, line := "", 1
			if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
				prefix = match[0]
				line, _ = strconv.Atoi(match[1])
			}
			l.failf(base+max(line, 1), "not valid YAML: %s%s", strings.TrimPrefix(err.Error(), prefix), yamlHint(text, err))
			return nil, false
		case isNull(next.Content[0]):
		case root != nil:
			l.failf(base+next.Line, "a second YAML document; merge it into the first")
			return nil, false
		default:
			root = next.Content[0]
		}
	}
}

var unquotedFact = regexp.MustCompile(`[\[{,][^"'\n]*\$\{`)

func yamlHint(text []byte, err error) string {
	if strings.Contains(err.Error(), "did not find expected ','") && unquotedFact.Match(text) {
		return "; inside [] or {}, put a value with ${fact} in quotes"
	}
	return suggest.ForYAML(text)
}

type position struct{ line, column int }

// loneBangs finds each "! ". YAML drops one that starts a value and leaves no
// trace in the node, which would turn `when: ! fact` into its opposite.
func loneBangs(text []byte, base int) map[position]bool {
	found, at := map[position]bool{}, position{base + 1, 1}
	for i, r := range string(text) {
		if bytes.HasPrefix(text[i:], []byte("! ")) {
			found[at] = true
		}
		at.column++
		if r == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	return found
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// decode fills v from n. Unlike yaml.Unmarshal it keeps each value's spelling
// and line, reports every error, and suggests what a wrong field should be.
func (l *loader) decode(n *yaml.Node, v reflect.Value, name string) {
	n = l.follow(n)
	switch {
	case n == nil:
	case v.Type() == reflect.TypeFor[scalar]():
		if n.Kind != yaml.ScalarNode {
			l.failf(n.Line, "%s: expected one value, found a list or a mapping", name)
		} else if !strings.HasPrefix(n.Tag, "!!") || l.bangs[position{n.Line, n.Column}] {
			l.failf(n.Line, "%s: a value that starts with '!' must be in quotes", name)
		} else {
			v.Set(reflect.ValueOf(scalar{n.Value, n.Line}))
		}
	case v.Kind() == reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n} // a list of one needs no brackets
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			l.decode(item, v.Index(i), name)
		}
	case v.Kind() == reflect.Map:
		l.decodeMap(n, v, name)
	default:
		l.decodeStruct(n, v, name)
	}
}

func (l *loader) decodeMap(n *yaml.Node, v reflect.Value, name string) {
	v.Set(reflect.MakeMap(v.Type()))
	l.eachPair(n, name, func(key, value *yaml.Node) {
		entry := reflect.New(v.Type().Elem())
		l.decode(value, entry.Elem(), fmt.Sprintf("%s %q", name, key.Value))
		if entry.Elem().IsZero() {
			return // it has been reported
		}
		if s, ok := entry.Interface().(*scalar); ok {
			s.line = key.Line
		}
		v.SetMapIndex(reflect.ValueOf(key.Value), entry.Elem())
	})
}

func (l *loader) decodeStruct(n *yaml.Node, v reflect.Value, name string) {
	fields := fieldsOf(v.Type())
	if self, ok := v.Type().FieldByName("Self"); ok {
		if self.Tag.Get("yaml") == ",short" && n.Kind == yaml.ScalarNode {
			l.decode(n, v.FieldByIndex(self.Index), name)
			return
		}
		v.FieldByIndex(self.Index).Set(reflect.ValueOf(scalar{line: n.Line}))
	}
	l.eachPair(n, name, func(key, value *yaml.Node) {
		field, ok := fields[key.Value]
		if !ok {
			l.failf(key.Line, "unknown field %q; %s", key.Value, suggest.Hint(key.Value, slices.Sorted(maps.Keys(fields))))
			return
		}
		target := v.FieldByIndex(field.Index)
		target.SetZero() // it replaces, whole, what "<<" merged in
		if !isNull(value) {
			l.decode(value, target, key.Value)
		} else if field.Tag.Get("narrows") != "" {
			l.failf(key.Line, "%s is empty; leave it out to match every machine", key.Value)
		}
	})
}

// fieldsOf returns a struct's fields by their names in the file. Finding them
// is most of the cost of decoding, so it is done once for each type.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	knownFields.Lock()
	defer knownFields.Unlock()
	if fields, ok := knownFields.byType[t]; ok {
		return fields
	}
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("yaml"); name != "" && name[0] != ',' {
			fields[name] = field
		}
	}
	knownFields.byType[t] = fields
	return fields
}

var knownFields = struct {
	sync.Mutex
	byType map[reflect.Type]map[string]reflect.StructField
}{byType: map[reflect.Type]map[string]reflect.StructField{}}

// eachPair visits a mapping's entries, those merged in with "<<" first.
func (l *loader) eachPair(n *yaml.Node, name string, visit func(key, value *yaml.Node)) {
	if n.Kind != yaml.MappingNode {
		l.failf(n.Line, "%s: expected a mapping of key: value", name)
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Tag != "!!merge" {
			continue
		}
		merged := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			merged = pair[1].Content
		}
		for _, m := range slices.Backward(merged) {
			if m = l.follow(m); m != nil {
				l.eachPair(m, name, visit)
			}
		}
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := l.follow(pair[0])
		switch {
		case key == nil || key.Tag == "!!merge":
		case lines[key.Value] > 0:
			l.failf(key.Line, "%q is given twice, here and on line %d", key.Value, lines[key.Value]%linesPerFile)
		default:
			lines[key.Value] = key.Line
			visit(key, pair[1])
		}
	}
}

// follow resolves an alias. It returns nil once too many values have been decoded,
// which also ends an alias that contains itself.
func (l *loader) follow(n *yaml.Node) *yaml.Node {
	cost := 1
	if n.Kind == yaml.AliasNode {
		cost, n = 64+len(n.Alias.Value)/64, n.Alias
	}
	if l.gaveUp() {
		return nil
	}
	l.valuesLeft -= cost
	if l.valuesLeft <= 0 {
		l.failf(n.Line, "aliases make the file too large")
		return nil
	}
	return n
}

func (l *loader) gaveUp() bool { return l.valuesLeft <= 0 || len(l.problems) > maxProblems }
