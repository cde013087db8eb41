package mesos

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/parse/textfile"
)

const maxFileSize = 64 << 10

// Path returns the path in a "file://PATH" setting.
func Path(setting string) (string, bool) { return strings.CutPrefix(setting, "file://") }

// Read returns the text that a setting stands for: itself, or for "file://"
// the file's, or a line for each file in the directory.
func Read(files fs.FS, setting string) (string, error) {
	path, ok := Path(setting)
	if !ok {
		return setting, nil
	}
	if text, err := textfile.Read(files, path, maxFileSize); !errors.Is(err, textfile.ErrDirectory) {
		return string(text), err
	}
	entries, err := fs.ReadDir(files, path)
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".dpkg-dist") || strings.HasSuffix(name, ".rpmnew") {
			continue
		}
		text, err := textfile.Read(files, filepath.Join(path, name), maxFileSize)
		switch value := strings.TrimSpace(string(text)); {
		case err != nil && !errors.Is(err, textfile.ErrDirectory):
			return "", err
		case value == "":
		case all.Len()+len(value) > maxFileSize:
			return "", fmt.Errorf("read %s: its files are together larger than the limit of 64 KiB", path)
		case strings.ContainsAny(name, ":;\r\n"):
			return "", fmt.Errorf("read %s: the file name %q cannot be a key; rename it", path, name)
		case strings.ContainsAny(value, ";\r\n"):
			return "", fmt.Errorf("read %s: it must hold one value, without ';' or a second line", filepath.Join(path, name))
		default:
			fmt.Fprintf(&all, "%s:%s\n", name, value)
		}
	}
	return all.String(), nil
}
