package inventory

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/textfile"
)

func inventory(t *testing.T, text string) string {
	t.Helper()
	return filepath.Join(tree{"hosts.csv": text}.write(t), "hosts.csv")
}

func utf16(ascii string) string {
	return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00"
}

// Each says that n1 is in the rack r1 and nothing more.
var spreadsheets = map[string]struct {
	text string
	line int
}{
	"plain":                           {"host,rack\nn0,r0\nn1,r1\n", 3},
	"no last newline":                 {"rack,host\nr1,n1", 2},
	"BOM and CRLF":                    {"\xef\xbb\xbf\"host\",rack\r\nn1,r1\r\n", 2},
	"CR":                              {"host,rack\rn0,r0\rn1,r1\r", 3},
	"CR with a newline in a cell":     {"host,rack\rn0,\"a\nb\"\rn1,r1\r", 4},
	"UTF-16":                          {utf16("host\track\r\nn1\tr1\r\n"), 2},
	"semicolons":                      {"host;rack;kW, peak\nn0;r0;1,5\nn1;r1;\n", 3},
	"a sep line":                      {"sep=;\nhost;rack\nn1;r1\n", 3},
	"tabs and an empty cell":          {"host\tzone\track\nn1\t\tr1\n", 2},
	"tabs and an unquoted inch mark":  {"host\track\tdisk\nn0\tr0\t3.5\" SAS\nn1\tr1\t\n", 3},
	"letter case and spaces":          {" Host , RACK\n N1 , \"r1\"\n", 2},
	"empty rows and cells":            {"host,rack,zone,,\n,,,,\n\n,spare\nn1,r1, ,x,\n,,,,\n", 5},
	"full-width letters":              {"ｈｏｓｔ,rack\nｎ１,ｒ１\n", 2},
	"a short row":                     {"host,rack,zone\nn1,r1\n", 2},
	"a title":                         {"Our 19\" racks, by host\n\n,\nhost,rack\nn1,r1\n", 5},
	"a title like the host column":    {"# Host;;\nhost;rack;\nn1;r1;\n", 3},
	"a BOM below a blank line":        {"\r\n\xef\xbb\xbf\"host\",\"rack\"\r\nn1,r1\r\n", 3},
	"an unquoted inch mark":           {"host,rack,disk\nn0,r0,3.5\" SAS\nn1,r1,\n", 3},
	"space after a quote":             {"host,rack\n\"n1\" ,\"r1\" \n", 2},
	"another host twice":              {"host,rack\npanel,a\nn1,r1\npanel,b\n", 3},
	"another row with too many cells": {"host,rack\nn0,row 1, left\nn1,r1\n", 3},
	"another row with an open quote":  {"host,rack\nn0,\"r0\nn1,r1\nn2,\"r2\"\n", 3},
	"another row in Latin-1":          {"host,rack\nn0,Z\xfcrich\nn1,r1\n", 3},
	"a repeated column":               {"host,note,rack,Note\nn1,a,r1,b\n", 2},
	"quotes":                          {"host,rack\nn0,\"a,\"\"b\"\"\nn1,c\"\nn1,r1\n", 4},
}

func TestInventoryIsReadAsSpreadsheetsSaveIt(t *testing.T) {
	for name, tc := range spreadsheets {
		got := Read(hostfs.OS, facts.InventoryFile{Path: inventory(t, tc.text), HostColumn: "Host"}, "n1")
		where := fmt.Sprintf("hosts.csv:%d", tc.line)
		want := map[string]facts.Fact{"inventory-rack": {Value: "r1", Where: where}}
		delete(got.Facts, "inventory-host")
		if diff := cmp.Diff(want, got.Facts); diff != "" || got.Err != nil {
			t.Errorf("%s: error %v; facts (-want +got):\n%s", name, got.Err, diff)
		}
	}
}

func TestColumnsAreNamedForUseInRules(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"Host Name,Power (kW),Owner\nN1,\"1,5\",Zoë\n": {"inventory-host_name": "N1", "inventory-power_kw": "1,5", "inventory-owner": "Zoë"},
		"host name\nn1\n":     {"inventory-host_name": "n1"},
		"host name;;\nn1;;\n": {"inventory-host_name": "n1"},
	} {
		got := Read(hostfs.OS, facts.InventoryFile{Path: inventory(t, text), HostColumn: "host name"}, "n1")
		if diff := cmp.Diff(want, valuesOf(got.Facts)); diff != "" {
			t.Errorf("%q: error %v; facts (-want +got):\n%s", text, got.Err, diff)
		}
	}
}

func TestHostsMatchByFullOrShortName(t *testing.T) {
	for _, tc := range []struct {
		row, host string
		match     bool
	}{
		{"N1.Example.com.", "n1.example.com", true},
		{"n1", "N1.example.com", true},
		{"n1.example.com", "n1", true},
		{"n1.example.org", "n1.example.com", false},
		{"n10", "n1", false},
	} {
		got := Read(hostfs.OS, facts.InventoryFile{Path: inventory(t, "host,rack\n"+tc.row+",r1\n"), HostColumn: "host"}, tc.host)
		if (got.Err == nil) != tc.match || !tc.match && (!errors.Is(got.Err, facts.ErrNoRow) || got.Invalid) {
			t.Errorf("row %s, host %s: error %v, invalid %v", tc.row, tc.host, got.Err, got.Invalid)
		}
	}
}

var brokenInventories = map[string]string{
	"":                                 "the file is empty",
	"name,rack\nn1,r1\n":               `no header row has a column "host"`,
	"host,rack\nn1,a\nn2,b\nN1,c\n":    `line 4: host "n1" appears twice, here and on line 2`,
	"host,rack\nn1,a\nn1.example,c\n":  `line 3: host "n1" appears twice, by full or short name, here and on line 2`,
	"host,rack,Host\nn1,a,b\n":         `line 1: columns 1 and 3 are both called "host"`,
	"host,\"rack\nn1,a\n":              "line 1: a cell opens a double quote",
	"host,rack\nn1,row 1, left\n":      "line 2: more cells than the header's 2",
	"rack,host\nrow 1, left,n1\n":      "line 2: more cells than the header's 2",
	"host,rack\nn1,\"r1\nn2,r2\n":      "line 2: a cell opens a double quote",
	"host,rack,zone\nn1,\"r1,\"z\"\n":  "line 2: a cell opens a double quote",
	"host\track\nn1\t\"r1\nn2\t19\"\n": "line 2: a cell opens a double quote",
	"PK\x03\x04\x00\x00host,rack\nn1,": "not UTF-8",
	"\n" + utf16("host,rack\nn1,r1\n"): "not UTF-8",
}

func TestABrokenInventorySaysWhereAndGivesNoFacts(t *testing.T) {
	for text, want := range brokenInventories {
		path := inventory(t, text)
		got := Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host"}, "n1")
		if got.Err == nil || !strings.Contains(got.Err.Error(), want) || !strings.Contains(got.Err.Error(), path) || !got.Invalid || len(got.Facts) > 0 {
			t.Errorf("%q: error %v, invalid %v, facts %v; want %q", text, got.Err, got.Invalid, got.Facts, want)
		}
	}
}

func TestAnInventoryPastItsLimitIsInvalidAndAMissingOneIsNot(t *testing.T) {
	path := inventory(t, "host,rack\nn1,r1\n")
	if err := os.Truncate(path, 16<<20+1); err != nil {
		t.Fatal(err)
	}
	if got := Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host"}, "n1"); !errors.Is(got.Err, textfile.ErrTooLarge) || !strings.Contains(got.Err.Error(), "16 MiB") || !got.Invalid {
		t.Errorf("too large: error %v, invalid %v", got.Err, got.Invalid)
	}
	if got := Read(hostfs.OS, facts.InventoryFile{Path: path + ".missing", HostColumn: "host"}, "n1"); !errors.Is(got.Err, fs.ErrNotExist) || got.Invalid {
		t.Errorf("missing: error %v, invalid %v", got.Err, got.Invalid)
	}
}

func TestALargeInventoryLeavesOneRowInMemory(t *testing.T) {
	var text strings.Builder
	text.WriteString("host,rack,owner\n")
	for i := range 50_000 {
		fmt.Fprintf(&text, "n%d,r%d,the team that looks after machine %[1]d\n", i, i/40)
	}
	path := inventory(t, text.String())
	text.Reset()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // pools take two
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}

	before := heap()
	got := Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host"}, "n49999")
	if kept := heap() - before; kept > 256<<10 {
		t.Errorf("%d KiB stay in memory", kept>>10)
	}
	if fact := got.Facts["inventory-rack"]; fact != (facts.Fact{Value: "r1249", Where: "hosts.csv:50001"}) {
		t.Errorf("rack = %+v, error %v", fact, got.Err)
	}
}

func TestABadCellCostsOnlyItsOwnFact(t *testing.T) {
	path := inventory(t, "host,rack,zone,spare,city,note,Note\nn1,,z1,,Z\xfcrich,a,b\n")
	set := facts.Set{facts.Inventory: Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host", Required: []string{"Rack", "zone", "row"}}, "n1")}
	for column, want := range map[string]string{
		"rack": `line 2: the required column "rack" is empty`, "row": `no column "row"`, "city": "not UTF-8", "note": "columns 6 and 7", "zone": "", "spare": "",
	} {
		_, found, doubt := set.Lookup("inventory-" + column)
		if found != (column == "zone") || !strings.Contains(doubt, want) || (doubt == "") != (want == "") {
			t.Errorf("%s: found %v, doubt %q; want %q", column, found, doubt, want)
		}
	}
}

func TestAMissingRowCanBeIgnored(t *testing.T) {
	file := facts.InventoryFile{Path: inventory(t, "host,rack\nn2,r2\n"), HostColumn: "host", Required: []string{"rack"}, IgnoreMissingRow: true}
	set := facts.Set{facts.Inventory: Read(hostfs.OS, file, "n1")}
	if _, found, doubt := set.Lookup("inventory-rack"); found || doubt != "" {
		t.Errorf("found %v, doubt %q", found, doubt)
	}
	if got, want := set[facts.Inventory].Version.Hash(), fmt.Sprintf("%.6x", sha256.Sum256([]byte("host,rack\nn2,r2\n"))); got != want {
		t.Errorf("the hash is %s, and sha256sum begins %s", got, want)
	}
}

func TestProblemsAreFoundAnywhereInTheFile(t *testing.T) {
	for _, tc := range []struct {
		text           string
		errs, warnings []string
	}{
		{text: "host,rack,site,\nn1,Row 1,a\nn2,Row 1,\n,,\n,,spare\nn3.a,r,\nn3.b,r,\n"},
		{text: "host,rack\nn1,a\nn2,b\n\nN2.,c\n", errs: []string{`line 5: host "n2" appears twice, here and on line 3`}},
		{text: "host,rack\nn1.example,a\nn1,b\n", warnings: []string{`line 2: host "n1" appears twice, by full or short name, here and on line 3`}},
		{text: "host,rack\nn1,\nn2, \n", errs: []string{`line 2: the required column "rack" is empty`, "line 3"}},
		{text: "host,rakc\nn1,a\nn2,b\n", errs: []string{`line 1: the inventory has no column "rack"; did you mean "rakc"?`}},
		{text: "host,rack\n,r\n", warnings: []string{"line 1: no row below the header names a host"}},
		{text: "host,rack\nn1,Zo\u00eb\nn2,Zoe\u0308\n", warnings: []string{`line 2: column "rack": "Zoë" is "Zo"`}},
		{text: "host,rack,a,A\nn1,r,,\n", errs: []string{"line 1: columns 3 and 4"}},
		{text: "host,rack\nn1,a,b\nn2,\"a\nn3,\xfc\n", errs: []string{"line 2: more cells", "line 3: a cell opens", `line 4: column "rack": it is not UTF-8`}},
		{text: "host,rack,site,owner\nn1,a,b\n", warnings: []string{"line 2: the row has 3 of the header's 4 cells"}},
		{
			text: "host,site,rack,owner\nn1,北京,东1,张\nn2,上海,西1,李\nn3,北京,东1,王\n",
			errs: []string{`line 3: column "rack": "西1" and "东1" on line 2 are both "1" in a label`},
			warnings: []string{
				`line 2: column "site": "北京" has no ASCII letter`, `line 2: column "rack": "东1" is "1" in a label`,
				`line 3: column "site": "上海"`,
			},
		},
		{text: "host,rack\nn1,a b\nn2,a/b\nn3," + strings.Repeat("x", 64), warnings: []string{`are both "a_b"`, "at most 63"}},
		{text: "host,rack\n" + strings.Repeat("n1,a\n", 101), errs: append(slices.Repeat([]string{"twice"}, maxNotes), "80 more errors")},
	} {
		table, err := Load(hostfs.OS, facts.InventoryFile{Path: inventory(t, tc.text), HostColumn: "host", Required: []string{"rack"}, LabelColumns: []string{"site", "rack"}})
		if err != nil {
			t.Fatal(err)
		}
		errs, warnings := table.Problems()
		says := func(err error, want string) bool { return strings.Contains(err.Error(), want) }
		if !slices.EqualFunc(errs, tc.errs, says) || !slices.EqualFunc(warnings, tc.warnings, says) {
			t.Errorf("%q:\nerrors %q, want %q\nwarnings %q, want %q", tc.text, errs, tc.errs, warnings, tc.warnings)
		}
	}
}

func TestARowPastItsLimitCostsOnlyItsHostAndLittleMemory(t *testing.T) {
	for _, filler := range []string{",", "x"} {
		file := facts.InventoryFile{Path: inventory(t, "host,rack\r\nn0,"+strings.Repeat(filler, 4_000_000)+"\r\nn1,r1\r\n"), HostColumn: "host"}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := Read(hostfs.OS, file, "n1")
		runtime.ReadMemStats(&after)
		if fact, allocated := got.Facts["inventory-rack"], after.TotalAlloc-before.TotalAlloc; fact.Where != "hosts.csv:3" || allocated > 12<<20 { // the race detector doubles the copy of the file
			t.Errorf("n1: %+v, error %v, after allocating %d MiB", fact, got.Err, allocated>>20)
		}
		if err := Read(hostfs.OS, file, "n0").Err; err == nil || !strings.Contains(err.Error(), "line 2: the row is past the limit of 256 KiB") {
			t.Errorf("n0: %v", err)
		}
	}
}

func TestRowsAreReadAsEncodingCSVWritesThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`(["a,;é]([ \n"a,]{0,4}["a,])?)?`), 2, 4), 1, 5).Draw(t, "rows")
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(want); err != nil {
			t.Fatal(err)
		}
		var got [][]string
		for r := range (&rowReader{separator: ',', rest: text.Bytes()}).all() {
			cells := make([]string, len(r.cells))
			for i := range cells {
				cells[i] = r.cell(i)
			}
			if got = append(got, cells); r.flaw != nil {
				t.Error(r.flaw)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text.String(), diff)
		}
	})
}

func FuzzInventory(f *testing.F) {
	for _, tc := range spreadsheets {
		f.Add(tc.text)
	}
	for text := range brokenInventories {
		f.Add(text)
	}
	file := facts.InventoryFile{Path: filepath.Join(f.TempDir(), "hosts.csv"), HostColumn: "host", Required: []string{"rack"}, LabelColumns: []string{"rack"}}
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(file.Path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		source := Read(hostfs.OS, file, "n1")
		if host, ok := source.Facts["inventory-host"]; ok && shortName(hostName(host.Value)) != "n1" {
			t.Errorf("it gave the row of %q", host.Value)
		}
		for name, fact := range source.Facts {
			if column := strings.TrimPrefix(name, "inventory-"); column == "" || facts.ColumnName(column) != column || fact.Value == "" || !isText(fact.Value) {
				t.Errorf("it gave the fact %q=%q", name, fact.Value)
			}
		}
		table, err := Load(hostfs.OS, file)
		if err != nil {
			if source.Err == nil || source.Err.Error() != err.Error() {
				t.Errorf("Load fails with %v, and Read with %v", err, source.Err)
			}
			return
		}
		if other := table.Source("n1"); !other.Equal(source) {
			t.Errorf("the table gives %+v, and Read %+v", other, source)
		}
		if errs, _ := table.Problems(); len(errs) == 0 && len(source.Doubts) > 0 {
			t.Errorf("the file has no errors, and yet %v", source.Doubts)
		}
	})
}

func TestAnExportsWordForNothingIsAnEmptyCell(t *testing.T) {
	file := facts.InventoryFile{Path: "hosts.csv", HostColumn: "host", Required: []string{"zone"}, LabelColumns: []string{"rack"}}
	for _, cell := range []string{"NULL", "None", "#N/A", "NoObject", "&mdash;"} {
		files := fstest.MapFS{"hosts.csv": {Data: fmt.Appendf(nil, "host,rack,zone,gpu,row\nn1,%s,%[1]s,none,#REF!\n", cell)}}
		got := Read(files, file, "n1")
		if diff := cmp.Diff(map[string]string{"inventory-host": "n1", "inventory-gpu": "none"}, valuesOf(got.Facts)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", cell, diff)
		}
		if len(got.Notes) != 1 || !strings.Contains(got.Notes[0], cell) || got.Doubts["inventory-zone"] == "" || got.Doubts["inventory-row"] == "" {
			t.Errorf("%s: notes %q, doubts %q", cell, got.Notes, got.Doubts)
		}
		table, _ := Load(files, file)
		if errs, warnings := table.Problems(); len(errs) != 2 || len(warnings) != 1 {
			t.Errorf("%s: errors %q, warnings %q", cell, errs, warnings)
		}
	}
}

func TestCellsThatALabelWouldConfuseAreInDoubt(t *testing.T) {
	path := inventory(t, "host,rack,note\nn1,东1,东1\nn2,西1,西1\nn3,1,\nn4,Zürich,\nn5,Zürich,\nn6,a b,\nn7,a/b,\n")
	for host, want := range map[string]string{"n1": `"东1" and "西1" on line 3`, "n2": `"西1" and "东1" on line 2`, "n3": "", "n4": "", "n6": ""} {
		source := Read(hostfs.OS, facts.InventoryFile{Path: path, HostColumn: "host", LabelColumns: []string{"rack"}}, host)
		doubt := source.Doubts["inventory-rack"]
		if !strings.Contains(doubt, want) || want == "" && doubt != "" || source.Doubts["inventory-note"] != "" {
			t.Errorf("%s has the doubts %q, want %q", host, source.Doubts, want)
		}
	}
}
