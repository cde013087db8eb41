package expr_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
)

// oneFeature is a machine whose every feature has the same elements.
type oneFeature struct {
	facts.Set
	elements facts.Elements
	absent   bool
	doubt    string
}

func (m oneFeature) Elements(string) (facts.Elements, bool, string) {
	return m.elements, !m.absent, m.doubt
}

func (oneFeature) MayHave(_, _ string) bool { return true }

// newTest reads an operator and its values, and a last word "version" as the type.
func newTest(text string) (expr.Test, error) {
	text, asVersion := strings.CutSuffix(text, " version")
	words := strings.Fields(text)
	return expr.NewTest(words[0], words[1:], asVersion)
}

// feature reads expressions such as "vendor In 10de". The element "*" stands for matchName.
func feature(name string, expressions ...string) expr.Feature {
	f := expr.Feature{Name: name}
	for _, text := range expressions {
		element, rest, _ := strings.Cut(text, " ")
		test, err := newTest(rest)
		switch {
		case err != nil:
			panic(err)
		case element == "*":
			f.MatchName = &test
		default:
			f.Expressions = append(f.Expressions, expr.Expression{Element: element, Test: test})
		}
	}
	return f
}

func TestFeatureOperators(t *testing.T) {
	m := oneFeature{elements: facts.Elements{
		Flags:      map[string]bool{"flag": true},
		Attributes: map[string]string{"n": "10", "on": "true", "off": "false", "v": "6.10.3-amd64", "word": "many"},
	}}
	for want, expressions := range map[expr.Truth][]string{
		expr.True: {
			"n Exists", "gone DoesNotExist", "flag Exists", "n In 9 10", "n NotIn 9", "word InRegexp x an", "on IsTrue", "off IsFalse",
			"n Gt 9", "n Ge 10", "n Lt 11", "n Le 10", "n GtLt 9 11", "n GeLe 10 11", "n GeLe -1 10", "* In flag", "* InRegexp ^wo",
			"v Gt 6.9 version", "v Le 6.10.3 version", "v GtLt 6 7 version", "n Ge 10.0.0-rc1 version",
		},
		expr.False: {
			"gone Exists", "n DoesNotExist", "flag DoesNotExist", "gone NotIn a", "gone Lt 1", "flag IsTrue", "flag NotIn a", "n In 010", "n NotIn 10",
			"word InRegexp ^an", "n IsTrue", "n IsFalse", "n Gt 10", "n Ge 11", "n Lt 10", "n Le 9", "n GtLt 10 12", "n GtLt 8 10", "n GeLe 11 12",
			"* In gone", "v Lt 6.9 version", "v Le 6.10 version",
		},
		expr.Unknown: {"word Gt 1", "v Gt 1", "word Gt 1 version", "* Gt 1"},
	} {
		for _, e := range expressions {
			if got := feature("cpu.cpuid", e).Eval(m); got.Truth != want {
				t.Errorf("%s: got %v, want %v", e, got, want)
			}
		}
	}
	if got := feature("cpu.sst", "gone DoesNotExist").Eval(oneFeature{absent: true}); got.Truth != expr.False {
		t.Errorf("a feature that the machine lacks: got %v", got)
	}
}

func TestFeatureMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"in a": `did you mean "In"`, "In": "needs a value", "Exists a": "takes no value", "InRegexp (": "missing closing", "Gt 1 2": "one value",
		"Gt 6.1": "add type: version", "Gt a version": "not a version", "GtLt 1": "two values", "GeLe 2 2": "below its second",
	} {
		if _, err := newTest(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestFeatureMatches(t *testing.T) {
	type picked = []map[string]string
	gpu, nic := map[string]string{"class": "0302", "vendor": "10de"}, map[string]string{"class": "0200", "vendor": "15b3", "sriov_totalvfs": "8"}
	devices := oneFeature{elements: facts.Elements{Instances: picked{gpu, nic, gpu}}}
	named := oneFeature{elements: facts.Elements{Flags: map[string]bool{"b": true, "a": true}, Attributes: map[string]string{"c": "1"}}}
	for _, tc := range []struct {
		on      oneFeature
		feature expr.Feature
		want    picked // nil if it is false
	}{
		{devices, feature("pci.device", "vendor In 10de"), picked{gpu, gpu}},
		{devices, feature("pci.device", "class In 0200", "vendor In 10de"), nil},
		{devices, feature("pci.device", "sriov_totalvfs DoesNotExist", "* InRegexp ^sriov"), picked{gpu, gpu, nic}},
		{devices, expr.Feature{Name: "pci.device", Expressions: []expr.Expression{}}, picked{gpu, nic, gpu}},
		{oneFeature{}, feature("pci.device", "vendor DoesNotExist"), nil},
		{named, feature("cpu.cpuid", "c Exists", "* NotIn c"), picked{{"Name": "c", "Value": "1"}, {"Name": "a"}, {"Name": "b"}}},
	} {
		result, matches := tc.feature.Match(tc.on)
		if result.Truth != expr.True {
			matches.Elements = nil
		}
		if diff := cmp.Diff(tc.want, matches.Elements); diff != "" || result.Truth != tc.feature.Eval(tc.on).Truth {
			t.Errorf("%+v is %v (-want +got):\n%s", tc.feature, result, diff)
		}
	}
}

func TestAFeatureInDoubtIsDecidedOnlyAsItWouldBeInFull(t *testing.T) {
	values := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]string{"1", "2", "x"}))
	expressions := rapid.SliceOfN(rapid.SampledFrom([]string{"a Exists", "a DoesNotExist", "b In 1", "b NotIn 1", "a Gt 1", "* In b"}), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		f := feature(rapid.SampledFrom([]string{"pci.device", "kernel.config"}).Draw(t, "name"), expressions.Draw(t, "expressions")...)
		full, part := oneFeature{}, oneFeature{doubt: "unreadable"}
		if f.Name == "pci.device" {
			full.elements.Instances = rapid.SliceOfN(values, 1, 3).Draw(t, "instances")
			part.elements.Instances = full.elements.Instances[1:]
		} else {
			full.elements.Attributes = values.Draw(t, "attributes")
			part.elements.Attributes = maps.Clone(full.elements.Attributes)
			delete(part.elements.Attributes, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "lost"))
		}
		if got, want := f.Eval(part).Truth, f.Eval(full).Truth; got != expr.Unknown && got != want {
			t.Fatalf("got %v in doubt, and %v in full", got, want)
		}
	})
}
