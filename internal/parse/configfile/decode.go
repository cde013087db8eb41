package configfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/parse/yamlfile"
)

// decodeFile returns one file's own fields.
func (l *loader) decodeFile(path string, text []byte) *document {
	l.paths = append(l.paths, path)
	d := decoder{loader: l, file: path}
	d.Failf = func(number int, format string, args ...any) { l.failf(d.line(number), format, args...) }
	doc := &document{}
	roots, ok := d.Documents(text, &l.values)
	if len(roots) > 1 {
		d.Failf(roots[1].Line, "a second YAML document; merge it into the first")
	}
	if !ok || len(roots) > 1 {
		l.undecoded = true
		return doc
	}
	if len(roots) == 1 {
		d.decode(roots[0], reflect.ValueOf(doc).Elem(), "the file")
	}
	if !doc.APIVersion.given() {
		d.Failf(1, "apiVersion is missing; start the file with %q", "apiVersion: "+apiVersion)
	} else if doc.APIVersion.value != apiVersion {
		l.failf(doc.APIVersion.line, "apiVersion %q is not %s", doc.APIVersion.value, apiVersion)
	}
	return doc
}

// maxItems bounds these lists, over all the files.
var maxItems = map[string]int{"checks": maxChecks, "rules": maxKeys}

// A decoder fills the types of document.go from one file.
type decoder struct {
	yamlfile.Walker
	loader *loader
	file   string
}

func (d *decoder) line(number int) config.Line { return config.Line{File: d.file, Number: number} }

func (d *decoder) decode(n *yaml.Node, v reflect.Value, name string) {
	switch {
	case v.Type() == reflect.TypeFor[scalar]():
		if text, ok := d.Text(n, name); ok {
			v.Set(reflect.ValueOf(scalar{text, d.line(n.Line)}))
		}
	case v.Kind() == reflect.Slice:
		items := yamlfile.Items(n)
		// A check takes kilobytes however little it says, so they are counted first.
		if limit, limited := maxItems[name]; limited {
			if d.loader.items[name] += len(items); d.loader.items[name] > limit {
				d.Failf(n.Line, "that is more than the limit of %d %s", limit, name)
				d.loader.undecoded = true
				return
			}
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			d.decode(item, v.Index(i), name)
		}
	case v.Kind() == reflect.Map:
		d.decodeMap(n, v, name)
	default:
		d.decodeStruct(n, v, name)
	}
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, name string) {
	v.Set(reflect.MakeMap(v.Type()))
	d.Pairs(n, name, func(key, value *yaml.Node) {
		entry := reflect.New(v.Type().Elem())
		d.decode(value, entry.Elem(), fmt.Sprintf("%s %q", name, key.Value))
		if entry.Elem().IsZero() {
			return // it has been reported
		}
		if s, ok := entry.Interface().(*scalar); ok {
			s.line = d.line(key.Line)
		}
		v.SetMapIndex(reflect.ValueOf(key.Value), entry.Elem())
	})
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, name string) {
	if self, ok := v.Type().FieldByName("Self"); ok {
		if self.Tag.Get("yaml") == ",short" && n.Kind == yaml.ScalarNode {
			d.decode(n, v.FieldByIndex(self.Index), name)
			return
		}
		v.FieldByIndex(self.Index).Set(reflect.ValueOf(scalar{line: d.line(n.Line)}))
	}
	fields := fieldsOf(v.Type())
	d.Fields(n, name, slices.Sorted(maps.Keys(fields)), func(key, value *yaml.Node) {
		field := fields[key.Value]
		target := v.FieldByIndex(field.Index)
		target.SetZero() // it replaces, whole, what "<<" merged in
		if !yamlfile.IsNull(value) {
			d.decode(value, target, key.Value)
		} else if field.Tag.Get("narrows") != "" {
			d.Failf(key.Line, "%s is empty; leave it out to match every machine", key.Value)
		}
	})
}

// fieldsOf returns a struct's fields by their names in the file. Finding them
// is most of the cost of decoding, so it is done once for each type.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	if fields, ok := knownFields.Load(t); ok {
		return fields.(map[string]reflect.StructField)
	}
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("yaml"); name != "" && name[0] != ',' {
			fields[name] = field
		}
	}
	knownFields.Store(t, fields)
	return fields
}

var knownFields sync.Map
