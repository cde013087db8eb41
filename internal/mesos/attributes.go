// Package mesos reads the attributes and resources of a Mesos agent.
package mesos

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// An Item is one "name:value". Values keep their spelling.
type Item struct {
	Name, Value string
	Line        int
}

// Split reads items separated by ";" or newlines.
func Split(text string) ([]Item, error) {
	var items []Item
	var errs []error
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		for item := range strings.SplitSeq(line, ";") {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			name, value, _ := strings.Cut(item, ":")
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			if name == "" || value == "" {
				errs = append(errs, fmt.Errorf("line %d: %q is not name:value", i+1, item))
				continue
			}
			items = append(items, Item{name, value, i + 1})
		}
	}
	return items, errors.Join(errs...)
}

// CheckAttributes reports the items that cannot become a label under prefix.
func CheckAttributes(items []Item, prefix string) error {
	var errs []error
	seen := map[string]string{}
	for _, item := range items {
		earlier, repeated := seen[item.Name]
		seen[item.Name] = item.Value
		switch {
		case strings.HasPrefix(item.Value, "{"):
			errs = append(errs, fmt.Errorf("attribute %q: %q is a set, which an attribute cannot be", item.Name, item.Value))
		case len(content.IsLabelKey(prefix+item.Name)) > 0:
			errs = append(errs, fmt.Errorf("attribute %q: %q is not a label key; use at most 63 letters, digits, '-', '_' and '.'", item.Name, prefix+item.Name))
		case repeated && earlier != item.Value:
			errs = append(errs, fmt.Errorf("attribute %q is both %q and %q, and a label has one value", item.Name, earlier, item.Value))
		}
	}
	return errors.Join(errs...)
}
