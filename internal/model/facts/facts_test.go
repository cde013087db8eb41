package facts

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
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
		Inventory:   {Name: Inventory, Settling: true, Facts: map[string]Fact{"inventory-rack": {Value: "r1"}}},
		"pci":       {Name: "pci", Err: errors.New("no bus")},
		"usb":       {Name: "usb"},
		"feature/a": {Name: "feature/a", Facts: map[string]Fact{"feature-k": {Value: "a"}}},
		"feature/b": {Name: "feature/b", Facts: map[string]Fact{"feature-k": {Value: "b"}}},
		"feature/c": {Name: "feature/c", Err: errors.New("too large")},
	}
	type answer struct{ value, doubt string }
	for name, want := range map[string]answer{
		"inventory-rack": {value: "r1"},
		"inventory-zone": {doubt: "inventory has just changed"},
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

func TestAttributesSayWhereTheyCameFrom(t *testing.T) {
	dir := tree{"rack": "Row 1\n"}.write(t)
	for setting, where := range map[string]string{"rack:Row 1": "--attributes", "file://" + dir: dir} {
		got := ReadAttributes(setting, "example.com/")
		if diff := cmp.Diff(map[string]Fact{"attribute-rack": {Value: "Row 1", Where: where}}, got.Facts); diff != "" || got.Err != nil {
			t.Errorf("%s: error %v; facts (-want +got):\n%s", setting, got.Err, diff)
		}
	}
}

func TestANameThatMesosAllowsIsMadeLabelSafe(t *testing.T) {
	got := ReadAttributes("dc/rack:r1;_zone_:a;os.name:b", "example.com/")
	if diff := cmp.Diff(pairs("dc_rack=r1 zone=a os.name=b", "attribute-"), valuesOf(got.Facts)); diff != "" {
		t.Errorf("error %v; facts (-want +got):\n%s", got.Err, diff)
	}
	for setting, want := range map[string]string{"dc/rack:a;dc_rack:b": `"dc_rack" is both`, "机架1:a": "not a label key", "/:a": "not a label key"} {
		if err := ReadAttributes(setting, "example.com/").Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %s", setting, err, want)
		}
	}
}

func TestBadAttributesDifferFromUnreachableOnes(t *testing.T) {
	dir := tree{"grammar": "a:1\nrack", "set": "a:{b}", "large": strings.Repeat("\n", 64<<10+1), "lines/rack": "a\nb"}.write(t)
	for name, invalid := range map[string]bool{"grammar": true, "set": true, "large": true, "lines": true, "missing": false} {
		got := ReadAttributes("file://"+dir+"/"+name, "example.com/")
		if got.Err == nil || !strings.Contains(got.Err.Error(), dir+"/"+name) || got.Invalid != invalid || len(got.Facts) > 0 {
			t.Errorf("%s: error %v, invalid %v, facts %v", name, got.Err, got.Invalid, got.Facts)
		}
	}
}
