//go:build scale

package scale_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/test/rig"
)

// Each agent is a process of its own. The soak is long, so that the test does not race it.
func TestMistakesAreShownFirstReachFewNodesAndAreUndone(t *testing.T) {
	const (
		size, allowed = 200, 10
		good          = "rollout: {soak: 1h}\ninventory: $DIR/cmdb.csv\nlabels: {rack: '${inventory-rack}', managed: 'yes'}\n"
	)
	r := rig.Private(t)
	r.StopControllers() // no kubelet keeps these Nodes alive
	r.Populate(size)
	inventory := func(rack string) string {
		var rows strings.Builder
		for i := range size {
			fmt.Fprintf(&rows, "node-%04d,%s,x\n", i, rack)
		}
		return "host,rack,other\n" + rows.String()
	}
	// live has the files that every agent reads, and draft those that an operator is editing.
	live, draft := r.Machine("live", good), r.Machine("draft", good)
	live.Write("cmdb.csv", inventory("r1"))
	draft.Write("cmdb.csv", inventory("r1"))
	var running []*rig.Agent
	for i := range size {
		running = append(running, r.Machine(fmt.Sprintf("node-%04d", i), "").Start("--config", live.Path("config.yaml")))
	}
	nodes := takeCensus(r)
	await := func(want int, claims ...string) {
		t.Helper()
		r.Eventually(func() error {
			if got := nodes.count(claims...); got != want {
				return fmt.Errorf("%d Nodes have %v, want %d", got, claims, want)
			}
			return nil
		})
	}
	awaitRolloutFull := func() {
		t.Helper()
		for _, a := range running {
			r.Eventually(func() error {
				if s := a.Status().Rollout; s.Slot == "" && !s.Waits() {
					return fmt.Errorf("%s has not seen the change", a.Address)
				}
				return nil
			})
		}
	}
	preview := func() rig.Output { return r.Muster("plan", "--all", "--config", draft.Path("config.yaml")) }
	r.Eventually(func() error {
		if out := preview(); !out.Has("0 of 200 Nodes would change.") {
			return fmt.Errorf("not all have reported: %s%s", out.Stdout, out.Stderr)
		}
		return nil
	})

	// An eviction that nothing caps waits for a person, and then has a canary.
	evicts := good + "rules: [{when: inventory-other = x, taints: ['old:NoExecute']}]"
	draft.Configure(evicts)
	preview().Expect(2, "CHANGE 200 node-0000,node-0001,node-0002 + taint old:NoExecute", "Only on `muster rollout approve`: 200 Nodes")
	live.Configure(evicts)
	awaitRolloutFull()
	equal(t, "Nodes that were tainted with no approval", nodes.ever("taint old:NoExecute"), 0)
	r.Muster("rollout", "approve").Expect(0)
	await(1, "taint old:NoExecute")
	live.Configure(good)
	await(0, "taint old:NoExecute")
	r.Muster("rollout", "status", "--wait").Expect(0)

	draft.Configure(good)
	draft.Write("cmdb.csv", inventory(""))
	preview().Expect(2, "CHANGE 200 node-0000,node-0001,node-0002 - label rack")
	live.Write("cmdb.csv", inventory(""))
	await(allowed, "no label rack")
	awaitRolloutFull()
	live.Write("cmdb.csv", inventory("r1"))
	await(size, "label rack=r1")

	equal(t, "Nodes that were ever tainted", nodes.ever("taint old:NoExecute"), 1)
	equal(t, "Nodes that ever lost their rack", nodes.ever("label managed", "no label rack"), allowed)
}

func equal(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %d, want %d", what, got, want)
	}
}
