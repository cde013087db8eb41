// Package textfile reads the files that people write, within a size limit.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	// ErrTooLarge means that a file is past its limit. It was not read.
	ErrTooLarge = errors.New("is larger than the limit")
	// ErrDirectory means that a directory was found in place of a file.
	ErrDirectory = errors.New("is a directory, not a regular file")
)

// Read returns the text of a regular file of at most limit bytes, without a byte order mark.
func Read(files fs.FS, path string, limit int64) ([]byte, error) {
	var text bytes.Buffer
	err := Stream(files, path, limit, func(r io.Reader, size int64) error {
		text.Grow(int(size) + bytes.MinRead)
		_, err := text.ReadFrom(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

// Stream is [Read] for a file that is too large to hold: it hands the text to
// read, which should fail only if the reader does.
func Stream(files fs.FS, path string, limit int64, read func(text io.Reader, size int64) error) error {
	f, err := files.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	info, err := f.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = ErrDirectory
	case !info.Mode().IsRegular():
		err = errors.New("is not a regular file")
	case info.Size() > limit:
		err = tooLarge(limit)
	default:
		err = decode(f, limit, func(r io.Reader) error { return read(r, info.Size()) }) // it may be growing
	}
	if errors.Is(err, ErrTooLarge) { // which is the file's fault, and not the file system's
		return fmt.Errorf("read %s: %w", path, err)
	} else if _, hasPath := errors.AsType[*fs.PathError](err); err != nil && !hasPath {
		return &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return err
}

// ReadAll is [Read] for what is not a file.
func ReadAll(r io.Reader, limit int64) (text []byte, err error) {
	err = decode(r, limit, func(r io.Reader) (err error) {
		text, err = io.ReadAll(r)
		return err
	})
	return text, err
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
