// Package inventory reads a CSV or TSV file with a row for each host.
package inventory

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

const maxInventory = 16 << 20

type inventoryFile facts.InventoryFile

// Read returns the facts in host's row. A mistake in another host's row does not concern it.
func Read(files fs.FS, settings facts.InventoryFile, host string) facts.Source {
	t, err := Load(files, settings)
	if err != nil {
		return facts.Unread(facts.Inventory, err)
	}
	return t.sourceOf(hostName(host), t.from(t.body).all()) // for one host, an index costs more than it saves
}

// sourceOf picks host's row from candidates, which are in the file's order.
func (t *Table) sourceOf(host string, candidates iter.Seq[row]) facts.Source {
	f, h := t.file, t.header
	source := facts.Source{Name: facts.Inventory, Columns: h.named(), Version: t.version}
	invalid := func(line int, err error) facts.Source {
		return facts.Source{Name: facts.Inventory, Columns: source.Columns, Version: t.version, Err: f.errorAt(line, err), Invalid: true}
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
		t.readRow(&source, r)
	}
	if firstLine == 0 && !f.IgnoreMissingRow {
		source.Err = f.wrap(fmt.Errorf("%w %q", facts.ErrNoRow, host))
	}
	return source
}

// readRow gives source a row's facts. A bad cell leaves only its own in doubt.
func (t *Table) readRow(source *facts.Source, r row) {
	f, h := t.file, t.header
	source.Facts, source.Doubts = map[string]facts.Fact{}, map[string]string{}
	where := fmt.Sprintf("%s:%d", strings.ToValidUTF8(filepath.Base(f.Path), "\uFFFD"), r.line)
	repeated := h.repeated()
	for i, column := range h.columns {
		name, cell := facts.InventoryPrefix+column, r.cell(i)
		switch err := cmp.Or(checkCell(column, cell, f.Required), t.checkDistinct(i, cell)); {
		case column == "":
		case repeated[column] != nil:
			source.Doubts[name] = f.errorAt(h.line, repeated[column]).Error()
		case err != nil:
			source.Doubts[name] = f.errorAt(r.line, err).Error()
		case isNull(cell):
			source.Notes = append(source.Notes, fmt.Sprintf("%s: %v", where, takenForEmpty(column, cell)))
		case cell != "":
			source.Facts[name] = facts.Fact{Value: cell, Where: where}
		}
	}
	if err := h.shortfall(r); err != nil {
		source.Notes = append(source.Notes, fmt.Sprintf("%s: %v", where, err))
	}
	source.Notes = source.Notes[:min(len(source.Notes), maxNotes)]
}

func checkCell(column, cell string, required []string) error {
	switch {
	case column == "":
	case (cell == "" || isNull(cell)) && slices.Contains(required, column):
		return fmt.Errorf("the required column %q is empty", column)
	case !isText(cell):
		return fmt.Errorf("column %q: %w", column, errNotUTF8)
	case slices.Contains(formulaErrors, cell):
		return fmt.Errorf("column %q has %s, a spreadsheet's word for a formula that failed", column, cell)
	}
	return nil
}

// checkDistinct refuses a cell that a label could not tell from another in its
// column, for want of some letters. That would put two sites in one zone.
func (t *Table) checkDistinct(column int, cell string) error {
	name := t.header.columns[column]
	if !slices.Contains(t.file.LabelColumns, name) || !losesLetters(cell) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key, safe := [2]string{name, cell}, plan.LabelSafe(cell)
	if err, checked := t.distinct[key]; checked {
		return err
	}
	t.distinct[key] = nil
	for r := range t.from(t.body).all() {
		if other := r.cell(column); other != cell && plan.LabelSafe(other) == safe && hostName(r.cell(t.header.host)) != "" {
			t.distinct[key] = sameLabel(name, cell, writtenCell{other, r.line})
			break
		}
	}
	return t.distinct[key]
}

var (
	// nulls are what databases, scripts and asset systems export for an empty
	// cell. Letter case counts, so that a person can still write "none".
	nulls         = strings.Fields(`NULL null \N None NaN nan <NA> #N/A NoObject &mdash; &nbsp; —`)
	formulaErrors = strings.Fields("#DIV/0! #ERROR! #NAME? #NULL! #NUM! #REF! #SPILL! #VALUE!")
)

func isNull(cell string) bool { return slices.Contains(nulls, cell) }

func takenForEmpty(column, cell string) error {
	return fmt.Errorf("column %q: %q is taken for an empty cell", column, cell)
}

func repeatedHost(host string, firstLine int, sameName bool) error {
	if sameName {
		return fmt.Errorf("host %.80q appears twice, here and on line %d", host, firstLine)
	}
	return fmt.Errorf("host %.80q appears twice, by full or short name, here and on line %d", host, firstLine)
}

func (f inventoryFile) wrap(err error) error { return fmt.Errorf("read %s: %w", f.Path, err) }

func (f inventoryFile) errorAt(line int, err error) error {
	return fmt.Errorf("read %s: line %d: %w", f.Path, line, err)
}
