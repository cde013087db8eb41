package taint_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/pkg/taint"
)

func TestParseReadsKubectlsSpelling(t *testing.T) {
	for spec, want := range map[string]corev1.Taint{
		"k=v:NoSchedule":                {Key: "k", Value: "v", Effect: "NoSchedule"},
		"k:NoSchedule":                  {Key: "k", Effect: "NoSchedule"},
		"k=:NoSchedule":                 {Key: "k", Effect: "NoSchedule"},
		"k:PreferNoSchedule":            {Key: "k", Effect: "PreferNoSchedule"},
		"example.com/k=1.2-a:NoExecute": {Key: "example.com/k", Value: "1.2-a", Effect: "NoExecute"},
	} {
		if got, err := taint.Parse(spec); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", spec, got, err, want)
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	long := strings.Repeat("x", 64)
	for spec, want := range map[string]string{
		"":                         "invalid key",
		"k":                        "no effect",
		"k=v":                      "no effect",
		"k:":                       "no effect",
		"k=a=b:NoSchedule":         "invalid value",
		"k=a:b:NoSchedule":         "unknown effect",
		":NoSchedule":              "invalid key",
		"k:noschedule":             `unknown effect "noschedule"`,
		"k:NoSchedule-":            "unknown effect",
		" k:NoSchedule":            "invalid key",
		"a/b/c:NoSchedule":         "invalid key",
		long + ":NoSchedule":       "invalid key",
		"k=" + long + ":NoExecute": "invalid value",
	} {
		_, err := taint.Parse(spec)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), spec) || strings.Contains(err.Error(), "regex") {
			t.Errorf("Parse(%q) = %v; want the taint and %q, in plain words", spec, err, want)
		}
	}
}

func TestParseEditsRefuses(t *testing.T) {
	for args, want := range map[string]string{
		"k":                             "no effect",
		"-":                             "invalid key",
		"k--":                           "invalid key",
		"k=v-":                          "no effect",
		"k:-":                           "no effect",
		"k:Never-":                      "unknown effect",
		"k=a:NoSchedule k=b:NoSchedule": "name the same taint",
		"k:NoSchedule k:NoSchedule":     "name the same taint",
		"k:NoSchedule k:NoSchedule-":    "name the same taint",
		"k:NoSchedule k-":               "name the same taint",
		"k- j:NoExecute k:NoSchedule":   `"k-" and "k:NoSchedule"`,
	} {
		if _, err := taint.ParseEdits(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseEdits(%q) = %v; want %q", args, err, want)
		}
	}
}

func list(t *testing.T, specs string) (taints []corev1.Taint) {
	t.Helper()
	for spec := range strings.FieldsSeq(specs) {
		parsed, err := taint.Parse(spec)
		if err != nil {
			t.Fatal(err)
		}
		taints = append(taints, parsed)
	}
	return taints
}

func TestApply(t *testing.T) {
	const both = "k=v:NoSchedule j:NoSchedule k:NoExecute"
	for _, tc := range []struct {
		name, have, args, want string
		overwrite              bool
		err                    error
	}{
		{name: "adds at the end", have: "j:NoSchedule", args: "k=v:NoSchedule", want: "j:NoSchedule k=v:NoSchedule"},
		{name: "one key with two effects", args: "k:NoSchedule k:NoExecute", want: "k:NoSchedule k:NoExecute"},
		{name: "an identical taint is no change", have: both, args: "k=v:NoSchedule", want: both},
		{name: "a missing taint is no change", have: both, args: "x- j:NoExecute-", want: both},
		{name: "removes every effect", have: both, args: "k-", want: "j:NoSchedule"},
		{name: "removes one effect", have: both, args: "k:NoSchedule-", want: "j:NoSchedule k:NoExecute"},
		{name: "removes whatever the value", have: both, args: "k=other:NoSchedule-", want: "j:NoSchedule k:NoExecute"},
		{name: "removals may overlap", have: both, args: "k- k:NoExecute-", want: "j:NoSchedule"},
		{name: "swaps one effect for another", have: "k:NoSchedule", args: "k:NoSchedule- k:NoExecute", want: "k:NoExecute"},
		{name: "another value needs overwrite", have: both, args: "j- k=w:NoSchedule", err: taint.ErrExists},
		{name: "overwrites in place", have: both, args: "k=w:NoSchedule", overwrite: true, want: "k=w:NoSchedule j:NoSchedule k:NoExecute"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			edits, err := taint.ParseEdits(strings.Fields(tc.args))
			if err != nil {
				t.Fatal(err)
			}
			have := list(t, tc.have)
			got, err := taint.Apply(have, edits, tc.overwrite)
			if !errors.Is(err, tc.err) {
				t.Fatalf("error = %v, want %v", err, tc.err)
			}
			if diff := cmp.Diff(list(t, tc.want), got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("taints (-want +got):\n%s", diff)
			}
			if !slices.Equal(have, list(t, tc.have)) {
				t.Errorf("the caller's list became %v", have)
			}
		})
	}
}

func TestSetKeepsTheTimeAdded(t *testing.T) {
	then, now := metav1.Unix(1, 0), metav1.Unix(2, 0)
	have := []corev1.Taint{{Key: "k", Value: "a", Effect: "NoExecute", TimeAdded: &then}}
	got := taint.Set(have, corev1.Taint{Key: "k", Value: "b", Effect: "NoExecute", TimeAdded: &now})
	if diff := cmp.Diff([]corev1.Taint{{Key: "k", Value: "b", Effect: "NoExecute", TimeAdded: &then}}, got); diff != "" {
		t.Errorf("taints (-want +got):\n%s", diff)
	}
}

func FuzzEdits(f *testing.F) {
	for _, seed := range []string{
		"k=v:NoSchedule", "k=:NoExecute j-", "k=v:NoSchedule- k:PreferNoSchedule", "k=a=b:NoSchedule", "k=a:b:NoSchedule", ":-", "k- k:NoExecute",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, args string) {
		edits, err := taint.ParseEdits(strings.Fields(args))
		if err != nil {
			return
		}
		once, err := taint.Apply(list(t, "k=v:NoSchedule j:NoExecute"), edits, true)
		if err != nil {
			t.Fatal(err)
		}
		for _, have := range once {
			if back, err := taint.Parse(have.ToString()); err != nil || back != have {
				t.Errorf("%v reads back as %v, %v", have, back, err)
			}
		}
		if twice, err := taint.Apply(once, edits, false); err != nil || !slices.Equal(once, twice) {
			t.Errorf("the same edits again turn %v into %v, %v", once, twice, err)
		}
	})
}
