package facts

import (
	"errors"
	"strings"
	"testing"
)

func TestSourceOfAFactOrWhatWasMeant(t *testing.T) {
	for fact, want := range map[string]string{
		"cpu-cpuid.AVX2":         "cpu",
		"memory-numa":            "memory-numa",
		"kernel-config.NO_HZ":    "kernel-config",
		"memory-numa.node_count": "memory-numa",
		"cpu-security.sgx.epc":   "cpu-security",
		"cpu-nonsense":           "cpu",
		"rdma.capable":           "pci",
		"rdma.available":         "kernel-loadedmodule",
		"rdma-capable":           `did you mean "rdma.capable"?`,
		"label-example.com/pool": "label",
		"inventory-rack-row":     "inventory",
		"invetory-rack":          `did you mean "inventory"?`,
		"kernel-versoin.major":   `did you mean "kernel-version"?`,
		"rack":                   "expected one of attribute, check",
		"cpu":                    "write cpu-<name>",
	} {
		if got, err := SourceOf(fact); got != want && (err == nil || !strings.Contains(want, " ") || !strings.Contains(err.Error(), want)) {
			t.Errorf("SourceOf(%q) = %q, %v; want %s", fact, got, err, want)
		}
	}
}

func TestOnlyAMissingFactIsInDoubt(t *testing.T) {
	set := Set{
		Inventory:   {Name: Inventory, Partial: true, Facts: map[string]Fact{"inventory-rack": {Value: "r1"}}},
		"pci":       {Name: "pci", Err: errors.New("no bus")},
		"usb":       {Name: "usb"},
		"feature/a": {Name: "feature/a", Facts: map[string]Fact{"feature-k": {Value: "a"}}},
		"feature/b": {Name: "feature/b", Facts: map[string]Fact{"feature-k": {Value: "b"}}},
		"feature/c": {Name: "feature/c", Err: errors.New("too large")},
	}
	type answer struct{ value, doubt string }
	for name, want := range map[string]answer{
		"inventory-rack": {value: "r1"},
		"inventory-zone": {doubt: "inventory is too large for the agent to report in full"},
		"pci-x":          {doubt: "no bus"},
		"usb-x":          {},
		"feature-k":      {value: "b"},
		"feature-j":      {doubt: "too large"},
	} {
		if fact, ok, doubt := set.Lookup(name); (answer{fact.Value, doubt}) != want || ok != (want.value != "") {
			t.Errorf("Lookup(%s) = %q, %v, %q; want %+v", name, fact.Value, ok, doubt, want)
		}
	}
}
