package facts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/parse/textfile"
)

const (
	maxInventory    = 16 << 20
	inventoryPrefix = Inventory + "-"
)

// ErrNoRow means that the inventory is sound and does not list this host.
var ErrNoRow = errors.New("no row for host")

// An InventoryFile is a CSV or TSV file with a row for each host.
type InventoryFile struct {
	Path, HostColumn string
	// Required are the columns in which an empty cell is a mistake, not an answer.
	Required []string
	// IgnoreMissingRow gives a host without a row no facts, in place of [ErrNoRow].
	IgnoreMissingRow bool
}

// Read returns the facts in host's row. It holds little of the file at a time,
// and a mistake in another host's row does not concern it.
func (f InventoryFile) Read(host string) Source {
	host = hostName(host)
	var source Source
	digest := sha256.New()
	modified, err := textfile.Stream(f.Path, maxInventory, func(text io.Reader) error {
		text = io.TeeReader(text, digest)
		rows := streamRows(text)
		source = f.search(rows, host)
		_, err := io.Copy(io.Discard, text) // the version is the whole file's
		return errors.Join(rows.err, err)
	})
	if err != nil {
		return unread(Inventory, err)
	}
	source.Version = Version{[sha256.Size]byte(digest.Sum(nil)), modified}
	return source
}

func (f InventoryFile) search(rows *rowReader, host string) Source {
	h, err := readHeader(rows, ColumnName(f.HostColumn))
	if err != nil {
		return Source{Name: Inventory, Err: f.wrap(err), Invalid: true}
	}
	return f.sourceOf(h, host, rows.all())
}

// sourceOf picks host's row from candidates, which are in the file's order.
func (f InventoryFile) sourceOf(h *header, host string, candidates iter.Seq[row]) Source {
	source := Source{Name: Inventory, Columns: h.named()}
	invalid := func(line int, err error) Source {
		return Source{Name: Inventory, Columns: source.Columns, Err: f.errorAt(line, err), Invalid: true}
	}
	var firstLine int
	var firstName string
	for r := range candidates {
		if !h.isAbout(r, host) {
			continue
		}
		if flaw := h.flawOf(r); flaw != nil {
			return invalid(r.line, flaw)
		}
		name := hostName(r.cell(h.host))
		if firstLine > 0 {
			return invalid(r.line, repeatedHost(host, firstLine, name == firstName))
		}
		firstLine, firstName = r.line, name
		f.readRow(&source, h, r)
	}
	if firstLine == 0 && !f.IgnoreMissingRow {
		source.Err = f.wrap(fmt.Errorf("%w %q", ErrNoRow, host))
	}
	return source
}

// readRow gives source a row's facts. A bad cell leaves only its own in doubt.
func (f InventoryFile) readRow(source *Source, h *header, r row) {
	source.Facts, source.Doubts = map[string]Fact{}, map[string]string{}
	where := fmt.Sprintf("%s:%d", validText(filepath.Base(f.Path)), r.line)
	repeated, required := h.repeated(), f.required()
	for i, column := range h.columns {
		name, cell := inventoryPrefix+column, r.cell(i)
		switch err := checkCell(column, cell, required); {
		case column == "":
		case repeated[column] != nil:
			source.Doubts[name] = f.errorAt(h.line, repeated[column]).Error()
		case err != nil:
			source.Doubts[name] = f.errorAt(r.line, err).Error()
		case cell != "":
			source.Facts[name] = Fact{Value: cell, Where: where}
		}
	}
	if err := h.shortfall(r); err != nil {
		source.Notes = []string{fmt.Sprintf("%s: %v", where, err)}
	}
}

func (f InventoryFile) required() []string {
	names := make([]string, len(f.Required))
	for i, column := range f.Required {
		names[i] = ColumnName(column)
	}
	return names
}

func checkCell(column, cell string, required []string) error {
	switch {
	case column == "":
	case cell == "" && slices.Contains(required, column):
		return fmt.Errorf("the required column %q is empty", column)
	case !isText(cell):
		return fmt.Errorf("column %q: %w", column, errNotUTF8)
	}
	return nil
}

func repeatedHost(host string, firstLine int, sameName bool) error {
	if sameName {
		return fmt.Errorf("host %.80q appears twice, here and on line %d", host, firstLine)
	}
	return fmt.Errorf("host %.80q appears twice, by full or short name, here and on line %d", host, firstLine)
}

func (f InventoryFile) wrap(err error) error { return fmt.Errorf("read %s: %w", f.Path, err) }

func (f InventoryFile) errorAt(line int, err error) error {
	return fmt.Errorf("read %s: line %d: %w", f.Path, line, err)
}

// MissingColumn returns an error for an inventory fact that the header has no
// column for. That is a mistake, where an empty cell is an answer.
func (s Set) MissingColumn(fact string) error {
	name, ok := strings.CutPrefix(fact, inventoryPrefix)
	if !ok {
		return nil
	}
	return missingColumn(name, s[Inventory].Columns)
}

func missingColumn(name string, columns []string) error {
	if len(columns) == 0 || slices.Contains(columns, name) {
		return nil
	}
	return fmt.Errorf("the inventory has no column %q; %s", name, suggest.Hint(name, columns))
}
