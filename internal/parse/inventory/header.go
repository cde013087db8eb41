package inventory

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/model/facts"
)

// A title and notes may stand above the header, for this many rows.
const headerWithin = 50

var errNotUTF8 = errors.New(`it is not UTF-8 text; save the file as "CSV UTF-8"`)

// A header says how to read the rows of an inventory.
type header struct {
	separator byte
	line      int
	// columns has "" for a cell that gives no name.
	columns []string
	host    int // which column
	flaw    error
}

// readHeader finds the separator and the header together, and leaves rows
// below them. The header is the first row that has the host column beside
// another, or else on its own.
func readHeader(rows *rowReader, hostColumn string) (*header, error) {
	var candidates []*header
	for least := 2; least > 0 && len(candidates) == 0; least-- {
		for _, separator := range []byte(",;\t|") {
			if h := findHeader(&rowReader{rest: rows.rest, separator: separator, line: 1}, hostColumn, least); h != nil {
				candidates = append(candidates, h)
			}
		}
	}
	if len(candidates) == 0 {
		if bytes.IndexByte(rows.rest, 0) >= 0 {
			return nil, errNotUTF8
		}
		if len(bytes.TrimSpace(rows.rest)) == 0 {
			return nil, errors.New("the file is empty")
		}
		return nil, fmt.Errorf("no header row has a column %q; name the column of host names in hostColumn", hostColumn)
	}
	h := slices.MinFunc(candidates, func(a, b *header) int { return cmp.Or(a.line-b.line, len(b.columns)-len(a.columns)) })
	if err := cmp.Or(h.flaw, h.repeated()[hostColumn]); err != nil {
		return nil, fmt.Errorf("line %d: %w", h.line, err)
	}
	rows.separator = h.separator
	for r := range rows.all() {
		if r.line == h.line {
			break
		}
	}
	return h, nil
}

// findHeader looks for a row with hostColumn and at least so many named columns.
func findHeader(rows *rowReader, hostColumn string, least int) *header {
	for range headerWithin {
		r, ok := rows.next()
		if !ok {
			break
		}
		h := &header{separator: rows.separator, line: r.line, columns: make([]string, len(r.cells)), flaw: r.flaw}
		for i := range r.cells {
			if cell := r.cell(i); cell != "" {
				h.columns[i] = facts.ColumnName(cell)
			}
		}
		h.host = slices.Index(h.columns, hostColumn)
		if h.host >= 0 && len(h.named()) >= least {
			if slices.ContainsFunc(r.cells, func(cell []byte) bool { return bytes.IndexByte(cell, 0) >= 0 }) {
				h.flaw = errNotUTF8
			}
			return h
		}
	}
	return nil
}

func (h *header) named() []string {
	return slices.DeleteFunc(slices.Clone(h.columns), func(name string) bool { return name == "" })
}

// repeated returns an error for each name that two columns have.
func (h *header) repeated() map[string]error {
	first, errs := map[string]int{}, map[string]error{}
	for i, name := range h.columns {
		switch {
		case name == "" || errs[name] != nil:
		case first[name] > 0:
			errs[name] = fmt.Errorf("columns %d and %d are both called %q", first[name], i+1, name)
		default:
			first[name] = i + 1
		}
	}
	return errs
}

// flawOf returns why a row's cells cannot be matched to the columns, or nil.
func (h *header) flawOf(r row) error {
	if r.flaw == nil && h.excess(r) > 0 {
		return fmt.Errorf("more cells than the header's %d; put a cell that contains %q in double quotes", len(h.columns), rune(h.separator))
	}
	return r.flaw
}

// excess counts a row's cells past the header's end, up to the last that is not empty.
func (h *header) excess(r row) int {
	for i := len(r.cells) - 1; i >= len(h.columns); i-- {
		if r.cell(i) != "" {
			return i + 1 - len(h.columns)
		}
	}
	return 0
}

// shortfall says that a row ends before the last named column, or is nil. Its
// last cells may be empty, but as easily one is missing and the rest have moved.
func (h *header) shortfall(r row) error {
	width := len(h.columns)
	for h.columns[width-1] == "" {
		width--
	}
	if len(r.cells) >= width {
		return nil
	}
	return fmt.Errorf("the row has %d of the header's %d cells, so its values may be in the wrong columns", len(r.cells), width)
}

// hostsOf returns the host that a row is about. In a row with too many cells,
// the name may have been pushed into any of the next few.
func (h *header) hostsOf(r row) (hosts []string) {
	last := h.host
	if h.host > 0 {
		last += h.excess(r)
	}
	for i := h.host; i <= last; i++ {
		if name := hostName(r.cell(i)); name != "" {
			hosts = append(hosts, name)
		} else if i == h.host {
			break
		}
	}
	return hosts
}

func isText(cell string) bool { return utf8.ValidString(cell) && !strings.Contains(cell, "\x00") }

func hostName(cell string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(cell)), ".")
}

func shortName(host string) string {
	short, _, _ := strings.Cut(host, ".")
	return short
}

// isAbout reports whether a row is host's, by its full or its short name.
func (h *header) isAbout(r row, host string) bool {
	return slices.ContainsFunc(h.hostsOf(r), func(name string) bool {
		return name == host || name == shortName(host) || shortName(name) == host
	})
}
