package inventory

import (
	"cmp"
	"hash/maphash"
	"io/fs"
	"slices"
	"sort"
	"sync"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/textfile"
)

// A Table is a whole inventory. Its methods may be called concurrently.
type Table struct {
	file    inventoryFile
	version facts.Version
	text    []byte
	header  *header
	body    place // the first row's

	// index is in order of hash. At 12 bytes a row, it suits a file of millions.
	index func() []place
	seed  maphash.Seed

	mu sync.Mutex
	// distinct has checkDistinct's answers, by column and cell, since a fleet repeats few cells.
	distinct map[[2]string]error
}

// A place is where a row starts, and the hash of a name that it answers to.
type place struct {
	hash         uint32
	offset, line int32
}

// Load reads an inventory. It fails only if no host could use the file.
func Load(files fs.FS, settings facts.InventoryFile) (*Table, error) {
	f := inventoryFile(settings)
	f.Required = nil
	for _, column := range settings.Required {
		f.Required = append(f.Required, facts.ColumnName(column))
	}
	text, err := textfile.Read(files, f.Path, maxInventory)
	if err != nil {
		return nil, err
	}
	rows := &rowReader{rest: text, line: 1}
	h, err := readHeader(rows, facts.ColumnName(f.HostColumn))
	if err != nil {
		return nil, f.wrap(err)
	}
	t := &Table{
		file: f, version: facts.VersionOf(text), text: text, header: h, seed: maphash.MakeSeed(), distinct: map[[2]string]error{},
		body: place{offset: int32(rows.offset), line: int32(rows.line)},
	}
	t.index = sync.OnceValue(t.makeIndex)
	return t, nil
}

func (t *Table) makeIndex() []place {
	index := make([]place, 0, countLineBreaks(t.text))
	for r := range t.from(t.body).all() {
		for _, host := range t.header.hostsOf(r) {
			index = append(index, place{t.hash(host), int32(r.offset), int32(r.line)})
			if short := shortName(host); short != host {
				index = append(index, place{t.hash(short + "."), int32(r.offset), int32(r.line)})
			}
		}
	}
	slices.SortFunc(index, func(a, b place) int { return cmp.Or(cmp.Compare(a.hash, b.hash), byOffset(a, b)) })
	return index
}

// Source returns the facts in host's row, as [Read] does.
func (t *Table) Source(host string) facts.Source {
	host = hostName(host)
	places := slices.Concat(t.find(host), t.find(shortName(host)), t.find(host+"."))
	slices.SortFunc(places, byOffset)
	places = slices.CompactFunc(places, func(a, b place) bool { return a.offset == b.offset })
	return t.sourceOf(host, func(yield func(row) bool) {
		for _, p := range places {
			if !yield(t.rowAt(p)) {
				return
			}
		}
	})
}

func byOffset(a, b place) int { return cmp.Compare(a.offset, b.offset) }

func (t *Table) hash(key string) uint32 { return uint32(maphash.String(t.seed, key)) }

// find returns the rows that may have a host name. A short name and a dot
// stands for the full names that begin so.
func (t *Table) find(key string) []place {
	index, hash := t.index(), t.hash(key)
	first := sort.Search(len(index), func(i int) bool { return index[i].hash >= hash })
	end := sort.Search(len(index), func(i int) bool { return index[i].hash > hash })
	return index[first:end]
}

func (t *Table) from(p place) *rowReader {
	return &rowReader{separator: t.header.separator, rest: t.text[p.offset:], offset: int(p.offset), line: int(p.line)}
}

func (t *Table) rowAt(p place) row {
	r, _ := t.from(p).next()
	return r
}
