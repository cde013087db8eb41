package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/textfile"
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
	"plain":                          {"host,rack\nn0,r0\nn1,r1\n", 3},
	"no last newline":                {"rack,host\nr1,n1", 2},
	"BOM and CRLF":                   {"\xef\xbb\xbf\"host\",rack\r\nn1,r1\r\n", 2},
	"CR":                             {"host,rack\rn0,r0\rn1,r1\r", 3},
	"CR with a newline in a cell":    {"host,rack\rn0,\"a\nb\"\rn1,r1\r", 4},
	"UTF-16":                         {utf16("host\track\r\nn1\tr1\r\n"), 2},
	"semicolons":                     {"host;rack;kW, peak\nn0;r0;1,5\nn1;r1;\n", 3},
	"a sep line":                     {"sep=;\nhost;rack\nn1;r1\n", 3},
	"tabs and an empty cell":         {"host\tzone\track\nn1\t\tr1\n", 2},
	"tabs and an unquoted inch mark": {"host\track\tdisk\nn0\tr0\t3.5\" SAS\nn1\tr1\t\n", 3},
	"letter case and spaces":         {" Host , RACK\n N1 , \"r1\"\n", 2},
	"empty rows and cells":           {"host,rack,zone,,\n,,,,\n\n,spare\nn1,r1, ,x,\n,,,,\n", 5},
	"a short row":                    {"host,rack,zone\nn1,r1\n", 2},
	"a title":                        {"Our 19\" racks, by host\n\n,\nhost,rack\nn1,r1\n", 5},
	"a title like the host column":   {"# Host;;\nhost;rack;\nn1;r1;\n", 3},
	"quotes":                         {"host,rack\nn0,\"a,\"\"b\"\"\nn1,c\"\nn1,r1\n", 4},
}

func TestInventoryIsReadAsSpreadsheetsSaveIt(t *testing.T) {
	for name, tc := range spreadsheets {
		got := ReadInventory(inventory(t, tc.text), "Host", "n1")
		where := fmt.Sprintf("hosts.csv:%d", tc.line)
		want := map[string]Fact{"inventory-rack": {Value: "r1", Where: where}}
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
		got := ReadInventory(inventory(t, text), "host name", "n1")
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
		got := ReadInventory(inventory(t, "host,rack\n"+tc.row+",r1\n"), "host", tc.host)
		if (got.Err == nil) != tc.match || !tc.match && (!errors.Is(got.Err, ErrNoRow) || got.Invalid) {
			t.Errorf("row %s, host %s: error %v, invalid %v", tc.row, tc.host, got.Err, got.Invalid)
		}
	}
}

var brokenInventories = map[string]string{
	"":                                 `no header row has a column "host"`,
	"name,rack\nn1,r1\n":               `no header row has a column "host"`,
	"host,rack\nn1,a\nn2,b\nN1,c\n":    `line 4: host "n1" appears twice, here and on line 2`,
	"host,rack\nn1,a\nn2,b\n\nn2,c\n":  `line 5: host "n2" appears twice, here and on line 3`,
	"host,rack\nn1,a\nn1.example,c\n":  `line 3: host "n1" appears twice, by full or short name, here and on line 2`,
	"host,Rack,rack\nn1,a,b\n":         `line 1: columns 2 and 3 are both called "rack"`,
	"host,rack\nn1,row 1, left\n":      "line 2: more cells than the header's 2",
	"host,rack\nn1,\"r1\nn2,r2\n":      "line 2",
	"host\track\nn1\t\"r1\nn2\tr2\n":   "line 2: a cell opens a double quote",
	"host,rack\nn1,Z\xfcrich\n":        "not UTF-8",
	"PK\x03\x04\x00\x00host,rack\nn1,": "not UTF-8",
}

func TestABrokenInventorySaysWhereAndGivesNoFacts(t *testing.T) {
	for text, want := range brokenInventories {
		path := inventory(t, text)
		got := ReadInventory(path, "host", "n1")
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
	if got := ReadInventory(path, "host", "n1"); !errors.Is(got.Err, textfile.ErrTooLarge) || !strings.Contains(got.Err.Error(), "16 MiB") || !got.Invalid {
		t.Errorf("too large: error %v, invalid %v", got.Err, got.Invalid)
	}
	if got := ReadInventory(path+".missing", "host", "n1"); !errors.Is(got.Err, fs.ErrNotExist) || got.Invalid {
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
	got := ReadInventory(path, "host", "n49999")
	if kept := heap() - before; kept > 256<<10 {
		t.Errorf("%d KiB stay in memory", kept>>10)
	}
	if fact := got.Facts["inventory-rack"]; fact != (Fact{Value: "r1249", Where: "hosts.csv:50001"}) {
		t.Errorf("rack = %+v, error %v", fact, got.Err)
	}
}

func FuzzInventory(f *testing.F) {
	for _, tc := range spreadsheets {
		f.Add(tc.text)
	}
	for text := range brokenInventories {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		facts, _, err := parseInventory([]byte(text), "f", "host", "n1")
		if host := facts["inventory-host"].Value; err == nil && shortName(hostName(host)) != "n1" {
			t.Errorf("it gave the row of %q", host)
		}
		for name, fact := range facts {
			if column := strings.TrimPrefix(name, "inventory-"); column == "" || ColumnName(column) != column || fact.Value == "" {
				t.Errorf("it gave the fact %q=%q", name, fact.Value)
			}
		}
	})
}
