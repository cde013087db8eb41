package features

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/hosttree"
)

func valuesOf(facts map[string]facts.Fact) map[string]string {
	values := map[string]string{}
	for name, fact := range facts {
		values[name] = fact.Value
	}
	return values
}

func roundTrip(t *testing.T, set facts.Set) (decoded facts.Set) {
	t.Helper()
	data, err := json.Marshal(set)
	if err := errors.Join(err, json.Unmarshal(data, &decoded)); err != nil {
		t.Fatal(err)
	}
	return decoded
}

type tree hosttree.Files

func (files tree) write(t *testing.T) (root string) { return hosttree.Files(files).Write(t) }
