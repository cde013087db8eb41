package inventory

import (
	"bytes"
	"errors"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxRow   = 256 << 10
	maxCells = 16384 // as in a spreadsheet
)

var (
	errLongRow   = errors.New("the row is past the limit of 256 KiB or 16,384 cells")
	errOpenQuote = errors.New("a cell opens a double quote and does not close it")
)

// A rowReader splits CSV or TSV into rows. encoding/csv will not do: it holds a
// row of any size, and one unclosed quote costs it the rest of the file.
type rowReader struct {
	separator byte
	// rest is the text from the next row on.
	rest         []byte
	line, offset int // of rest
	cells        [][]byte
}

// A row is valid until the next one is read.
type row struct {
	cells        [][]byte
	line, offset int
	// flaw is why the cells may be cut in the wrong places.
	flaw error
}

func (r *rowReader) advance(n int) {
	r.rest, r.offset = r.rest[n:], r.offset+n
}

func (r *rowReader) all() iter.Seq[row] {
	return func(yield func(row) bool) {
		for {
			next, ok := r.next()
			if !ok || !yield(next) {
				return
			}
		}
	}
}

// next returns the next row that is not an empty line.
func (r *rowReader) next() (_ row, ok bool) {
	for lineBreak(r.rest) > 0 {
		r.advance(lineBreak(r.rest))
		r.line++
	}
	if len(r.rest) == 0 {
		return row{}, false
	}
	next := row{cells: r.cells[:0], line: r.line, offset: r.offset}
	text := r.rest[:min(len(r.rest), maxRow+1)]
	end := 0
	if bytes.HasPrefix(text, []byte(byteOrderMark)) {
		end = len(byteOrderMark)
	}
	for {
		size, closed := r.cellSize(text[end:])
		if !closed {
			next.flaw = errOpenQuote
		}
		next.cells = append(next.cells, text[end:end+size])
		end += size
		if end == len(text) || text[end] != r.separator || len(next.cells) > maxCells {
			break
		}
		end++
	}
	r.cells = next.cells
	r.line += countLineBreaks(text[:end])
	r.advance(end)
	if end > maxRow || len(next.cells) > maxCells {
		next.flaw = errLongRow // its first cells still tell whose row it is
		for len(r.rest) > 0 && lineBreak(r.rest) == 0 {
			r.advance(1)
		}
	}
	return next, true
}

// cellSize returns the length of the cell that text begins with. A quote inside
// a cell, as in 3.5", is a character like any other. So is one that opens a cell
// and is not closed, so that the mistake ends with its line.
func (r *rowReader) cellSize(text []byte) (size int, closed bool) {
	start := r.skipSpace(text, 0)
	plain := start
	for plain < len(text) && !r.endsCell(text[plain]) {
		plain++
	}
	if start == len(text) || text[start] != '"' {
		return plain, true
	}
	quote := closingQuote(text, start+1)
	if quote < 0 {
		return plain, false
	}
	if quote < plain {
		return plain, true
	}
	end := r.skipSpace(text, quote+1)
	// In a TSV, where quotes are often just text, tabs and lines between two are rows.
	swallowsRows := r.separator == '\t' && bytes.ContainsRune(text[:quote], '\t') && bytes.ContainsAny(text[:quote], "\r\n")
	if swallowsRows || end < len(text) && !r.endsCell(text[end]) {
		return plain, false
	}
	return end, true
}

func (r *rowReader) endsCell(b byte) bool { return b == r.separator || b == '\n' || b == '\r' }

func (r *rowReader) skipSpace(text []byte, i int) int {
	for i < len(text) && (text[i] == ' ' || text[i] == '\t') && text[i] != r.separator {
		i++
	}
	return i
}

// closingQuote returns where the first quote that is not doubled is, or -1.
func closingQuote(text []byte, from int) int {
	for {
		i := bytes.IndexByte(text[from:], '"')
		if i < 0 {
			return -1
		}
		from += i + 1
		if from == len(text) || text[from] != '"' {
			return from - 1
		}
		from++
	}
}

// lineBreak returns the length of the one that text begins with, if any.
// Excel for Mac ends rows with a lone CR.
func lineBreak(text []byte) int {
	switch {
	case bytes.HasPrefix(text, []byte("\r\n")):
		return 2
	case len(text) > 0 && (text[0] == '\n' || text[0] == '\r'):
		return 1
	}
	return 0
}

func countLineBreaks(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}

// cell returns a cell's text, without quotes or space around it. A short row's
// missing cells are empty.
func (r row) cell(i int) string {
	if i >= len(r.cells) {
		return ""
	}
	text := string(bytes.TrimSpace(r.cells[i]))
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		text = strings.TrimSpace(strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
	}
	if strings.Contains(text, "\r") {
		text = newlines.Replace(text)
	}
	if len(text) > utf8.RuneCountInString(text) && utf8.ValidString(text) {
		// The same word must give the same label, whichever keyboard it was typed on.
		text = strings.Map(narrow, norm.NFC.String(text))
	}
	return text
}

// narrow turns a full-width letter, digit, '-', '.' or '_' into its ASCII form.
func narrow(r rune) rune {
	ascii := r - '！' + '!'
	if r >= '！' && r <= '～' && (unicode.IsLetter(ascii) || unicode.IsDigit(ascii) || strings.ContainsRune("-._", ascii)) {
		return ascii
	}
	return r
}

const byteOrderMark = "\uFEFF"

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
