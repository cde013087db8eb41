package facts

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyMapSurvivesPacking(t *testing.T) {
	text := rapid.OneOf(rapid.Just("true"), rapid.StringMatching(`[ a=%+"\n]{0,4}`))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(text, text).Draw(t, "map")
		if got := pack(want).unpack(); !maps.Equal(want, got) {
			t.Errorf("%q became %q", pack(want), got)
		}
	})
}

func TestACorruptReportIsAnError(t *testing.T) {
	for _, text := range []string{`[]`, `{"pci":{"features":{"pci.device":{"order":"0"}}}}`, `{"inventory":{"digest":"x"}}`} {
		if err := json.Unmarshal([]byte(text), new(Set)); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestAMissingRowIsStillOneAfterJSON(t *testing.T) {
	source := Source{Name: Inventory, Err: fmt.Errorf("%w n1", ErrNoRow), Version: Version{Digest: [32]byte{1}}}
	data, err := json.Marshal(Set{Inventory: source})
	var set Set
	if err := errors.Join(err, json.Unmarshal(data, &set)); err != nil {
		t.Fatal(err)
	}
	if got := set[Inventory]; !errors.Is(got.Err, ErrNoRow) || got.Version.Hash() != source.Version.Hash() {
		t.Errorf("got %+v", got)
	}
}
