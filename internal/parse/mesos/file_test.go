package mesos_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/parse/mesos"
)

func directory(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			tree[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestEveryFormOfASettingIsRead(t *testing.T) {
	dir := directory(t, map[string]string{
		"whole":         "rack:r1;zone:a\n",
		"packaged/zone": " a\r\n", "packaged/rack": "r1", "packaged/empty": "\n", "packaged/sub/x": "1",
		"packaged/rack.dpkg-dist": "x", "packaged/rack.rpmnew": "x", "packaged/rack~": "x", "packaged/.rack.swp": "x",
		"mounted/..2030/rack": "r2", "mounted/..data": "-> ..2030", "mounted/rack": "-> ..data/rack",
	})
	for setting, want := range map[string]string{
		"rack:r1":                     "rack:r1",
		"file://" + dir + "/whole":    "rack:r1;zone:a\n",
		"file://" + dir + "/packaged": "rack:r1\nzone:a\n",
		"file://" + dir + "/mounted":  "rack:r2\n",
	} {
		if got, err := mesos.Read(hostfs.OS, setting); err != nil || got != want {
			t.Errorf("Read(%s) = %q, %v; want %q", setting, got, err, want)
		}
	}
	if _, err := mesos.Read(hostfs.OS, "file://"+dir+"/missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestAFileInADirectoryIsExactlyOneItem(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"rack", "r1;zone:a", "one value"},
		{"rack", "r1\nr2", "one value"},
		{"rack:old", "r1", "cannot be a key"},
		{"rack", "-> nowhere", "no such file"},
		{"rack", strings.Repeat("x", 64<<10+1), "64 KiB"},
	} {
		_, err := mesos.Read(hostfs.OS, "file://"+directory(t, map[string]string{tc.name: tc.text}))
		if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), tc.name) {
			t.Errorf("%s: error = %v, want %q", tc.name, err, tc.want)
		}
	}
}
