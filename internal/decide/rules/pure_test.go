package rules_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

// The interfaces that a World may have. Their implementations are plain values
// too, which the walk over a real config below checks.
var plainInterfaces = map[string]bool{"error": true, "expr.Condition": true, "probe.Probe": true}

func checkPlainType(t *testing.T, path string, of reflect.Type, seen map[reflect.Type]bool) {
	t.Helper()
	// A template's syntax tree has room for functions only while it is being parsed.
	if seen[of] || of.PkgPath() == "text/template/parse" {
		return
	}
	seen[of] = true
	switch of.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		t.Errorf("%s is a %s", path, of)
	case reflect.Interface:
		if !plainInterfaces[of.String()] {
			t.Errorf("%s is a %s, which could be a client", path, of)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		checkPlainType(t, path, of.Elem(), seen)
	case reflect.Struct:
		for field := range of.Fields() {
			checkPlainType(t, path+"."+field.Name, field.Type, seen)
		}
	}
}

func busyWorld(t *testing.T) *world {
	t.Helper()
	w := sharing(t)
	w.configure(shared + "\n- {name: c, kernelLog: {pattern: x}, when: {not: cpu-count >= 4}}\n- {name: d, expect: cpu-count}")
	w.boot("1")
	w.answers["health"] = granted
	w.verdict("a", check.Failing, "down")
	w.pass()
	return w
}

func TestAWorldIsPlainValues(t *testing.T) {
	seen := map[reflect.Type]bool{}
	checkPlainType(t, "World", reflect.TypeFor[rules.World](), seen)
	for _, c := range busyWorld(t).Config.Checks {
		for _, value := range []reflect.Value{reflect.ValueOf(c.Probe), reflect.ValueOf(c.When), reflect.ValueOf(c.Expect)} {
			if value.IsValid() {
				checkPlainType(t, "check "+c.Name, value.Type(), seen)
			}
		}
	}
}

func TestAWorldGivesOneDecisionHoweverItTravels(t *testing.T) {
	w := busyWorld(t)
	want := w.decide()
	text, err := json.Marshal(w.World)
	equal(t, nil, err)
	rules.Decide(w.World)
	after, _ := json.Marshal(w.World)
	equal(t, string(text), string(after)) // deciding changed nothing

	copied := rules.World{Config: w.Config}
	equal(t, nil, json.Unmarshal(text, &copied))
	if diff := cmp.Diff(want, rules.Decide(copied), cmpopts.IgnoreUnexported(plan.Desired{})); diff != "" {
		t.Error(diff)
	}
}
