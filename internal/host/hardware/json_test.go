package hardware

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/features"
	"github.com/muster/muster/internal/parse/inventory"
	"github.com/muster/muster/test/hosttree"
)

func encode(tb testing.TB, set facts.Set) []byte {
	tb.Helper()
	data, err := json.Marshal(set)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func roundTrip(t *testing.T, set facts.Set) (decoded facts.Set) {
	t.Helper()
	if err := json.Unmarshal(encode(t, set), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestASetSurvivesJSON(t *testing.T) {
	dir := tree{"a": "k=\xff\n# +expiry-time=2030-01-02T00:00:00Z\n# +no-label\nj=1\nbad key", "b": "-> nowhere"}.write(t)
	path := tree{"hosts.csv": "host,rack,zone\nn1,,z\n"}.write(t) + "/hosts.csv"
	for _, name := range machines {
		files := machine(t, name)
		files["sys/class/dmi/id/board_name"] = "\xff\xff"
		set := NewHost(files.write(t), "n1").Read(t.Context())
		maps.Copy(set, features.Read(hostfs.OS, dir, time.Time{}))
		set[facts.Inventory] = inventory.Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host", Required: []string{"rack"}}, "n1")

		decoded := roundTrip(t, set)
		if diff := cmp.Diff(render(set), render(decoded)); diff != "" || !decoded.Equal(set) {
			t.Errorf("%s differs (-before +after):\n%s", name, diff)
		}
		if !bytes.Equal(encode(t, set), encode(t, decoded)) {
			t.Errorf("%s is encoded differently the second time", name)
		}
	}
}

// largeHost has 500 PCI devices of 100 kinds, and 200 modules.
func largeHost(tb testing.TB) facts.Set {
	tb.Helper()
	host, root := gpuHost(tb, 0)
	var errs []error
	var modules []string
	for i := range 100 {
		errs = append(errs, hosttree.ManyPCI(root, 5*i, 5, fmt.Sprintf("08%02x", i%7), "8086", fmt.Sprintf("%04x", i*617)))
		modules = append(modules, fmt.Sprintf("driver_%x", i*7919), fmt.Sprintf("filter_%x", i*104729))
	}
	if err := errors.Join(append(errs, hosttree.Modules(root, modules...))...); err != nil {
		tb.Fatal(err)
	}
	return host.ReadFor(tb.Context(), facts.Demand{})
}

func TestALargeHostTakesLessThanHalfAReport(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(encode(t, largeHost(t))); errors.Join(err, w.Close()) != nil || packed.Len() > 8<<10 {
		t.Errorf("%d bytes, error %v", packed.Len(), err)
	}
}

func BenchmarkDecode(b *testing.B) {
	data := encode(b, largeHost(b))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if err := new(facts.Set).UnmarshalJSON(data); err != nil {
			b.Fatal(err)
		}
	}
}
