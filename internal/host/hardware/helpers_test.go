package hardware

import (
	"io/fs"
	"os"
	"path/filepath"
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
