package health_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

// A machine is what an agent would give to Assess, and the Node that it writes.
// Only the Node carries anything from one pass to the next.
type machine struct {
	t       *testing.T
	dir     string
	config  *config.Config
	node    *corev1.Node
	now     time.Time
	boot    string
	results map[string]check.Result
	// scope is whether each check with a when applies.
	scope expr.Truth
	trial map[string]bool
	last  health.Sighting

	// The rest is of the latest pass.
	assessed *health.Assessment
	capped   []health.Capped
}

// A step is one thing that happens to a machine. A pass follows each.
type step func(*machine)

// A story is a config's checks, and what happens to them.
type story struct {
	checks string
	steps  []step
}

func tell(t *testing.T, stories map[string]story) {
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, s.checks)
			for i, do := range s.steps {
				t.Logf("step %d", i)
				m.do(do)
			}
		})
	}
}

func newMachine(t *testing.T, checks string) *machine {
	m := &machine{
		t: t, dir: t.TempDir(), now: time.Unix(1e9, 0).UTC(), boot: "1", results: map[string]check.Result{}, scope: expr.True,
		node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: "first"}},
	}
	m.write("monitor.json", `{"plugin": "kmsg", "source": "kernel", "conditions": [{"type": "Healthy", "reason": "Fine", "message": "fine"}], "rules": [
		{"type": "permanent", "condition": "Healthy", "reason": "Hung", "pattern": "hung"},
		{"type": "permanent", "condition": "Healthy", "reason": "Stuck", "pattern": "stuck"}]}`)
	m.do(edit(checks))
	return m
}

func (m *machine) write(name, text string) {
	if err := os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o644); err != nil {
		m.t.Fatal(err)
	}
}

// do takes a step and makes a pass, after which another must have nothing to write.
func (m *machine) do(s step) {
	m.t.Helper()
	m.now = m.now.Add(time.Second)
	s(m)
	m.pass()
	m.pass() // which tidies up after an order that the first removed
	before := m.node
	m.pass()
	equal(m.t, before, m.node)
}

func (m *machine) memory() health.Memory { return health.Memories(m.node)[""] }

func (m *machine) pass() {
	record, _ := plan.ReadRecord(m.node, "")
	in := health.Input{
		Node: m.node, Last: m.last, Record: record, Memory: m.memory(), Orders: orders.Read(m.node, m.now),
		Trial: m.trial, TakeOver: m.config.TakeOver, Boot: m.boot, Now: m.now,
	}
	for i, c := range m.config.Checks {
		applies := expr.Result{Truth: expr.True, Reasons: []string{"no facts"}}
		if c.When != nil {
			applies.Truth = m.scope
		}
		in.Checks = append(in.Checks, health.Check{Check: &m.config.Checks[i], Applies: applies, Result: m.results[c.Name]})
	}
	m.assessed = health.Assess(in)
	equal(m.t, m.memory(), in.Memory) // it is pure

	desired, slots := plan.Desired{TakeOver: m.config.TakeOver}, &health.Slots{Node: m.node, Record: record, Unlimited: true, Out: m.assessed.Out()}
	m.assessed.Want(&desired, slots)
	memo, _ := json.Marshal(m.assessed.Memory)
	desired.Memo, m.capped = string(memo), slots.Capped()
	p := plan.Compute(m.node, desired, m.now)
	m.node = p.Apply(p.Changes)
	m.last = health.Sighting{Node: m.node.DeepCopy(), At: m.now}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// together makes several steps happen with no pass between them.
func together(steps ...step) step {
	return func(m *machine) {
		for _, do := range steps {
			m.now = m.now.Add(time.Second)
			do(m)
		}
	}
}

// times makes the steps, each with its pass, several times over.
func times(n int, steps ...step) step {
	return func(m *machine) {
		for _, s := range slices.Repeat(steps, n) {
			m.do(s)
		}
	}
}

// edit replaces the config. In checks, KEYS stands for a condition and a taint.
func edit(checks string) step {
	return func(m *machine) {
		m.write("muster.yaml", "apiVersion: muster.internal/v1\nchecks: "+strings.ReplaceAll(checks, "KEYS", "condition: Healthy, taint: 'sick:NoSchedule'"))
		var err error
		if m.config, err = configfile.Load(hostfs.OS, config.Flags{Config: filepath.Join(m.dir, "muster.yaml")}); err != nil {
			m.t.Fatal(err)
		}
	}
}

func onTrial(names ...string) step {
	return func(m *machine) {
		m.trial = map[string]bool{}
		for _, name := range names {
			m.trial[name] = true
		}
	}
}

// says changes a check's result as a runner would.
func says(name string, state check.State) step {
	return func(m *machine) {
		r := m.results[name]
		if r.State == check.Failing && state != check.Failing {
			r.Failures = append(r.Failures, check.Failure{Began: r.Changed, Ended: m.now, Message: r.Message, Since: r.Since, Then: state})
		}
		if r.State != state {
			r.Changed = m.now
		}
		r.State, r.Message, r.Since, r.Ends = state, "it is "+string(state), 0, time.Time{}
		for _, spec := range m.assessed.Probes() {
			if spec.Name == name {
				r.Demand = spec.Demand
			}
		}
		m.results[name] = r
	}
}

var (
	fails  = says("a", check.Failing)
	passes = says("a", check.Passing)
	blind  = says("a", check.Unknown)
)

// logs has check a match a line, whose window is that long.
func logs(window time.Duration) step {
	return func(m *machine) {
		fails(m)
		r := m.results["a"]
		r.Since = m.now.Unix()
		r.Matches = append(r.Matches, check.Match{Position: r.Since, At: m.now, Line: r.Message})
		if window > 0 {
			r.Ends = m.now.Add(window)
		}
		m.results["a"] = r
	}
}

func restart(m *machine) { m.results, m.last = map[string]check.Result{}, health.Sighting{} }

func reboot(m *machine) {
	restart(m)
	m.boot += "+"
}

func wait(d time.Duration) step { return func(m *machine) { m.now = m.now.Add(d) } }

func scope(truth expr.Truth) step { return func(m *machine) { m.scope = truth } }

// order annotates the Node from a laptop whose clock is off by skew.
func order(annotation string, o orders.Order, skew time.Duration) step {
	return func(m *machine) {
		o.By, o.At = "ana", m.now.Add(skew)
		metav1.SetMetaDataAnnotation(&m.node.ObjectMeta, annotation, o.Encode())
	}
}

var (
	clears  = order(orders.ClearAnnotation("a"), orders.Order{}, 0)
	out     = order(orders.OutAnnotation, orders.Order{}, 0)
	returns = order(orders.ReturnAnnotation, orders.Order{}, 0)
	forces  = order(orders.ReturnAnnotation, orders.Order{Force: true}, 0)
)

func silences(d time.Duration) step {
	return func(m *machine) { order(orders.SilenceAnnotation("a"), orders.Order{Until: m.now.Add(d)}, 0)(m) }
}

func taints(keys ...string) step {
	return func(m *machine) {
		var got []string
		for _, t := range m.node.Spec.Taints {
			got = append(got, t.Key)
		}
		slices.Sort(got)
		equal(m.t, keys, got)
	}
}

var tainted, untainted = taints("sick"), taints()

func condition(want string) step {
	return func(m *machine) {
		got, _ := plan.Key{Kind: plan.Condition, Name: "Healthy"}.Value(m.node)
		equal(m.t, want, got)
	}
}

// faults checks the history and then the open faults, each as "check ending" or "check open".
func faults(want ...string) step {
	return func(m *machine) {
		var got []string
		for _, f := range m.memory().History {
			got = append(got, f.Check+" "+string(f.How))
		}
		for _, f := range m.memory().OpenFaults() {
			got = append(got, f.Check+" open")
		}
		equal(m.t, want, got)
	}
}

func probing(want ...string) step {
	return func(m *machine) {
		var got []string
		for _, spec := range m.assessed.Probes() {
			got = append(got, spec.Name)
		}
		equal(m.t, want, got)
	}
}

func held(want ...string) step { return func(m *machine) { equal(m.t, want, m.memory().Held()) } }
