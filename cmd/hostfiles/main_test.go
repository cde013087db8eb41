package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/hardware"
)

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

// read returns the facts under root that the copied files give.
func read(t *testing.T, root string) map[string]string {
	t.Helper()
	if err := os.CopyFS(root, fstest.MapFS{"proc/sys/kernel/osrelease": file("6.1.0\n")}); err != nil {
		t.Fatal(err)
	}
	values := map[string]string{}
	for _, source := range hardware.NewHost(root, "node").Read(t.Context()) {
		for _, name := range []string{"host-machine_id", "system-os_release.ID", "kernel-config.NO_HZ", "kernel-enabledmodule.ext4"} {
			if fact, ok := source.Facts[name]; ok {
				values[name] = fact.Value
			}
		}
	}
	return values
}

func TestTheCopyGivesTheHostsFacts(t *testing.T) {
	id, release, config := file("abc\n"), file("ID=linux\n"), file("CONFIG_NO_HZ=y\n")
	for name, c := range map[string]struct {
		host  fstest.MapFS
		facts int
	}{
		"usual places":       {fstest.MapFS{"etc/machine-id": id, "etc/os-release": release, "boot/config-6.1.0": config}, 3},
		"nothing":            {fstest.MapFS{}, 0},
		"only /usr/lib":      {fstest.MapFS{"usr/lib/os-release": release, "usr/lib/modules/6.1.0/config": config}, 2},
		"only /lib":          {fstest.MapFS{"lib/modules/6.1.0/config": config}, 1},
		"ostree":             {fstest.MapFS{"usr/lib/ostree-boot/config-6.1.0": config}, 1},
		"/usr/lib/kernel":    {fstest.MapFS{"usr/lib/kernel/config-6.1.0": config}, 1},
		"built-in modules":   {fstest.MapFS{"lib": link("usr/lib"), "usr/lib/modules/6.1.0/modules.builtin": file("kernel/fs/ext4/ext4.ko\n")}, 1},
		"another kernel":     {fstest.MapFS{"boot/config-6.2.0": config}, 0},
		"a relative link":    {fstest.MapFS{"etc/os-release": link("../share/os"), "share/os": release}, 1},
		"absolute links":     {fstest.MapFS{"etc/os-release": link("/etc/static/os"), "etc/static": link("/store"), "store/os": release}, 1},
		"a loop":             {fstest.MapFS{"etc/machine-id": link("machine-id"), "etc/os-release": release}, 1},
		"a folder as a file": {fstest.MapFS{"etc/machine-id/x": id, "etc/os-release": release}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			root, copied := t.TempDir(), filepath.Join(t.TempDir(), "host")
			if err := os.CopyFS(root, c.host); err != nil {
				t.Fatal(err)
			}
			if err := copyFiles(root, copied, "6.1.0"); err != nil {
				t.Fatal(err)
			}
			want, got := read(t, root), read(t, copied)
			if diff := cmp.Diff(want, got); diff != "" || len(got) != c.facts {
				t.Errorf("the copy gives %v, want %d facts (-host +copy):\n%s", got, c.facts, diff)
			}
		})
	}
}
