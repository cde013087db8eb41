package rollout_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/test/sim"
)

var seeds = flag.Uint64("seeds", 8, "how many fleets to play")

// edit changes three keys, and every third has a new check that fails everywhere.
func edit(n int) string {
	text := fmt.Sprintf("rollout: {maxNodes: 25%%}\nlabels: {edit: %d, only-%[1]d: x}\ntaints: ['edit-%[1]d:NoSchedule']\n", n)
	if n%3 == 2 {
		text += fmt.Sprintf("checks: [{name: bad-%d, file: /a, condition: Bad}]", n)
	}
	return text
}

// A witness checks each write to a Node, by nothing but the Nodes and the time.
type witness struct {
	*sim.Fleet
	t *testing.T
	// took has when each Node first had each edit.
	took map[string]map[*sim.Machine]time.Time
	// lastTurn is when each Node last took an edit that was new to it.
	lastTurn map[*sim.Machine]time.Time
}

func (w *witness) see(m *sim.Machine, before *corev1.Node) {
	n := m.Node.Labels["edit"]
	if !m.Has("label only-"+n) || len(m.Node.Labels) != 2 || !m.Has("taint edit-"+n+":NoSchedule") || len(m.Node.Spec.Taints) != 1 {
		w.t.Errorf("%s shows part of an edit: %v %v", m.Node.Name, m.Node.Labels, m.Node.Spec.Taints)
	}
	if n == before.Labels["edit"] {
		return
	}
	if _, had := w.took[n][m]; had || n == "0" {
		delete(w.lastTurn, m)
		return
	}
	if w.took[n] == nil {
		w.took[n] = map[*sim.Machine]time.Time{}
	}
	soaking, soaked, atOnce := 0, 0, 1
	for _, other := range w.Machines {
		at, had := w.took[n][other]
		has := other != m && other.Node.Labels["edit"] == n
		switch {
		case had && w.Now.Sub(at) >= time.Minute:
			soaked++
		case has:
			soaking++
		}
		if has && other.Has("condition Bad=False") {
			w.t.Errorf("%s took edit %s, which fails on %s", m.Node.Name, n, other.Node.Name)
		}
		if other != m && w.Now.Sub(w.lastTurn[other]) < time.Minute {
			atOnce++
		}
	}
	if soaked == 0 && soaking > 0 || atOnce > 3 {
		w.t.Errorf("%s took edit %s with %d in their soak of it, %d past it and %d in any", m.Node.Name, n, soaking, soaked, atOnce)
	}
	w.took[n][m], w.lastTurn[m] = w.Now, w.Now
}

func TestAMistakeReachesFewNodesWhateverOrderThingsHappenIn(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := sim.New(t, 12, edit(0), func(_ int, m *sim.Machine) { m.Fail("bad-2", "bad-5") })
			w := &witness{Fleet: f, t: t, took: map[string]map[*sim.Machine]time.Time{}, lastTurn: map[*sim.Machine]time.Time{}}
			f.OnWrite = w.see
			for _, n := range []int{1, 2, 1, 3, 4, 5, 6} {
				// The ConfigMap reaches the Nodes over some minutes, while agents die and come back.
				for _, i := range random.Perm(len(f.Machines)) {
					f.Configure(edit(n), f.Machines[i])
					other := f.Machines[random.IntN(len(f.Machines))]
					other.Down = !other.Down && random.IntN(4) == 0
					f.Run(time.Duration(random.IntN(30)) * time.Second)
				}
				f.Run(time.Duration(random.IntN(3)*random.IntN(5)) * time.Minute)
			}
			for _, m := range f.Machines {
				m.Down = false
			}
			f.Run(time.Hour)
			count(t, f, "label edit=6", 12)
			for _, c := range f.Claims {
				equal(t, "a Lease that is left is the canary's word", c.Role == turns.Canary && c.Passed, true)
			}
			equal(t, "Nodes that wait", slices.ContainsFunc(f.Machines, func(m *sim.Machine) bool { return m.Decision.Rollout.Waits() }), false)
		})
	}
}
