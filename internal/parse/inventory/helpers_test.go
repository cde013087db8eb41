package inventory

import (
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

type tree hosttree.Files

func (files tree) write(t *testing.T) (root string) { return hosttree.Files(files).Write(t) }
