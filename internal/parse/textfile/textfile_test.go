package textfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/parse/textfile"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadGivesTheText(t *testing.T) {
	for stored, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"é\r\n\xff":             "é\r\n\xff",
		"\xef\xbb\xbfé":         "é",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
	} {
		path := write(t, stored)
		if got, err := textfile.Read(hostfs.OS, path, 1<<10); err != nil || string(got) != want {
			t.Errorf("%q reads as %q, %v; want %q", stored, got, err, want)
		}
	}
}

func TestReadStopsOneBytePastTheLimit(t *testing.T) {
	for limit, words := range map[int]string{64 << 10: "64 KiB", 1 << 20: "1 MiB"} {
		if got, err := textfile.Read(hostfs.OS, write(t, strings.Repeat("x", limit)), int64(limit)); err != nil || len(got) != limit {
			t.Errorf("at the limit: %d bytes, %v", len(got), err)
		}
		path := write(t, strings.Repeat("x", limit+1))
		_, err := textfile.Read(hostfs.OS, path, int64(limit))
		if !errors.Is(err, textfile.ErrTooLarge) || err.Error() != "read "+path+": is larger than the limit of "+words {
			t.Errorf("past the limit: %v", err)
		}
	}
}

func TestReadRefusesWhatIsNoFileWithoutWaiting(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{dir: "not a regular file", pipe: "not a regular file", pipe + "2": "no such file"} {
		_, err := textfile.Read(hostfs.OS, path, 1<<10)
		if pathErr, ok := errors.AsType[*fs.PathError](err); !ok || pathErr.Path != path || !strings.Contains(err.Error(), want) {
			t.Errorf("Read(%s) = %v, want %q", path, err, want)
		}
	}
}

func TestPrintableQuotesWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{"café 1": "café 1", "a\nb": `"a\nb"`, "\x1b[2J": `"\x1b[2J"`, "\x9b": `"\x9b"`} {
		if got := textfile.Printable(text); got != want {
			t.Errorf("Printable(%q) = %s, want %s", text, got, want)
		}
	}
}
