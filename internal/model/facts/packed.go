package facts

import (
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// A packed is a map as one string of query-escaped "name=value", joined by
// spaces. A name alone has the value "true". It decodes several times faster
// than a JSON object.
type packed string

// Fingerprint returns a text that is the same for equal maps, and only for them.
func Fingerprint(values map[string]string) string { return string(pack(values)) }

func pack(values map[string]string) packed {
	items := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		item := url.QueryEscape(name)
		if value := values[name]; value != "true" || name == "" {
			item += "=" + url.QueryEscape(value)
		}
		items = append(items, item)
	}
	return packed(strings.Join(items, " "))
}

func (p packed) len() int { return strings.Count(string(p), " ") + 1 }

func (p packed) all() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		if p == "" {
			return
		}
		for item := range strings.SplitSeq(string(p), " ") {
			name, value, hasValue := strings.Cut(item, "=")
			if !hasValue {
				value = "true"
			}
			if !yield(unescape(name), unescape(value)) {
				return
			}
		}
	}
}

func (p packed) unpack() map[string]string {
	if p == "" {
		return nil
	}
	values := make(map[string]string, p.len())
	maps.Insert(values, p.all())
	return values
}

// unescape takes a broken escape as it stands.
func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
