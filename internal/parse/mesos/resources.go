package mesos

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// resourcePrefix is the domain that an extended resource needs and Mesos has not.
const resourcePrefix = "resource.muster.internal/"

// largest keeps a count of MiB, as bytes, inside an int64.
const largest = 1 << 40

// ParseResources reads Mesos resources, as text or JSON. It also returns a
// note for each one that Kubernetes has no equivalent of.
func ParseResources(text string) (list corev1.ResourceList, notes []string, err error) {
	split := Split
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		split = splitJSON
	} else if strings.Contains(text, `"name"`) {
		return nil, nil, errors.New("resources in JSON are an array, with nothing before its [")
	}
	items, err := split(text)
	errs := []error{err}

	thousandths := map[string]int64{} // Mesos' own precision, so sums are exact
	for _, item := range items {
		name, role, hasRole := strings.Cut(item.Name, "(")
		name = strings.TrimSpace(name)
		amount, err := strconv.ParseFloat(item.Value, 64)
		switch _, core := coreResources[name]; {
		case name == "" || hasRole && !strings.HasSuffix(role, ")"):
			errs = append(errs, fmt.Errorf("resource %q is not name or name(role)", item.Name))
		case errors.Is(err, strconv.ErrSyntax) && !core:
			notes = append(notes, fmt.Sprintf("resource %q is left out: only a number has an equivalent in Kubernetes", item.Name))
		case err != nil || math.IsNaN(amount) || amount < 0 || amount+float64(thousandths[name]/1000) > largest:
			errs = append(errs, fmt.Errorf("resource %q: %q is not a number from 0 to %d", name, item.Value, int64(largest)))
		default:
			thousandths[name] += int64(math.Round(amount * 1000))
		}
	}

	list = corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(thousandths)) {
		amount := thousandths[name]
		target, core := coreResources[name]
		switch {
		case target == corev1.ResourceCPU:
			list[target] = *resource.NewMilliQuantity(amount, resource.DecimalSI)
		case core && target != corev1.ResourcePods:
			list[target] = *resource.NewQuantity(amount/1000<<20+amount%1000<<20/1000, resource.BinarySI)
		case amount%1000 != 0:
			notes = append(notes, fmt.Sprintf("resource %q is left out: Kubernetes counts it in whole numbers", name))
		case core || strings.Contains(name, "/"):
			list[corev1.ResourceName(name)] = *resource.NewQuantity(amount/1000, resource.DecimalSI)
		default:
			list[corev1.ResourceName(resourcePrefix+name)] = *resource.NewQuantity(amount/1000, resource.DecimalSI)
		}
	}
	return list, notes, errors.Join(errs...)
}

var coreResources = map[string]corev1.ResourceName{
	"cpus": corev1.ResourceCPU,
	"mem":  corev1.ResourceMemory,
	"disk": corev1.ResourceEphemeralStorage,
	"pods": corev1.ResourcePods,
}

func splitJSON(text string) ([]Item, error) {
	var resources []struct {
		Name, Type string
		Scalar     struct{ Value json.Number }
	}
	if err := json.Unmarshal([]byte(text), &resources); err != nil {
		return nil, fmt.Errorf("not a JSON array of resources: %w", err)
	}
	var items []Item
	for i, r := range resources {
		if r.Name == "" || strings.EqualFold(r.Type, "SCALAR") && r.Scalar.Value == "" {
			return nil, fmt.Errorf("resource %d needs a name, and a scalar needs a value", i+1)
		}
		items = append(items, Item{Name: r.Name, Value: r.Scalar.Value.String()})
	}
	return items, nil
}
