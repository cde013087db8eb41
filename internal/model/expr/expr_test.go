package expr_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
)

// A machine has facts by name. One whose value is unreadable is in doubt.
type machine map[string]string

const unreadable = "(unreadable)"

func (m machine) Lookup(name string) (facts.Fact, bool, string) {
	value, found := m[name]
	if value == unreadable {
		return facts.Fact{}, false, name + " cannot be read"
	}
	return facts.Fact{Value: value}, found, ""
}

var host = machine{
	"cpu-count": "8", "kernel-version.full": "6.10.2-1-amd64", "system-os_release.VERSION_ID": "24.04", "inventory-floor": "-1",
	"pci-10de.count": "7", "inventory-gpus": "8", "inventory-none": "0", "inventory-model": "R750", "usb-x": unreadable, "check-disk": "false",
	"inventory-status": "Retiring", "inventory-slots": "8.0", "dmi-product_name": "R750",
}

func parse(t testing.TB, text string) expr.Condition {
	t.Helper()
	condition, err := expr.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return condition
}

func TestTerms(t *testing.T) {
	const yes, no, unknown = expr.True, expr.False, expr.Unknown
	for text, want := range map[string]expr.Truth{
		"cpu-count >= 8": yes, "cpu-count>=9": no, "cpu-count <= 8": yes, "cpu-count <= 7": no, "inventory-floor >= -1": yes,
		"kernel-version.full > 6.9": yes, "kernel-version.full < 6.10": no, "kernel-version.full <= 6.10.2": yes, "kernel-version.full >= 6": yes,
		"system-os_release.VERSION_ID >= 24.4": yes, "system-os_release.VERSION_ID > 22.0": yes,
		"system-os_release.VERSION_ID > 22": yes, "system-os_release.VERSION_ID >= 22": yes, "system-os_release.VERSION_ID < 25": yes,
		"kernel-version.full < 6.10.2-2": yes, "kernel-version.full < 6.10.2-1": no, "kernel-version.full >= 6.10.2-1": yes, "kernel-version.full < 6.10.2-10": yes,
		"kernel-version.full > 6.10.2-rc7": yes, "kernel-version.full < v7": yes, "kernel-version.full > 6.10.1-99": yes,
		"inventory-model = r750": yes, "inventory-status = retiring": yes, "inventory-status notin (RETIRING)": no, "cpu-count = ${inventory-slots}": yes, "inventory-slots\u00a0>=\u00a08": yes,
		"inventory-floor = 1": no, "dmi-product_name = r750": no, "dmi-product_name = ${inventory-model}": yes,
		"inventory-model >= 1": no, "memory-gib <= 1": no, "usb-x >= 1": unknown,
		"inventory-model in (R650, R750), cpu-count >= 8, !memory-swap": yes,
		"usb-x, cpu-count >= 9": no, "usb-x, cpu-count >= 8": unknown,
		"check-disk": no, "!check-disk": yes,

		"pci-10de.count = ${inventory-gpus}": no, "pci-10de.count < ${inventory-gpus}": yes, "pci-10de.count != ${inventory-gpus}": yes,
		"pci-1002.count = ${inventory-none}": yes, "pci-1002.count = ${inventory-gpus}": no,
		"pci-10de.count = ${inventory-blank}": unknown, "pci-10de.count = ${inventory-blank:-7}": yes,
		"pci-10de.count = ${usb-x:-7}": unknown, "pci-10de.count >= ${inventory-model}": unknown,
	} {
		if got := parse(t, text).Eval(host); got.Truth != want || len(got.Reasons) == 0 {
			t.Errorf("%s is %+v, want %v with a reason", text, got, want)
		}
	}
}

func TestMalformedTermsSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"cpu-count >= many": "needs a whole number or a dotted version", "cpu-count => 4": "is not one of", ">= 4": "is not a fact, an operator",
		"cpu-count >= 4,": "one side of a comma", "cpu count >= 4": "is not a fact", "cpu-count = ${cpu": "is not closed", "a b": "is not a fact", "!a = b": "is not a fact", "a = b c": `here "b_c"`,
	} {
		if _, err := expr.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAResultNamesTheTermThatDecided(t *testing.T) {
	either := expr.Any{parse(t, "usb-x"), parse(t, "cpu-count > 8"), expr.Not{Condition: parse(t, "kernel-version.full < 6.1")}}
	want := expr.Result{Truth: expr.True, Reasons: []string{"kernel-version.full=6.10.2-1-amd64"}}
	if diff := cmp.Diff(want, either.Eval(host)); diff != "" {
		t.Error(diff)
	}
}

func TestFill(t *testing.T) {
	for text, want := range map[string]expr.Filled{
		"${cpu-count}x":            {Text: "8x", Reasons: []string{"cpu-count=8"}},
		"${cpu-count:-0}":          {Text: "8", Reasons: []string{"cpu-count=8"}},
		"${pci-1002.count:-0}":     {Text: "0", Reasons: []string{"no pci-1002.count"}},
		"${pci-1002.count}":        {Missing: "pci-1002.count"},
		"${usb-x:-0}":              {Text: "0", Doubt: "usb-x cannot be read"},
		"$${HOME} ${ cpu-count } ": {Text: "${HOME} 8 ", Reasons: []string{"cpu-count=8"}},
	} {
		template, err := expr.ParseTemplate(text)
		if diff := cmp.Diff(want, template.Fill(host)); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
}

var (
	names  = []string{"cpu-a", "cpu-b", "cpu-c"}
	values = []string{"", "1", "2", "1.5", "x"} // the empty one stands for no fact
)

func drawTerm(t *rapid.T, forms ...string) string {
	return strings.Replace(rapid.SampledFrom(forms).Draw(t, "form"), "F", rapid.SampledFrom(names).Draw(t, "fact"), 1)
}

var selectorForms = []string{"F", "!F", "F = 1", "F != 1", "F in (1, x)", "F notin (2)", "F > 1", "F < 2"}

func drawCondition(t *rapid.T, depth int) expr.Condition {
	kind := rapid.IntRange(0, min(3, 3*depth)).Draw(t, "kind")
	switch kind {
	case 0:
		condition, _ := expr.Parse(drawTerm(t, append(selectorForms, "F >= 1.5", "F <= 1", "F = ${cpu-c:-1}")...))
		return condition
	case 1:
		return expr.Not{Condition: drawCondition(t, depth-1)}
	case 2:
		return expr.All{drawCondition(t, depth-1), drawCondition(t, depth-1)}
	}
	return expr.Any{drawCondition(t, depth-1), drawCondition(t, depth-1)}
}

func drawMachine(t *rapid.T) machine {
	m := machine{}
	for _, name := range names {
		if value := rapid.SampledFrom(values).Draw(t, name); value != "" {
			m[name] = value
		}
	}
	return m
}

func TestLosingAFactNeverChangesAnAnswerToTheOpposite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		condition, whole := drawCondition(t, 3), drawMachine(t)
		lost := rapid.SampledFrom(names).Draw(t, "lost")
		partial := maps.Clone(whole)
		partial[lost] = unreadable

		truth, guess := condition.Eval(whole).Truth, condition.Eval(partial).Truth
		if truth == expr.Unknown || guess != truth && guess != expr.Unknown {
			t.Fatalf("it is %v with every fact, and %v without %s", truth, guess, lost)
		}
		if guess == expr.Unknown && !slices.Contains(condition.Facts(), lost) {
			t.Fatalf("it is unknown without %s, which it does not name", lost)
		}
	})
}

func TestTheKnownPartSettlesWhatItCan(t *testing.T) {
	terms := map[expr.Truth]expr.Condition{expr.True: parse(t, "cpu-count"), expr.False: parse(t, "!cpu-count"), expr.Unknown: parse(t, "usb-x")}
	for a, x := range terms {
		for b, y := range terms {
			got := []expr.Truth{expr.All{x, y}.Eval(host).Truth, expr.Any{x, y}.Eval(host).Truth, expr.Not{Condition: x}.Eval(host).Truth}
			if want := []expr.Truth{min(a, b), max(a, b), -a}; !slices.Equal(got, want) {
				t.Errorf("all, any and not of %v and %v are %v, want %v", a, b, got, want)
			}
		}
	}
}

func TestASelectorMeansWhatItDoesInKubernetes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, m := drawTerm(t, selectorForms...)+", "+drawTerm(t, selectorForms...), drawMachine(t)
		maps.DeleteFunc(m, func(_, value string) bool { return value == "1.5" }) // Kubernetes orders only whole numbers
		selector, _ := labels.Parse(text)
		condition, _ := expr.Parse(text)
		if got, want := condition.Eval(m).Truth == expr.True, selector.Matches(labels.Set(m)); got != want {
			t.Fatalf("%s is %t, want %t", text, got, want)
		}
	})
}

func FuzzCondition(f *testing.F) {
	for _, seed := range []string{"", "a,", "cpu-count >= 6.1, !b", "a in (x, y), b<=${cpu-count:-1}", "a = ${", "a >= 99999999999999999999.1", "),("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		condition, err := expr.Parse(text)
		if _, selectorErr := labels.Parse(text); err != nil && selectorErr == nil && !strings.Contains(text, "\x00") { // where Kubernetes stops reading
			t.Fatalf("a valid selector is refused: %v", err)
		}
		blind := machine{}
		for _, name := range condition.Facts() {
			blind[name] = unreadable
		}
		condition.Eval(host)
		if got := condition.Eval(blind).Truth; len(blind) > 0 && got != expr.Unknown {
			t.Errorf("with no fact known it is %v", got)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"", "a${cpu-count}b", "$${", "$$${a}", "${", "${}", "${label-${a}}", "${cpu-count:-}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if template, err := expr.ParseTemplate(text); err == nil && !strings.HasPrefix(template.Fill(host).Text, template[0].Text) {
			t.Errorf("%q gives %q", text, template.Fill(host).Text)
		}
		escaped, err := expr.ParseTemplate(strings.ReplaceAll(text, "${", "$${"))
		if err != nil || escaped.Sample() != text {
			t.Errorf("escaped, %q gives %q, %v", text, escaped.Sample(), err)
		}
	})
}

func FuzzVersion(f *testing.F) {
	f.Add("6.8.0-45-generic", "6.8.0-rc1")
	f.Fuzz(func(t *testing.T, value, bound string) {
		m := machine{"cpu-a": value, "cpu-b": bound}
		holds := func(operator string) bool { return parse(t, "cpu-a "+operator+" ${cpu-b}").Eval(m).Truth == expr.True }
		if holds("<") && holds(">=") || holds(">") && holds("<=") || holds(">") && !holds(">=") || holds("<") && !holds("<=") {
			t.Errorf("the operators disagree on %q and %q", value, bound)
		}
	})
}
