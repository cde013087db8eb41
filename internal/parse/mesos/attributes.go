// Package mesos reads the attributes and resources of a Mesos agent.
package mesos

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/pkg/plan"
)

// An Item is one "name:value". Values keep their spelling.
type Item struct{ Name, Value string }

// Split reads items separated by ";" or newlines.
func Split(text string) ([]Item, error) {
	var items []Item
	var errs []error
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		if variable, ok := environmentVariable(line); ok {
			return nil, fmt.Errorf("line %d sets %s, so this is an environment file; "+
				"give it to the service as its EnvironmentFile, or keep only the text after the =", i+1, variable)
		}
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
			items = append(items, Item{name, value})
		}
	}
	return items, errors.Join(errs...)
}

// environmentVariable returns the variable that a line of a file like
// /etc/default/mesos-slave sets.
func environmentVariable(line string) (name string, ok bool) {
	name, _, isSet := strings.Cut(line, "=")
	name = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "export "))
	return name, isSet && strings.HasPrefix(name, "MESOS_") && !strings.ContainsAny(name, ":;")
}

// LabelName returns an attribute's name as a label under prefix can have it.
// Mesos allows some that a label does not, such as "dc/rack". A name that Mesos
// does not allow either is left for [CheckAttributes] to refuse.
func LabelName(name, prefix string) string {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_/.-"
	if strings.Trim(name, allowed) != "" || len(content.IsLabelKey(prefix+name)) == 0 {
		return name
	}
	return cmp.Or(plan.LabelSafe(name), name)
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
