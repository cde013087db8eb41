package mesos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/internal/parse/textfile"
)

const maxFileSize = 64 << 10

// Path returns the path in a "file://PATH" setting.
func Path(setting string) (string, bool) { return strings.CutPrefix(setting, "file://") }

// Read returns the text that a setting stands for: itself, or for "file://"
// the file's, or a line for each file in the directory.
func Read(setting string) (textfile.File, error) {
	path, ok := Path(setting)
	if !ok {
		return textfile.File{Text: []byte(setting)}, nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return textfile.Read(path, maxFileSize)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return textfile.File{}, err
	}
	all := textfile.File{Modified: info.ModTime()}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".dpkg-dist") || strings.HasSuffix(name, ".rpmnew") {
			continue
		}
		if info, err := os.Stat(filepath.Join(path, name)); err == nil && info.IsDir() {
			continue
		}
		file, err := textfile.Read(filepath.Join(path, name), maxFileSize)
		if err != nil {
			return textfile.File{}, err
		}
		all.Modified = later(all.Modified, file.Modified)
		switch value := strings.TrimSpace(string(file.Text)); {
		case value == "":
		case strings.ContainsAny(name, ":;\r\n"):
			return textfile.File{}, fmt.Errorf("read %s: the file name %q cannot be a key; rename it", path, name)
		case strings.ContainsAny(value, ";\r\n"):
			return textfile.File{}, fmt.Errorf("read %s: it must hold one value, without ';' or a second line", filepath.Join(path, name))
		default:
			all.Text = fmt.Appendf(all.Text, "%s:%s\n", name, value)
		}
	}
	return all, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
