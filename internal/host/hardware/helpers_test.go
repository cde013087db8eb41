package hardware

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/hosttree"
)

// machine returns a fixture. They are kept as txtar archives because names in
// sysfs have colons, which a Go module cannot hold.
func machine(t *testing.T, name string) tree {
	t.Helper()
	archive, err := os.ReadFile(filepath.Join("testdata", name+".txtar"))
	if err != nil {
		t.Fatal(err)
	}
	files := tree{}
	for _, section := range strings.Split(string(archive), "\n-- ")[1:] {
		path, text, _ := strings.Cut(section+"\n", " --\n")
		files[path] = text
	}
	return files
}

func valuesOf(facts map[string]facts.Fact) map[string]string {
	values := map[string]string{}
	for name, fact := range facts {
		values[name] = fact.Value
	}
	return values
}

type tree hosttree.Files

func (files tree) write(t *testing.T) (root string) { return hosttree.Files(files).Write(t) }
