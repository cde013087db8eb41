package facts

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster/muster/test/hosttree"
)

func encode(tb testing.TB, set Set) []byte {
	tb.Helper()
	data, err := json.Marshal(set)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func roundTrip(t *testing.T, set Set) (decoded Set) {
	t.Helper()
	if err := json.Unmarshal(encode(t, set), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestASetSurvivesJSON(t *testing.T) {
	features := tree{"a": "k=\xff\n" + inADay + "# +no-label\nj=1\nbad key", "b": "-> nowhere"}.write(t)
	path := inventory(t, "host,rack,zone\nn1,,z\n")
	for _, name := range machines {
		files := machine(t, name)
		files["sys/class/dmi/id/board_name"] = "\xff\xff"
		set := NewHost(files.write(t), "n1").Read(t.Context())
		maps.Copy(set, ReadFeatures(features, now))
		set[Inventory] = InventoryFile{Path: path, HostColumn: "host", Required: []string{"rack"}}.Read("n1")

		decoded := roundTrip(t, set)
		if diff := cmp.Diff(render(set), render(decoded)); diff != "" || !decoded.Equal(set) {
			t.Errorf("%s differs (-before +after):\n%s", name, diff)
		}
		if !bytes.Equal(encode(t, set), encode(t, decoded)) {
			t.Errorf("%s is encoded differently the second time", name)
		}
	}
}

func TestAnyMapSurvivesPacking(t *testing.T) {
	text := rapid.OneOf(rapid.Just("true"), rapid.StringMatching(`[ a=%+"\n]{0,4}`))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(text, text).Draw(t, "map")
		if got := pack(want).unpack(); !maps.Equal(want, got) {
			t.Errorf("%q became %q", pack(want), got)
		}
	})
}

func TestAMissingRowIsStillOneAfterJSON(t *testing.T) {
	source := InventoryFile{Path: inventory(t, "host\nn2\n"), HostColumn: "host"}.Read("n1")
	if got := roundTrip(t, Set{Inventory: source})[Inventory]; !errors.Is(got.Err, ErrNoRow) || got.Version.Hash() != source.Version.Hash() {
		t.Errorf("got %+v", got)
	}
}

func TestACorruptReportIsAnError(t *testing.T) {
	for _, text := range []string{`[]`, `{"pci":{"features":{"pci.device":{"order":"0"}}}}`, `{"inventory":{"digest":"x"}}`} {
		if err := json.Unmarshal([]byte(text), new(Set)); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

// largeHost has 500 PCI devices of 100 kinds, and 200 modules.
func largeHost(tb testing.TB) Set {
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
	return host.ReadFor(tb.Context(), Demand{})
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
		if err := new(Set).UnmarshalJSON(data); err != nil {
			b.Fatal(err)
		}
	}
}
