// Package textfile reads the files that people write, within a size limit.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ErrTooLarge means that a file is past its limit. It was not read.
var ErrTooLarge = errors.New("is larger than the limit")

// A File is a file's text, without a byte order mark.
type File struct {
	Text     []byte
	Modified time.Time
}

// Read reads the regular file at path, which may have at most limit bytes.
func Read(path string, limit int64) (File, error) {
	var text []byte
	modified, err := Stream(path, limit, func(r io.Reader) (err error) {
		text, err = io.ReadAll(r)
		return err
	})
	if err != nil {
		return File{}, err
	}
	return File{text, modified}, nil
}

// Stream is [Read] for a file that is too large to hold: it hands the text to
// read, which should fail only if the reader does.
func Stream(path string, limit int64, read func(io.Reader) error) (modified time.Time, err error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return time.Time{}, err
	}
	defer f.Close()

	info, err := f.Stat()
	switch {
	case err != nil:
		return time.Time{}, err
	case !info.Mode().IsRegular():
		err = errors.New("is not a regular file")
	case info.Size() > limit:
		err = tooLarge(limit)
	default:
		err = decode(f, limit, read) // it may be growing
	}
	if err != nil {
		return time.Time{}, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	// The time from before the read would make a file just truncated look settled.
	if info, err = f.Stat(); err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// ReadAll is [Read] for what is not a file.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	var text []byte
	err := decode(r, limit, func(r io.Reader) (err error) {
		text, err = io.ReadAll(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	return text, nil
}

func decode(r io.Reader, limit int64, read func(io.Reader) error) error {
	rest := &io.LimitedReader{R: r, N: limit + 1}
	err := read(transform.NewReader(rest, xunicode.BOMOverride(transform.Nop)))
	if rest.N == 0 {
		return tooLarge(limit)
	}
	return err
}

func tooLarge(limit int64) error {
	size := strings.NewReplacer("Ki", " Ki", "Mi", " Mi").Replace(resource.NewQuantity(limit, resource.BinarySI).String())
	return fmt.Errorf("%w of %sB", ErrTooLarge, size)
}

// Printable returns text as it is, or quoted if a terminal would act on it.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}
