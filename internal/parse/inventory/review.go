package inventory

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// Problems returns the first of the mistakes anywhere in the file. An error
// holds some host's keys. A warning is about what may not be meant, such as a
// cell that a label cannot hold.
func (t *Table) Problems() (errs, warnings []error) {
	r := review{Table: t, labels: map[int]*labelColumn{}}
	r.checkHeader()
	for _, name := range t.file.LabelColumns {
		if i := slices.Index(t.header.columns, name); i >= 0 && name != "" {
			r.labels[i] = &labelColumn{name: name, seen: map[string]bool{}, first: map[string]writtenCell{}}
		}
	}
	for row := range t.from(t.body).all() {
		r.checkRow(row)
	}
	if len(t.index()) == 0 {
		r.warnings.add(t.file, t.header.line, errors.New("no row below the header names a host, as after a failed export"))
	}
	return r.errs.close(t.file, "errors"), r.warnings.close(t.file, "warnings")
}

// A review is one pass over a table for its problems.
type review struct {
	*Table
	labels         map[int]*labelColumn
	errs, warnings problems
}

// problems keeps the first few, since one mistake can spoil every row.
type problems struct {
	first []error
	more  int
}

func (p *problems) add(file inventoryFile, line int, err error) {
	switch {
	case err == nil:
	case len(p.first) < maxNotes:
		p.first = append(p.first, file.errorAt(line, err))
	default:
		p.more++
	}
}

func (p *problems) close(file inventoryFile, kind string) []error {
	if p.more > 0 {
		return append(p.first, file.wrap(fmt.Errorf("%d more %s are not shown", p.more, kind)))
	}
	return p.first
}

func (r *review) checkHeader() {
	repeated := r.header.repeated()
	for _, name := range slices.Sorted(maps.Keys(repeated)) {
		r.errs.add(r.file, r.header.line, repeated[name])
	}
	for _, name := range r.file.Required {
		r.errs.add(r.file, r.header.line, facts.CheckColumn(name, r.header.named()))
	}
}

func (r *review) checkRow(row row) {
	fail := func(err error) { r.errs.add(r.file, row.line, err) }
	warn := func(err error) { r.warnings.add(r.file, row.line, err) }
	host := hostName(row.cell(r.header.host))
	if host == "" {
		fail(row.flaw)
		if len(row.cells) <= r.header.host && len(row.cells) > 1 && row.cell(0) != "" { // its host may be among them
			warn(r.header.shortfall(row))
		}
		return
	}
	if flaw := r.header.flawOf(row); flaw != nil {
		fail(flaw)
		return
	}
	if line := r.lineOf(host, row.offset); line > 0 {
		fail(repeatedHost(host, line, true))
	}
	if short := shortName(host); short != host {
		if line := r.lineOf(short, len(r.text)); line > 0 {
			warn(repeatedHost(short, line, false))
		}
	}
	warn(r.header.shortfall(row))
	for i, column := range r.header.columns {
		if i >= len(row.cells) && len(r.file.Required) == 0 {
			break
		}
		cell := row.cell(i)
		err := checkCell(column, cell, r.file.Required)
		fail(err)
		if labels := r.labels[i]; labels != nil && err == nil && cell != "" {
			warning, err := labels.check(writtenCell{cell, row.line})
			warn(warning)
			fail(err)
		}
	}
}

// lineOf returns the line of host's first row, if it starts before an offset, or 0.
func (t *Table) lineOf(host string, before int) int {
	for _, p := range t.find(host) {
		if int(p.offset) >= before {
			break
		}
		if hostName(t.rowAt(p).cell(t.header.host)) == host {
			return int(p.line)
		}
	}
	return 0
}

// A labelColumn follows what the cells of a column become in a label.
type labelColumn struct {
	name string
	seen map[string]bool
	// first has the first cell that gave each label value.
	first map[string]writtenCell
}

type writtenCell struct {
	text string
	line int
}

// check says, once for each text, what a label would lose of a cell.
func (c *labelColumn) check(cell writtenCell) (warning, err error) {
	if c.seen[cell.text] {
		return nil, nil
	}
	c.seen[cell.text] = true
	safe := plan.LabelSafe(cell.text)
	switch other, taken := c.first[safe]; {
	case isNull(cell.text):
		return takenForEmpty(c.name, cell.text), nil
	case safe == "":
		return fmt.Errorf("column %q: %.80q has no ASCII letter or digit, so it cannot be a label's value", c.name, cell.text), nil
	case taken && (losesLetters(cell.text) || losesLetters(other.text)):
		return nil, sameLabel(c.name, cell.text, other)
	case taken:
		return sameLabel(c.name, cell.text, other), nil
	}
	c.first[safe] = cell
	if losesLetters(cell.text) {
		return fmt.Errorf("column %q: %.80q is %q in a label, which has at most %d characters, all ASCII", c.name, cell.text, safe, content.LabelValueMaxLength), nil
	}
	return nil, nil
}

func sameLabel(column, cell string, other writtenCell) error {
	return fmt.Errorf("column %q: %.80q and %.80q on line %d are both %q in a label", column, cell, other.text, other.line, plan.LabelSafe(cell))
}

// losesLetters reports whether a label would keep some of a cell's letters, and not all.
func losesLetters(cell string) bool {
	kept := letters(plan.LabelSafe(cell))
	return kept > 0 && kept < letters(cell)
}

// letters counts letters, digits and accents.
func letters(text string) (n int) {
	for _, r := range text {
		if unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) {
			n++
		}
	}
	return n
}

// maxNotes is where a list of problems stops being of use.
const maxNotes = 20
