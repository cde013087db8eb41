package configfile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// maxIncluded bounds how many files a config is made of.
const maxIncluded = 256

// gather decodes a file, and returns it laid over the files that it includes.
func (l *loader) gather(path string, text []byte) *document {
	own := l.decodeFile(path, text)
	whole := &document{}
	l.readParts(own.Include, "include", 0, func(path string, text []byte) { whole.overlay(l.gather(path, text)) })
	whole.overlay(own)
	return whole
}

// readParts calls use with each file that patterns name, and that is not among l.paths from first
// on. Reading a file once lets two others share it, and ends a cycle.
func (l *loader) readParts(patterns []scalar, field string, first int, use func(path string, text []byte)) {
	for _, pattern := range patterns {
		for _, path := range l.glob(pattern, field) {
			if slices.ContainsFunc(l.paths[first:], func(seen string) bool { return samePath(seen, path) }) {
				continue
			}
			if len(l.paths)-max(first, 1) >= maxIncluded { // the config file itself does not count
				l.failf(pattern.line, "%s: that is more than the limit of %d files", field, maxIncluded)
				return
			}
			text, err := l.readPart(path)
			if err == nil {
				use(path, text)
				continue
			}
			l.failf(pattern.line, "%s: %w", field, err)
			l.checksMissing = true
			if errors.Is(err, errConfigTooLarge) {
				return
			}
		}
	}
}

func samePath(a, b string) bool {
	a, _ = filepath.Abs(a) // if that fails, maxIncluded ends a cycle
	b, _ = filepath.Abs(b)
	return a == b
}

// A subtree is [fs.Sub] for a directory that may be absolute.
type subtree struct {
	files fs.FS
	dir   string
}

func (s subtree) Open(name string) (fs.File, error) { return s.files.Open(filepath.Join(s.dir, name)) }

func (s subtree) ReadDir(name string) ([]fs.DirEntry, error) {
	return fs.ReadDir(s.files, filepath.Join(s.dir, name))
}

// glob returns the files that a path or a glob names, in name order. A glob may
// match nothing, but its directory must be readable: a missing mount is not an
// order to remove keys.
func (l *loader) glob(pattern scalar, field string) []string {
	if pattern.value == "" {
		l.failf(pattern.line, "%s needs a file or a glob", field)
		return nil
	}
	wild := strings.IndexAny(pattern.value, "*?[")
	if wild < 0 {
		return []string{l.pathOf(pattern)}
	}
	fixed := strings.LastIndex(pattern.value[:wild], "/") + 1
	dir := l.pathOf(scalar{pattern.value[:fixed] + ".", pattern.line})
	rest := pattern.value[fixed:]
	files, ok := l.builtIn(dir)
	if !ok {
		files = subtree{l.files, dir}
		if _, err := fs.ReadDir(files, "."); err != nil {
			l.failf(pattern.line, "%s: %w", field, err)
			return nil
		}
	}
	names, err := fs.Glob(files, filepath.Clean(rest))
	if err != nil {
		l.failf(pattern.line, "%s: %q is not a glob", field, pattern.value)
	}
	var paths []string
	for _, name := range names {
		// Editors and ConfigMaps keep their own files under hidden names.
		if !strings.Contains("/"+name, "/.") {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// overlay lays a later file over d: lists append, and later values win.
func (d *document) overlay(later *document) {
	// These are copies, since overlayFields appends to the originals.
	checks, taints := slices.Clone(d.Checks), slices.Clone(d.Taints)
	earlier := len(checks)
	for _, c := range later.Checks {
		i := slices.IndexFunc(checks[:earlier], func(old checkDoc) bool { return old.Name.value == c.Name.value })
		if i >= 0 {
			checks[i].overlay(c)
		} else {
			checks = append(checks, c)
		}
	}
	for _, t := range later.Taints {
		key, _ := t.split()
		taints = slices.DeleteFunc(taints, func(old taintDoc) bool {
			oldKey, _ := old.split()
			return oldKey == key
		})
	}
	overlayFields(reflect.ValueOf(d).Elem(), reflect.ValueOf(later).Elem(), true)
	d.Checks, d.Taints = checks, append(taints, later.Taints...)
}

// overlay changes only the fields that later gives, and those that they exclude.
func (d *checkDoc) overlay(later checkDoc) {
	if later.given() || later.Expect.Self.given() {
		d.probeDoc, d.Expect = probeDoc{}, whenDoc{}
	}
	if later.Budget.given() {
		d.MaxNodes, d.Per = scalar{}, scalar{}
	}
	if later.MaxNodes.given() {
		d.Budget = scalar{}
	}
	overlayFields(reflect.ValueOf(d).Elem(), reflect.ValueOf(later), false)
}

func overlayFields(into, later reflect.Value, appendLists bool) {
	for _, field := range fieldsOf(into.Type()) {
		old, given := into.FieldByIndex(field.Index), later.FieldByIndex(field.Index)
		switch {
		case given.IsZero():
		case given.Kind() == reflect.Slice && appendLists:
			old.Set(reflect.AppendSlice(old, given))
		case given.Kind() == reflect.Map && !old.IsNil():
			for key, value := range given.Seq2() {
				old.SetMapIndex(key, value)
			}
		default:
			old.Set(given)
		}
	}
}
