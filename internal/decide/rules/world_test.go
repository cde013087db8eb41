package rules_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

const (
	gone      = "(not on the Node)"
	published = facts.LabelPrefix
)

var errUnreadable = errors.New("input/output error")

// A world is an agent's input and the Node that it writes. Only the Node
// carries anything from one pass to the next, as after a restart.
type world struct {
	rules.World
	t     *testing.T
	flags config.Flags
	// answers has what each budget says to a need. One that is not there has room.
	answers map[string]caps.Answer
}

// newWorld has a Node that exists already.
func newWorld(t *testing.T, text string) *world {
	t.Helper()
	w := &world{t: t, answers: map[string]caps.Answer{}}
	w.Now = time.Unix(1e9, 0).UTC()
	w.flags = config.Flags{Config: filepath.Join(t.TempDir(), "muster.yaml"), AttributePrefix: "attribute.example.com/"}
	w.Facts, w.Results = facts.Set{}, map[string]check.Result{}
	w.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu-1.example.com", UID: "first"}}
	w.configure(text)
	return w
}

// configure has every edit land at once. Package rollout tests the pace.
func (w *world) configure(text string) {
	w.t.Helper()
	w.configurePaced(text + "\nrollout: {maxNodes: 100%}")
}

func (w *world) configurePaced(text string) {
	w.t.Helper()
	err := os.WriteFile(w.flags.Config, []byte("apiVersion: muster.internal/v1\n"+text), 0o644)
	if err == nil {
		w.Config, err = configfile.Load(hostfs.OS, w.flags)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// deleteNode makes the next pass create the Node.
func (w *world) deleteNode() { w.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.Node.Name}} }

func (w *world) restart() { clear(w.Results) }

func factsOf(pairs []string) map[string]facts.Fact {
	all := map[string]facts.Fact{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = facts.Fact{Value: value}
	}
	return all
}

// source replaces a source with these name=value facts.
func (w *world) source(name string, pairs ...string) {
	w.Facts[name] = facts.Source{Name: name, Facts: factsOf(pairs)}
}

func (w *world) breakSource(name string) {
	w.Facts[name] = facts.Source{Name: name, Err: errUnreadable}
}

func (w *world) verdict(name string, state check.State, message string) {
	w.Results[name] = check.Result{State: state, Message: message, Runs: 3, HasPassed: w.Results[name].HasPassed || state == check.Passing}
}

// decide answers each need as a budget would, until there is no new one.
func (w *world) decide() rules.Decision {
	w.Grants = nil
	for {
		d := rules.Decide(w.World)
		asked := len(w.Grants)
		for _, need := range d.Needs.List {
			if !slices.ContainsFunc(w.Grants, func(g caps.Grant) bool { return g.Need == need }) {
				answer, given := w.answers[need.Budget]
				if !given {
					answer = caps.Granted
				}
				w.Grants = append(w.Grants, caps.Grant{Need: need, Answer: answer})
			}
		}
		if len(w.Grants) == asked {
			return d
		}
	}
}

// needs returns the slots that are asked for, each as "budget" or "budget/pool".
func (w *world) needs() (names []string) {
	for _, need := range w.decide().Needs.List {
		names = append(names, strings.TrimSuffix(need.Budget+"/"+need.Pool, "/"))
	}
	return names
}

func (w *world) plan() *plan.Plan { return plan.Compute(w.Node, w.decide().Desired, w.Now) }

// pass writes once, and checks that a second pass would have nothing to write.
func (w *world) pass() {
	w.t.Helper()
	w.Now = w.Now.Add(time.Second)
	p := w.plan()
	w.Node = p.Apply(p.Changes)
	if w.Node.UID == "" {
		w.Node.UID = "created"
		return
	}
	w.wantNoWrite()
}

func (w *world) wantNoWrite() {
	w.t.Helper()
	w.Now = w.Now.Add(time.Second)
	p := w.plan()
	if diff := cmp.Diff(w.Node, p.Apply(p.Changes)); diff != "" {
		w.t.Fatalf("the Node would be written: %v\n%s", p.Changes, diff)
	}
}

// wantLabels makes a pass, and checks all the labels.
func (w *world) wantLabels(pairs ...string) {
	w.t.Helper()
	w.pass()
	got := map[string]facts.Fact{}
	for name, value := range w.Node.Labels {
		got[name] = facts.Fact{Value: value}
	}
	equal(w.t, factsOf(pairs), got)
}

// want makes a pass, and checks one key.
func (w *world) want(key plan.Key, want string) {
	w.t.Helper()
	w.pass()
	got, there := key.Value(w.Node)
	if !there {
		got = gone
	}
	if got != want {
		w.t.Fatalf("%s %s is %q, want %q", key.Kind, key.Name, got, want)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
