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
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	fail := func(err error) (File, error) { return File{}, &fs.PathError{Op: "read", Path: path, Err: err} }

	info, err := f.Stat()
	switch {
	case err != nil:
		return File{}, err
	case !info.Mode().IsRegular():
		return fail(errors.New("is not a regular file"))
	case info.Size() > limit:
		return fail(tooLarge(limit))
	}
	text, err := ReadAll(f, limit) // it may be growing
	if err != nil {
		return fail(err)
	}
	// The time from before the read would make a file just truncated look settled.
	if info, err = f.Stat(); err != nil {
		return File{}, err
	}
	return File{text, info.ModTime()}, nil
}

// ReadAll is [Read] for a stream.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	rest := &io.LimitedReader{R: r, N: limit + 1}
	text, err := io.ReadAll(transform.NewReader(rest, xunicode.BOMOverride(transform.Nop)))
	if rest.N == 0 {
		return nil, tooLarge(limit)
	}
	return text, err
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
