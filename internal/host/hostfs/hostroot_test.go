package hostfs

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestLinksStayUnderTheRoot(t *testing.T) {
	root := t.TempDir()
	for name, target := range map[string]string{"absolute": "/etc", "climbing": "../../etc", "loop": "/loop"} {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(root)
	for path, want := range map[string]string{"/": "/", "absolute/a": "/etc/a", "/climbing/a": "/etc/a", "/missing/../b": "/b"} {
		for _, spelling := range []string{root, root + "/", "../" + filepath.Base(root)} {
			if got, err := Resolve(spelling, path); got != want || err != nil {
				t.Errorf("%s under %s is %q, %v; want %q", path, spelling, got, err, want)
			}
		}
	}
	if _, err := Resolve(root, "loop"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gives %v", err)
	}
}
