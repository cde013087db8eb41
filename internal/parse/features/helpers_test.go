package features

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/muster/muster/internal/model/facts"
)

// A tree maps paths to content. A path that ends in "/" is a directory, and
// the content "-> target" makes a link.
type tree map[string]string

func (files tree) write(t *testing.T) (root string) {
	t.Helper()
	root = t.TempDir()
	all := fstest.MapFS{}
	for path, text := range files {
		file := &fstest.MapFile{Data: []byte(text)}
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			file = &fstest.MapFile{Data: []byte(strings.TrimSpace(target)), Mode: fs.ModeSymlink}
		} else if strings.HasSuffix(path, "/") {
			file = &fstest.MapFile{Mode: fs.ModeDir}
		}
		all[strings.TrimSuffix(path, "/")] = file
	}
	if err := os.CopyFS(root, all); err != nil {
		t.Fatal(err)
	}
	return root
}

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
