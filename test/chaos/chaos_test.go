//go:build chaos

// Package chaos_test injects faults into a small fleet of real agents, and
// checks every version of every Node against muster's promises. A seed fixes
// the order of the faults, and not how they interleave with the agents.
package chaos_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/test/rig"
)

var (
	faultCount = flag.Int("faults", 500, "how many faults to inject")
	seed       = flag.Uint64("seed", 1, "the seed that picks them")
	defaults   = flag.Bool("defaults", false, "leave the rollout and the caps as they are by default")
)

// survivor is never killed, so that a leak would add up in it.
const survivor = "host-0"

func TestMain(m *testing.M) { rig.Main(m) }

// inject returns how many faults of each kind landed.
func inject(hosts []*host) map[string]int {
	var deck []fault
	for _, f := range slices.Concat(faults, partFaults) {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	var mu sync.Mutex
	landed, total := map[string]int{}, 0
	for random := rand.New(rand.NewPCG(*seed, 0)); ; {
		f := pick(random, deck...)
		f.inject(pick(random, hosts...), random, func() {
			mu.Lock()
			defer mu.Unlock()
			landed[f.name]++
			total++
		})
		<-time.After(time.Duration(random.IntN(100)) * time.Millisecond)
		mu.Lock()
		done, counts := total >= *faultCount, maps.Clone(landed)
		mu.Unlock()
		if done {
			return counts
		}
	}
}

// settle ends every fault, and waits until each Node is as its config says.
func settle(r *rig.Rig, hosts []*host) {
	r.T.Helper()
	if *defaults {
		defer hurry(r, hosts)()
	}
	for _, h := range hosts {
		for len(h.armed) > 0 {
			select {
			case <-h.armed:
			default:
			}
		}
		h.slotOutage.Store(nil)
		h.revision += 3 - h.revision%3 // so that the next config has every check
		h.mend()
		for _, file := range probed {
			h.Write(file, "")
		}
	}
	for _, h := range hosts {
		h.Eventually(h.endOrders)
	}
	for _, h := range hosts {
		h.Eventually(h.mendParts)
	}
	for _, h := range hosts {
		h.Await("label stable=yes", "label zone=a", fmt.Sprint("label revision=", h.revision), fmt.Sprint("no label only-", 1-h.revision%2),
			fmt.Sprint("resource example.com/dongles=", h.revision), "condition Sick=False", "condition Disk=True",
			"taint sick:PreferNoSchedule", "no "+gateTaint, "no "+budgetedTaint, "no "+ruleTaint, "no "+latchedTaint)
		if !h.kubelet {
			h.Await("condition Ready=True")
		}
		h.agent.AwaitHTTP("/readyz", http.StatusOK)
		h.agent.AwaitMetric(1, "muster_keys_skipped") // the one that the policy refuses
	}
	r.Eventually(func() error {
		slots, err := budget.List(r.T.Context(), r.Client.CoordinationV1().Leases(budget.DefaultNamespace), "")
		// A canary's word stays. The last release takes a slot even of a budget that allows every Node.
		slots = slices.DeleteFunc(slots, func(s budget.Slot) bool { return s.Budget == "" || mixed(s.Node) && s.Budget == "sick" })
		if err != nil || len(slots) > 0 {
			return errors.Join(err, fmt.Errorf("slots leaked: %v", slots))
		}
		return nil
	})
}

// hurry approves every edit until the function that it returns is called. By
// default these Nodes would take them one at a time, a minute apart.
func hurry(r *rig.Rig, hosts []*host) (stop func()) {
	mark := func(claim string) {
		for _, h := range hosts {
			r.Eventually(func() error {
				if _, ok := h.rival(false, rig.Set(claim)); !ok {
					return errors.New(h.Name + " has no Node")
				}
				return nil
			})
		}
	}
	mark(hurriedMark + "=yes")
	ctx, cancel := context.WithCancel(r.T.Context())
	var approving sync.WaitGroup
	approving.Go(func() {
		for sleep.For(ctx, 2*time.Second) {
			r.Muster("rollout", "approve", "--now")
		}
	})
	return func() {
		cancel()
		approving.Wait()
		rig.Must(r.T, budget.ChangeOrders(r.T.Context(), r.Client.CoordinationV1().Leases(budget.DefaultNamespace), func(o *turns.Orders) { *o = turns.Orders{} }))
		mark("no " + hurriedMark)
	}
}

// endOrders ends all that would keep the Node as it is, or a rollout slot taken.
func (h *host) endOrders() error {
	if h.kubelet {
		h.rival(true, rig.AsKubelet)
	}
	if mixed(h.Name) {
		return nil
	}
	node, ok := h.rival(false, rig.Set("no annotation "+orders.PauseAnnotation, "no annotation "+orders.SilenceAnnotation("disk")))
	if ok && has(node, "condition Array=True") && h.agent.Metric("muster_check_latched", `check="array"`) == 0 {
		return nil
	}
	h.order(orders.ClearAnnotation("array"), forever)
	<-time.After(time.Second) // each order costs the agent a write, and it has a ceiling
	return fmt.Errorf("%s is still latched", h.Name)
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	r := rig.Private(t)
	history := record(r)
	var hosts []*host
	for i := range 8 {
		hosts = append(hosts, newHost(r, fmt.Sprint("host-", i)))
	}
	for i := range 4 {
		h := newHost(r, fmt.Sprint("mixed-", i))
		hosts = append(hosts, h)
		if i%2 == 0 {
			h.restart(h.swapRelease)
		}
	}
	settle(r, hosts)
	// The least of several looks leaves out a probe that is running.
	least := func(metric string) float64 {
		var looks []float64
		for tick := time.Tick(20 * time.Millisecond); len(looks) < 20; <-tick {
			looks = append(looks, hosts[0].agent.Metric(metric))
		}
		return slices.Min(looks)
	}
	before := map[string]float64{"go_goroutines": least("go_goroutines"), "process_open_fds": least("process_open_fds")}

	landed := inject(hosts)
	for _, name := range slices.Sorted(maps.Keys(landed)) {
		t.Logf("%4d %s", landed[name], name)
	}
	settle(r, hosts)
	for metric, was := range before {
		r.Eventually(func() error {
			if now := least(metric); now > was {
				r.Muster("rollout", "resume") // a Node that took an edit back watches its halt for ten minutes
				return fmt.Errorf("%s grew from %v to %v", metric, was, now)
			}
			return nil
		})
		t.Logf("%s: %v before, %v after", metric, was, least(metric))
	}

	versions := history()
	t.Logf("seed %d: checked %d versions; %s made %d writes", *seed, len(versions), survivor, hosts[0].writes.Load())
	for _, claim := range []string{budgetedTaint, ruleTaint, latchedTaint, cardTaint, cableTaint, "annotation " + orders.PauseAnnotation} {
		with := slices.DeleteFunc(slices.Clone(versions), func(v version) bool { return v.node == nil || !has(v.node, claim) })
		t.Logf("%6d with %s", len(with), claim)
		if len(with) == 0 {
			t.Errorf("no Node ever had %s; inject more faults", claim)
		}
	}
	for _, violation := range violations(versions) {
		t.Error(violation)
	}
	if t.Failed() {
		saveHistory(t, versions)
	}
}
