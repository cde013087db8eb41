package hosttree

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// Files maps paths to content. A path that ends in "/" is a directory, and
// the content "-> target" makes a link.
type Files map[string]string

// Write makes the files in a temporary directory.
func (files Files) Write(t *testing.T) (root string) {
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
