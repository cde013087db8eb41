package textfile

import (
	"io"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadAll is [Read] for a stream.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	rest := &io.LimitedReader{R: r, N: limit + 1}
	text, err := io.ReadAll(transform.NewReader(rest, xunicode.BOMOverride(transform.Nop)))
	if rest.N == 0 {
		return nil, ErrTooLarge
	}
	return text, err
}
