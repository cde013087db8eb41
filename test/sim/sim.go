// Package sim runs a fleet's decisions with no cluster and no clock, so that a
// test can play hours of a rollout at once. The Leases are a map. Whatever
// concerns the API server is tested on a real one instead.
package sim

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

// A Fleet is some machines, and the Leases that they share.
type Fleet struct {
	Now      time.Time
	Machines []*Machine
	Claims   map[string]turns.Claim
	Orders   turns.Orders
	// OnWrite, if set, is called after each write to a Node.
	OnWrite func(m *Machine, before *corev1.Node)

	t       testing.TB
	dir     string
	slots   map[string][]string // holders, by the prefix of a set of slots
	changes int                 // to what the machines share
}

// A Machine is a Node and its agent, which remembers nothing between passes.
type Machine struct {
	Node    *corev1.Node
	Config  *config.Config
	Version string
	Facts   facts.Set
	// Verdict says what a check's probe finds here. With none, every check passes.
	Verdict func(config.Check) check.State
	// Down stops the agent. Refused keeps it from the Leases.
	Down, Refused bool
	Decision      rules.Decision

	grants caps.Grants
	// restsAt is the fleet's count of changes when it last had nothing to do, or -1.
	restsAt int
}

// New returns a fleet of Ready Nodes, n0 and so on, that have had a config since they were new, two hours ago.
func New(t testing.TB, size int, text string, prepare ...func(i int, m *Machine)) *Fleet {
	t.Helper()
	f := &Fleet{t: t, dir: t.TempDir(), Now: time.Unix(1e9, 0).UTC(), Claims: map[string]turns.Claim{}, slots: map[string][]string{}}
	c := f.Load(text)
	for i := range size {
		name := fmt.Sprint("n", i)
		m := &Machine{Config: c, Version: "v1", Facts: facts.Set{}}
		m.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(f.Now)}}
		m.Node.Status.NodeInfo.KubeletVersion = "v1.37.0"
		m.SetReady(true)
		for _, change := range prepare {
			change(i, m)
		}
		f.Machines = append(f.Machines, m)
	}
	f.Run(2 * time.Hour)
	return f
}

// Load returns a config, given without its apiVersion line.
func (f *Fleet) Load(text string, flags ...func(*config.Flags)) *config.Config {
	f.t.Helper()
	given := config.Flags{Config: filepath.Join(f.dir, "muster.yaml"), AttributePrefix: config.DefaultAttributePrefix}
	for _, change := range flags {
		change(&given)
	}
	if err := os.WriteFile(given.Config, []byte("apiVersion: muster.internal/v1\n"+text), 0o600); err != nil {
		f.t.Fatal(err)
	}
	c, err := configfile.Load(hostfs.OS, given)
	if err != nil {
		f.t.Fatalf("%v\n%s", err, text)
	}
	return c
}

// Configure gives a config to some machines, or to all, and lets them act on it.
func (f *Fleet) Configure(text string, only ...*Machine) {
	f.t.Helper()
	c := f.Load(text)
	for _, m := range f.Machines {
		if len(only) == 0 || slices.Contains(only, m) {
			m.Config = c
		}
	}
	f.Run(0)
}

// Run lets time pass, and every agent act whenever it has a reason to.
func (f *Fleet) Run(d time.Duration) {
	f.t.Helper()
	for _, m := range f.Machines {
		m.restsAt = -1 // the test may have changed anything
	}
	for end := f.Now.Add(d); ; {
		f.settle()
		if !f.Now.Before(end) {
			return
		}
		next := end
		for _, m := range f.Machines {
			if at := m.Decision.Next; !m.Down && at.After(f.Now) && at.Before(next) {
				next = at
			}
		}
		f.Now = next
	}
}

func (f *Fleet) settle() {
	f.t.Helper()
	for range 50 + 4*len(f.Machines) {
		acted := false
		for _, m := range f.Machines {
			if !m.Down && f.wakes(m) {
				acted = f.pass(m) || acted
			}
		}
		if !acted {
			return
		}
	}
	f.t.Fatal("the fleet never comes to rest")
}

// wakes reports whether an agent has a reason to make a pass.
func (f *Fleet) wakes(m *Machine) bool {
	d := m.Decision
	waitsForSlot := slices.ContainsFunc(m.grants, func(g caps.Grant) bool { return g.Answer == caps.Full })
	hasNews := m.restsAt != f.changes && (len(d.Turns.Watch) > 0 || waitsForSlot)
	return m.restsAt < 0 || hasNews || !d.Next.IsZero() && !d.Next.After(f.Now)
}

// pass is one pass of an agent, and then its requests for Leases. It reports whether anything changed.
func (f *Fleet) pass(m *Machine) (acted bool) {
	last, view := m.Decision, f.viewFor(m)
	for steps := 0; ; steps++ {
		m.Decision = rules.Decide(f.world(m, view))
		p, before := plan.Compute(m.Node, m.Decision.Desired, f.Now), m.Node
		if m.Node = p.Apply(p.Changes); reflect.DeepEqual(before, m.Node) {
			break
		}
		if acted = true; f.OnWrite != nil {
			f.OnWrite(m, before)
		}
		if steps > 4 {
			f.t.Fatalf("%s is written for ever: %v\n%s\n%s", m.Node.Name, p.Changes, plan.ReadMemo(before, ""), plan.ReadMemo(m.Node, ""))
		}
	}
	claims, grants := maps.Clone(f.Claims), m.grants
	if !m.Refused {
		f.serveClaims(m)
		f.serveSlots(m)
	}
	shared := !reflect.DeepEqual(claims, f.Claims) || !slices.Equal(grants, m.grants) || !slices.Equal(last.Limits, m.Decision.Limits)
	if shared || last.Needs.KeepOthers != m.Decision.Needs.KeepOthers {
		f.changes++
	}
	acted = acted || shared || !reflect.DeepEqual(last.Turns, m.Decision.Turns)
	if m.restsAt = f.changes; acted {
		m.restsAt = -1
	}
	return acted
}

func (f *Fleet) world(m *Machine, view turns.View) rules.World {
	results := map[string]check.Result{}
	for _, c := range m.Config.Checks {
		state := check.Passing
		if m.Verdict != nil {
			state = m.Verdict(c)
		}
		results[c.Name] = check.Result{State: state, HasPassed: state == check.Passing}
	}
	return rules.World{Config: m.Config, Version: m.Version, Now: f.Now, Facts: m.Facts, Results: results, Node: m.Node, Grants: m.grants, Turns: view}
}

// View returns the rollout's Leases as they are.
func (f *Fleet) View() turns.View {
	return turns.View{At: f.Now, Claims: maps.Clone(f.Claims), Orders: f.Orders, Counts: map[caps.Group]int{}}
}

func (f *Fleet) viewFor(m *Machine) turns.View {
	switch {
	case len(m.Decision.Turns.Watch) == 0:
		return turns.View{}
	case m.Refused:
		return turns.View{Error: "forbidden", Refused: true}
	}
	view := f.View()
	for _, group := range m.Decision.Turns.Count {
		view.Counts[group] = f.count(group)
	}
	return view
}

func (f *Fleet) count(group caps.Group) (nodes int) {
	for _, m := range f.Machines {
		if group == (caps.Group{Budget: config.RolloutBudget}) || slices.ContainsFunc(m.Decision.Limits, func(n caps.Need) bool { return n.Group == group }) {
			nodes++
		}
	}
	return nodes
}

func (f *Fleet) serveClaims(m *Machine) {
	want := m.Decision.Turns
	for _, c := range want.Hold {
		have, taken := f.Claims[c.Name]
		outdated := c.Since.After(have.Since)
		c.Node, c.Since, c.Raced = m.Node.Name, have.Since, false
		if !taken || have.Node == c.Node && (outdated || !reflect.DeepEqual(have, c)) {
			c.Since = f.Now
			f.Claims[c.Name] = c
		}
	}
	maps.DeleteFunc(f.Claims, func(name string, c turns.Claim) bool {
		return c.Node == m.Node.Name && !slices.ContainsFunc(want.Hold, func(held turns.Claim) bool { return held.Name == name })
	})
}

func (f *Fleet) serveSlots(m *Machine) {
	needs, name := m.Decision.Needs, m.Node.Name
	m.grants = nil
	for _, need := range needs.List {
		most, holders := need.Count, f.slots[need.Prefix()]
		if need.Percent > 0 {
			most = caps.Share(need.Percent, f.count(need.Group))
		}
		grant := caps.Grant{Need: need, Answer: caps.Granted, Slot: need.Prefix() + name}
		switch {
		case slices.Contains(holders, name):
		case len(holders) < most || slices.Contains(needs.Carried, need):
			f.slots[need.Prefix()] = append(holders, name)
		default:
			grant.Answer, grant.Slot = caps.Full, ""
		}
		m.grants = append(m.grants, grant)
	}
	for prefix, holders := range f.slots {
		if !needs.KeepOthers && !slices.ContainsFunc(needs.List, func(n caps.Need) bool { return n.Prefix() == prefix }) {
			f.slots[prefix] = slices.DeleteFunc(holders, func(holder string) bool { return holder == name })
		}
	}
}

// With returns the machines that have a key, given as "label a=b" or "taint k:NoSchedule".
func (f *Fleet) With(key string) (machines []*Machine) {
	for _, m := range f.Machines {
		if m.Has(key) {
			machines = append(machines, m)
		}
	}
	return machines
}

// Has reports whether the Node has a key, and its value if one is given.
func (m *Machine) Has(key string) bool {
	kind, rest, _ := strings.Cut(key, " ")
	name, want, withValue := strings.Cut(rest, "=")
	value, there := plan.Key{Kind: plan.Kind(kind), Name: name}.Value(m.Node)
	return there && (!withValue || value == want)
}

// SetReady does what a kubelet would.
func (m *Machine) SetReady(ready bool) {
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	m.Node = m.Node.DeepCopy()
	others := slices.DeleteFunc(m.Node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	m.Node.Status.Conditions = append(others, corev1.NodeCondition{Type: corev1.NodeReady, Status: status})
}

// SetFacts replaces a source with some name=value facts.
func (m *Machine) SetFacts(source string, pairs ...string) {
	all := map[string]facts.Fact{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all[source+"-"+name] = facts.Fact{Value: value}
	}
	m.Facts[source] = facts.Source{Name: source, Facts: all}
}

// Fail makes the checks of these names fail, and all others pass.
func (m *Machine) Fail(names ...string) {
	m.Verdict = func(c config.Check) check.State {
		if slices.Contains(names, c.Name) {
			return check.Failing
		}
		return check.Passing
	}
}

// Delete removes a machine and its Node, and so its Leases.
func (f *Fleet) Delete(gone *Machine) {
	f.Machines = slices.DeleteFunc(f.Machines, func(m *Machine) bool { return m == gone })
	maps.DeleteFunc(f.Claims, func(_ string, c turns.Claim) bool { return c.Node == gone.Node.Name })
	for prefix, holders := range f.slots {
		f.slots[prefix] = slices.DeleteFunc(holders, func(holder string) bool { return holder == gone.Node.Name })
	}
}
