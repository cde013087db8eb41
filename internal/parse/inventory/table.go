package inventory

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sort"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/pkg/plan"
)

// A Table is a whole inventory, for commands that ask about many hosts. Its
// methods may be called concurrently.
type Table struct {
	file    inventoryFile
	version facts.Version
	text    []byte
	header  *header
	body    place // the first row's

	// index is in order of hash. At 12 bytes a row, it suits a file of millions.
	index []place
	seed  maphash.Seed
}

// A place is where a row starts, and the hash of a name that it answers to.
type place struct {
	hash         uint32
	offset, line int32
}

// Load reads the whole inventory. It fails only if no host could use the file.
func Load(settings facts.InventoryFile) (*Table, error) {
	f := inventoryFile(settings)
	file, err := textfile.Read(f.Path, maxInventory)
	if err != nil {
		return nil, err
	}
	// The header is sought in as much of the file as Read sees at first.
	rows := streamRows(bytes.NewReader(file.Text))
	h, err := readHeader(rows, facts.ColumnName(f.HostColumn))
	if err != nil {
		return nil, f.wrap(err)
	}
	t := &Table{
		file: f, version: facts.VersionOf(file), text: file.Text, header: h, seed: maphash.MakeSeed(),
		body: place{offset: int32(rows.offset), line: int32(rows.line)},
	}
	t.index = make([]place, 0, countLineBreaks(t.text))
	var hosts []string
	for r := range t.from(t.body).all() {
		hosts = h.hostsOf(r, hosts[:0])
		for _, host := range hosts {
			t.index = append(t.index, place{t.hash(host), int32(r.offset), int32(r.line)})
			if short := shortName(host); short != host {
				t.index = append(t.index, place{t.hash(short + "."), int32(r.offset), int32(r.line)})
			}
		}
	}
	slices.SortFunc(t.index, func(a, b place) int { return cmp.Or(cmp.Compare(a.hash, b.hash), byOffset(a, b)) })
	return t, nil
}

// Version returns the file's version.
func (t *Table) Version() facts.Version { return t.version }

// Source returns what [inventoryFile.Read] does.
func (t *Table) Source(host string) facts.Source {
	host = hostName(host)
	places := slices.Concat(t.find(host), t.find(shortName(host)), t.find(host+"."))
	slices.SortFunc(places, byOffset)
	places = slices.CompactFunc(places, func(a, b place) bool { return a.offset == b.offset })
	source := t.file.sourceOf(t.header, host, func(yield func(row) bool) {
		for _, p := range places {
			if !yield(t.rowAt(p)) {
				return
			}
		}
	})
	source.Version = t.version
	return source
}

func byOffset(a, b place) int { return cmp.Compare(a.offset, b.offset) }

func (t *Table) hash(key string) uint32 { return uint32(maphash.String(t.seed, key)) }

// find returns the rows that may have a host name. A short name and a dot
// stands for the full names that begin so.
func (t *Table) find(key string) []place {
	hash := t.hash(key)
	first := sort.Search(len(t.index), func(i int) bool { return t.index[i].hash >= hash })
	end := sort.Search(len(t.index), func(i int) bool { return t.index[i].hash > hash })
	return t.index[first:end]
}

func (t *Table) from(p place) *rowReader {
	return &rowReader{separator: t.header.separator, rest: t.text[p.offset:], offset: int(p.offset), line: int(p.line)}
}

func (t *Table) rowAt(p place) row {
	r, _ := t.from(p).next()
	return r
}

// Problems returns the first of the mistakes anywhere in the file. An error
// holds some host's keys. A warning is about what may not be meant, such as a
// cell in one of labelColumns that a label cannot hold.
func (t *Table) Problems(labelColumns []string) (errs, warnings []error) {
	r := review{Table: t, required: t.file.required(), labels: map[int]*labelColumn{}}
	r.checkHeader()
	for _, name := range labelColumns {
		name = facts.ColumnName(name)
		if i := slices.Index(t.header.columns, name); i >= 0 && name != "" {
			r.labels[i] = &labelColumn{name: name, seen: map[string]bool{}, first: map[string]writtenCell{}}
		}
	}
	for row := range t.from(t.body).all() {
		r.checkRow(row)
	}
	return r.errs.close(t.file, "errors"), r.warnings.close(t.file, "warnings")
}

// A review is one pass over a table for its problems.
type review struct {
	*Table
	required       []string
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
	for _, name := range r.required {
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
		if i >= len(row.cells) && len(r.required) == 0 {
			break
		}
		cell := row.cell(i)
		err := checkCell(column, cell, r.required)
		fail(err)
		if labels := r.labels[i]; labels != nil && err == nil && cell != "" {
			warn(labels.check(writtenCell{cell, row.line}))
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
func (c *labelColumn) check(cell writtenCell) error {
	if c.seen[cell.text] {
		return nil
	}
	c.seen[cell.text] = true
	safe := plan.LabelSafe(cell.text)
	if safe == "" {
		return fmt.Errorf("column %q: %.80q has no ASCII letter or digit, so it cannot be a label's value", c.name, cell.text)
	}
	if other, taken := c.first[safe]; taken {
		return fmt.Errorf("column %q: %.80q and %.80q on line %d are both %q in a label", c.name, cell.text, other.text, other.line, safe)
	}
	c.first[safe] = cell
	if letters(safe) < letters(cell.text) {
		return fmt.Errorf("column %q: %.80q is %q in a label, which has at most %d characters, all ASCII", c.name, cell.text, safe, content.LabelValueMaxLength)
	}
	return nil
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
