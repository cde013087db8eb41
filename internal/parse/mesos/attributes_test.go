package mesos_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/parse/mesos"
)

func TestSplitKeepsTheSpelling(t *testing.T) {
	for text, want := range map[string][]mesos.Item{
		"":                         nil,
		" ;\n;; ":                  nil,
		"rack:r1;level:1.10":       {{"rack", "r1"}, {"level", "1.10"}},
		" rack : row 1 ;":          {{"rack", "row 1"}},
		"url:http://a:80":          {{"url", "http://a:80"}},
		"keys:[1-5,9-12]":          {{"keys", "[1-5,9-12]"}},
		"a:1\n\nb:2\r\nc:3\rd:004": {{"a", "1"}, {"b", "2"}, {"c", "3"}, {"d", "004"}},
	} {
		got, err := mesos.Split(text)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("Split(%q): error %v; (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestSplitReportsEveryBadItem(t *testing.T) {
	const want = `line 1: "rack" is not name:value
line 2: ":r1" is not name:value
line 2: "zone:" is not name:value`
	if _, err := mesos.Split("rack;a:1\n:r1;zone:"); err == nil || err.Error() != want {
		t.Errorf("error = %v\nwant %s", err, want)
	}
}

func TestAttributesMustMakeLabels(t *testing.T) {
	for text, want := range map[string]string{
		"rack:r 1;ports:[1-5];rack:r 1": "",
		"disks:{a,b}":                   "is a set",
		"my rack:r1":                    "is not a label key",
		"a/b:1":                         "is not a label key",
		strings.Repeat("x", 64) + ":1":  "is not a label key",
		"rack:r1;rack:r2":               `both "r1" and "r2"`,
	} {
		items, _ := mesos.Split(text)
		if err := mesos.CheckAttributes(items, "example.com/"); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", text, err, want)
		}
	}
}

func TestAnEnvironmentFileIsCalledOne(t *testing.T) {
	for _, text := range []string{
		"MESOS_ATTRIBUTES=rack:r1", "# the agent\r\nexport MESOS_ATTRIBUTES='rack:r1;zone:a'\r\n", "MASTER=zk://a:2181\nMESOS_RESOURCES = cpus:4",
	} {
		if items, err := mesos.Split(text); err == nil || !strings.Contains(err.Error(), "is an environment file") || strings.Contains(err.Error(), "\n") || items != nil {
			t.Errorf("%q: %v, %v", text, items, err)
		}
	}
	if _, err := mesos.Split("MESOS_ROLE:a=b"); err != nil {
		t.Error(err)
	}
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"rack:r1;zone:a", "a:b:c\r\n ; d : [1-2]", ":;a:", "s:{a,b}\r\xff:\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		items, _ := mesos.Split(text)
		for _, item := range items {
			if back, err := mesos.Split(item.Name + ":" + item.Value); err != nil || len(back) != 1 || back[0] != item {
				t.Errorf("%+v reads back as %+v, %v", item, back, err)
			}
		}
	})
}
