package features

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// pairs reads "k=v k=v", with prefix put before each key that needs it.
func pairs(text, prefix string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		if prefix != facts.LabelPrefix || !strings.Contains(key, "/") {
			key = prefix + key
		}
		all[key] = value
	}
	return all
}

const (
	expired  = "# +expiry-time=2029-12-31T23:59:59Z\n"
	inAnHour = "# +expiry-time=2030-01-01T02:00:00+01:00\n"
	inADay   = "# +expiry-time=2030-01-02T00:00:00Z\n"
)

var featureCases = []struct {
	name, text, labels, facts string
	notes                     []string
	expires                   time.Duration
}{
	{name: "empty"},
	{name: "values", text: "a\nb=\nc=x=y\nd=\"q\"", labels: `a=true b= c=x=y d="q"`, facts: `a=true b= c=x=y d="q"`},
	{name: "space and comments", text: "\r\n  # a=1\r\n\tb = 2 \r\n", labels: "b=2", facts: "b=2"},
	{name: "the later line wins", text: "a=1\na=2", labels: "a=2", facts: "a=2"},
	{name: "no-label is for one entry", text: "# +no-label\n\n# why\na\nb", labels: "b=true", facts: "a=true b=true"},
	{name: "no-label cancels a label", text: "a=1\n# +no-label\na=2", facts: "a=2"},
	{name: "no-feature is for one entry", text: "# +no-feature\na\nb", labels: "a=true b=true", facts: "b=true"},
	{name: "no-feature cancels a fact", text: "a=1\n# +no-feature\na=2", labels: "a=2"},
	{name: "both directives", text: "# +no-feature\n# +no-label\na"},
	{name: "a directive waits for a live entry", text: "# +no-label\n" + expired + "a\n" + inADay + "b", facts: "b=true", expires: 24 * time.Hour},
	{
		name: "expiry lasts until the next", text: "a\n" + inADay + "b\n" + expired + "a=2\nc\n" + inAnHour + "d",
		labels: "a=true b=true d=true", facts: "a=true b=true d=true", expires: time.Hour,
	},
	{name: "expiring now", text: "# +expiry-time=2030-01-01T00:00:00Z\na"},
	{name: "the zero time has passed", text: "# +expiry-time=0001-01-01T00:00:00Z\na"},
	{name: "a bad time is ignored", text: expired + "# +expiry-time=soon\na", notes: []string{`f:2: expiry-time "soon"`}},
	{name: "a misspelt directive", text: "# +no-lable\na", labels: "a=true", facts: "a=true", notes: []string{`did you mean "+no-label"?`}},
	{
		name: "allowed prefixes", text: "example.com/a=1\nprofile.node.kubernetes.io/b=1\nx.feature.node.kubernetes.io/c=1\nnotkubernetes.io/d=1",
		labels: "example.com/a=1 profile.node.kubernetes.io/b=1 x.feature.node.kubernetes.io/c=1 notkubernetes.io/d=1",
		facts:  "example.com/a=1 profile.node.kubernetes.io/b=1 x.feature.node.kubernetes.io/c=1 notkubernetes.io/d=1",
	},
	{
		name: "a bad entry costs itself", text: "kubernetes.io/hostname=x\nnode-role.kubernetes.io/master\nxfeature.node.kubernetes.io/a\na b\n=1\nok",
		labels: "ok=true", facts: "ok=true", notes: []string{"f:1", "under node-role.kubernetes.io", "f:3", "invalid key", "f:5"},
	},
}

func TestFeatureFileGrammar(t *testing.T) {
	for _, tc := range featureCases {
		t.Run(tc.name, func(t *testing.T) {
			got := Read(hostfs.OS, tree{"f": tc.text}.write(t), now)["feature/f"]
			if diff := cmp.Diff(pairs(tc.labels, facts.LabelPrefix), valuesOf(got.Labels)); diff != "" || got.Err != nil {
				t.Errorf("error %v; labels (-want +got):\n%s", got.Err, diff)
			}
			if diff := cmp.Diff(pairs(tc.facts, "feature-"), valuesOf(got.Facts)); diff != "" {
				t.Errorf("facts (-want +got):\n%s", diff)
			}
			if got.Expires.IsZero() != (tc.expires == 0) || tc.expires != 0 && !got.Expires.Equal(now.Add(tc.expires)) {
				t.Errorf("expires = %v, want in %v", got.Expires, tc.expires)
			}
			if len(got.Notes) != len(tc.notes) {
				t.Fatalf("notes = %q, want %q", got.Notes, tc.notes)
			}
			for i, want := range tc.notes {
				if !strings.Contains(got.Notes[i], want) {
					t.Errorf("note %q lacks %q", got.Notes[i], want)
				}
			}
		})
	}
}

func TestEachFeatureFileIsASourceOfItsOwn(t *testing.T) {
	full := "k=full\n" + strings.Repeat("\n", maxFeatureFile-len("k=full\n"))
	set := Read(hostfs.OS, tree{
		"10-full": full, "20-linked": "-> ..data/linked", "30-large": full + "\n", "40-dangling": "-> nowhere",
		"..data/linked": "\xef\xbb\xbf\nk=linked", ".hidden": "k=hidden", "sub/f": "k=sub", "to-sub": "-> sub",
	}.write(t), now)

	type state struct {
		Name            string
		Failed, Invalid bool
		Labels          int
	}
	var got []state
	for _, s := range set.Features() {
		got = append(got, state{s.Name, s.Err != nil, s.Invalid, len(s.Labels)})
	}
	want := []state{
		{Name: "feature"},
		{Name: "feature/10-full", Labels: 1},
		{Name: "feature/20-linked", Labels: 1},
		{Name: "feature/30-large", Failed: true, Invalid: true},
		{Name: "feature/40-dangling", Failed: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("sources (-want +got):\n%s", diff)
	}
	if fact, _, _ := set.Lookup("feature-k"); fact != (facts.Fact{Value: "linked", Where: "20-linked:2"}) {
		t.Errorf("feature-k = %+v, want the later file's", fact)
	}
}

func TestFeatureFilesPastTheDirectorysLimitAreUnknown(t *testing.T) {
	files := tree{"z": "k=last"}
	for name := range strings.SplitSeq("abcd", "") {
		files[name] = strings.Repeat("\n", maxFeatureFile)
	}
	set := Read(hostfs.OS, files.write(t), now)
	if within, past := set["feature/d"], set["feature/z"]; within.Err != nil || !errors.Is(past.Err, errFeatureDirFull) {
		t.Errorf("the last file within the limit: %v; the first past it: %v", within.Err, past.Err)
	}
}

func TestAFeatureFileKeepsItsNameThroughJSON(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"caf\xe9", "caf\xe8", `caf\xe9`, "café"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("k"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	set := Read(hostfs.OS, dir, now)
	if len(set) != 5 || set["feature/café"].Name == "" || !roundTrip(t, set).Equal(set) {
		t.Errorf("the sources are %q", slices.Sorted(maps.Keys(set)))
	}
}

func TestFeatureFilesAreTheLocalFeatures(t *testing.T) {
	set := Read(hostfs.OS, tree{"1": "a=1\nb=1\n" + facts.LabelPrefix + "c", "2": "a=2\n# +no-label\nd\n# +no-feature\ne"}.write(t), now)
	for feature, want := range map[string]string{"local.feature": "d=true", "local.label": "e=true"} {
		e, found, doubt := set.Elements(feature)
		if diff := cmp.Diff(pairs("a=2 b=1 "+facts.LabelPrefix+"c=true "+want, ""), e.Attributes); diff != "" || !found || doubt != "" {
			t.Errorf("%s: found %v, doubt %q (-want +got):\n%s", feature, found, doubt, diff)
		}
	}
	if _, _, doubt := Read(hostfs.OS, tree{"f": "-> nowhere"}.write(t), now).Elements("local.label"); doubt == "" {
		t.Error("an unreadable file leaves no doubt")
	}
}

func TestAMissingFeatureDirectoryIsNotAnEmptyOne(t *testing.T) {
	dir := t.TempDir()
	if _, _, doubt := Read(hostfs.OS, dir, now).Lookup("feature-k"); doubt != "" {
		t.Errorf("an empty directory is in doubt: %s", doubt)
	}
	if got := Read(hostfs.OS, dir+"/missing", now)[facts.Feature]; !errors.Is(got.Err, fs.ErrNotExist) || got.Invalid {
		t.Errorf("a missing directory: error %v, invalid %v", got.Err, got.Invalid)
	}
}

func TestAFileOfRubbishGivesFewNotes(t *testing.T) {
	notes := Read(hostfs.OS, tree{"f": strings.Repeat("\x00\n", 1000)}.write(t), now)["feature/f"].Notes
	if len(notes) != maxNotes+1 || !strings.Contains(notes[maxNotes], "980 more lines") {
		t.Errorf("%d notes, ending in %q", len(notes), notes[len(notes)-1])
	}
}

func FuzzFeatureFile(f *testing.F) {
	for _, tc := range featureCases {
		f.Add(tc.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		source := parseFeatures("f", []byte(text), now)
		if !source.Expires.IsZero() && !source.Expires.After(now) {
			t.Errorf("it expires at %v, so it would be read again without end", source.Expires)
		}
		for name := range source.Labels {
			key := plan.Key{Kind: plan.Label, Name: name}
			if err := key.Validate(""); err != nil || key.KubeletOwned() || strings.HasPrefix(name, "node-role.kubernetes.io/") {
				t.Errorf("it sets the label %q (%v)", name, err)
			}
		}
	})
}

func TestAttributesSayWhereTheyCameFrom(t *testing.T) {
	dir := tree{"rack": "Row 1\n"}.write(t)
	for setting, where := range map[string]string{"rack:Row 1": "--attributes", "file://" + dir: dir} {
		got := ReadAttributes(hostfs.OS, setting, "example.com/")
		if diff := cmp.Diff(map[string]facts.Fact{"attribute-rack": {Value: "Row 1", Where: where}}, got.Facts); diff != "" || got.Err != nil {
			t.Errorf("%s: error %v; facts (-want +got):\n%s", setting, got.Err, diff)
		}
	}
}

func TestANameThatMesosAllowsIsMadeLabelSafe(t *testing.T) {
	got := ReadAttributes(hostfs.OS, "dc/rack:r1;_zone_:a;os.name:b", "example.com/")
	if diff := cmp.Diff(pairs("dc_rack=r1 zone=a os.name=b", "attribute-"), valuesOf(got.Facts)); diff != "" {
		t.Errorf("error %v; facts (-want +got):\n%s", got.Err, diff)
	}
	for setting, want := range map[string]string{"dc/rack:a;dc_rack:b": `"dc_rack" is both`, "机架1:a": "not a label key", "/:a": "not a label key"} {
		if err := ReadAttributes(hostfs.OS, setting, "example.com/").Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %s", setting, err, want)
		}
	}
}

func TestBadAttributesDifferFromUnreachableOnes(t *testing.T) {
	dir := tree{"grammar": "a:1\nrack", "set": "a:{b}", "large": strings.Repeat("\n", 64<<10+1), "lines/rack": "a\nb"}.write(t)
	for name, invalid := range map[string]bool{"grammar": true, "set": true, "large": true, "lines": true, "missing": false} {
		got := ReadAttributes(hostfs.OS, "file://"+dir+"/"+name, "example.com/")
		if got.Err == nil || !strings.Contains(got.Err.Error(), dir+"/"+name) || got.Invalid != invalid || len(got.Facts) > 0 {
			t.Errorf("%s: error %v, invalid %v, facts %v", name, got.Err, got.Invalid, got.Facts)
		}
	}
}

func TestANameWithItsPrefixWins(t *testing.T) {
	for _, text := range []string{"a=bare\n" + facts.LabelPrefix + "a=full", facts.LabelPrefix + "a=full\na=bare"} {
		if got := parseFeatures("f", []byte(text), now).Labels[facts.LabelPrefix+"a"]; got.Value != "full" {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestWhatMakesFeatureFilesInvalid(t *testing.T) {
	var entries strings.Builder
	crowd := fstest.MapFS{}
	for i := range maxEntries + 1 {
		fmt.Fprintf(&entries, "k%d\n", i)
		crowd[fmt.Sprint(i%(maxFiles+1))] = &fstest.MapFile{}
	}
	for want, files := range map[string]fstest.MapFS{
		"muster itself reads this key": {"f": {Data: []byte("a\nmuster.internal/standalone")}},
		"5,000 entries":                {"f": {Data: []byte(entries.String())}},
		"limit of 1000 files":          crowd,
	} {
		sources := Read(files, ".", now).Features()
		if last := sources[len(sources)-1]; !last.Invalid || !strings.Contains(last.Err.Error(), want) || len(last.Labels) > 0 {
			t.Errorf("got %v, want %q", last.Err, want)
		}
	}
}
