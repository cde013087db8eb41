//go:build compat

package compat_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/muster/muster/test/rig"
)

func TestOldAndNewAgentsShareOneBudget(t *testing.T) {
	released, current := versions(t)
	private := rig.Private(t)
	const most, sick = 2, "taint sick:NoSchedule"
	for check, budget := range map[string]string{"count": "maxNodes: 2", "zoned": "maxNodes: 2, per: zone", "share": "maxNodes: 34%"} {
		t.Run(check, func(t *testing.T) {
			r := private.For(t)
			healthy := r.File("ok", "")
			var failing []*rig.Machine
			for i, v := range []version{released, current, released, current, released, current} {
				m := r.Machine(fmt.Sprint(check, "-", v.name, "-", i), fmt.Sprintf(`
labels: {zone: A_1} # rollout: as by default
checks: [{name: %s, exec: [test, -e, %q, -o, -e, $DIR/ok], interval: 200ms, condition: Healthy, taint: "sick:NoSchedule", %s}]`, check, healthy, budget))
				v.start(m)
				failing = append(failing, m)
			}
			seen := history(r)
			rig.Must(t, os.Remove(healthy))

			// They recover one by one, so every agent has its turn with a slot.
			for len(failing) > 0 {
				want := min(most, len(failing))
				if check == "share" {
					want = 1 // today's agents count only each other, which errs on the safe side
				}
				var tainted []*rig.Machine
				r.Eventually(func() error {
					tainted = slices.DeleteFunc(slices.Clone(failing), func(m *rig.Machine) bool { return rig.Holds(m.Get(), sick) != nil })
					if len(tainted) < want {
						return fmt.Errorf("%d Nodes are tainted, want %d; slots: %v", len(tainted), want, slots(r, check))
					}
					return nil
				})
				tainted[0].Write("ok", "")
				tainted[0].Await("no " + sick)
				failing = slices.DeleteFunc(failing, func(m *rig.Machine) bool { return m == tainted[0] })
			}
			awaitNoSlots(r, check)

			tainted, peak := map[string]bool{}, 0
			for _, node := range seen() {
				delete(tainted, node.Name)
				if rig.Holds(node, sick) == nil {
					tainted[node.Name] = true
				}
				peak = max(peak, len(tainted))
			}
			if peak > most {
				t.Errorf("at the most %d Nodes were tainted at once, want %d", peak, most)
			}
		})
	}
}

func TestAnUpgradeLiftsNoTaintThatIsOverTheDefaultCap(t *testing.T) {
	released, current := versions(t)
	r := rig.Private(t)
	const sick = "taint sick:NoSchedule"
	var (
		machines []*rig.Machine
		agents   []*rig.Agent
	)
	for i := range 4 {
		m := r.Machine(fmt.Sprint("n", i), `checks: [{name: disk, exec: [test, -e, $DIR/ok], interval: 100ms, taint: "sick:NoSchedule"}] # rollout: as by default`)
		if i == 0 {
			m.Write("ok", "")
		}
		machines, agents = append(machines, m), append(agents, released.start(m))
	}
	healthy := machines[0]
	ends := []func(){healthy.Always("no " + sick)}
	for _, m := range machines[1:] {
		m.Await(sick)
		ends = append(ends, m.Always(sick))
	}
	for i, m := range machines {
		agents[i].Stop()
		agents[i] = current.start(m)
		agents[i].AwaitMetric(float64(min(i, 1)), "muster_budget_slot_held")
	}
	healthy.Remove("ok")
	agents[0].AwaitMetric(1, "muster_budget_waiting")
	for _, end := range ends {
		end()
	}
}

func TestOldAndNewAgentsShareOneRollout(t *testing.T) {
	released, current := versions(t)
	const config = "rollout: {maxNodes: 1, soak: 1h}\nlabels: {a: %d}"
	for _, pair := range [][2]version{{released, current}, {current, released}} {
		t.Run(pair[0].name+" first", func(t *testing.T) {
			r := rig.Private(t)
			first, second := r.Machine("first", fmt.Sprintf(config, 1)), r.Machine("second", fmt.Sprintf(config, 1))
			pair[0].start(first)
			waiter := pair[1].start(second)
			waits := second.Always("label a=1")
			first.Configure(fmt.Sprintf(config, 2))
			first.Await("label a=2")
			second.Configure(fmt.Sprintf(config, 2))
			waiter.AwaitMetric(1, "muster_rollout_waiting")
			waits()
			first.Delete()
			second.Await("label a=2")
		})
	}
}
