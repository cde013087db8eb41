//go:build chaos

package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/test/rig"
)

const lastingFaults = "a fault ends only when the machine is mended, or a person says so"

// Two parts hang off a bus that may vanish, and their checks keep being renamed.
// Only a person ends the card's fault, and only the test's end mends the cable.
const (
	cardTaint, cableTaint = "taint card:NoSchedule", "taint cable:NoSchedule"
	// mendedMark is on a Node from before its cable is mended until before it breaks.
	mendedMark = "annotation rival/mended"
	// watchedMark is on a Node that is deleted while its agent is sure to be running.
	watchedMark = "annotation rival/watched"
)

var parts = []struct{ taint, condition string }{{cardTaint, "condition Card=False"}, {cableTaint, "condition Cable=False"}}

// partChecks continues a config's list of checks.
func (h *host) partChecks() string {
	return fmt.Sprintf(`
  - {name: card-%[1]d, when: feature-bus, file: card-ok, interval: 100ms, until: cleared, condition: Card, taint: "card:NoSchedule", maxNodes: 100%%}
  - {name: cable-%[1]d, when: feature-bus, file: cable-ok, interval: 100ms, condition: Cable, taint: "cable:NoSchedule", maxNodes: 100%%}
featureFiles: features`, h.renames%2)
}

func (h *host) clearCard() bool {
	order := "=" + orders.Order{At: time.Now()}.Encode()
	_, ok := h.rival(false, rig.Set("annotation "+orders.ClearAnnotation("card-0")+order, "annotation "+orders.ClearAnnotation("card-1")+order))
	return ok
}

func (h *host) plugParts() {
	h.Write("features/bus", "bus=true\n")
	h.Write("card-ok", "")
	h.Write("cable-ok", "")
}

// mendParts returns nil once neither part has a fault.
func (h *host) mendParts() error {
	if mixed(h.Name) {
		return nil
	}
	node, ok := h.rival(false, rig.Set(mendedMark+"=yes"))
	if !ok {
		return errors.New(h.Name + " has no Node")
	}
	h.plugParts()
	if has(node, "condition Card=True") && has(node, "condition Cable=True") && h.agent.Metric("muster_check_latched") == 0 {
		return nil
	}
	h.clearCard()
	<-time.After(time.Second) // each order costs the agent a write, and it has a ceiling
	return errors.New("a part of " + h.Name + " still has a fault")
}

// onParts makes a fault that the last release is spared.
func onParts(do func(*host, *rand.Rand) bool) func(*host, *rand.Rand, func()) {
	return possible(func(h *host, random *rand.Rand) bool { return !mixed(h.Name) && do(h, random) })
}

var partFaults = []fault{
	{"card failed or recovered", 20, onParts(func(h *host, random *rand.Rand) bool {
		if h.Remove("card-ok"); random.IntN(2) == 0 {
			h.Write("card-ok", "")
		}
		return true
	})},
	{"card cleared", 4, onParts(func(h *host, _ *rand.Rand) bool { return h.clearCard() })},
	{"cable broke", 6, onParts(func(h *host, _ *rand.Rand) bool {
		_, ok := h.rival(false, rig.Set("no "+mendedMark))
		if ok {
			h.Remove("cable-ok")
		}
		return ok
	})},
	{"devices vanished or came back", 16, onParts(func(h *host, random *rand.Rand) bool {
		h.Write("features/bus", pick(random, "bus=true\n", "other=true\n"))
		return true
	})},
	{"checks renamed", 12, onParts(func(h *host, _ *rand.Rand) bool {
		h.renames++
		h.configure()
		return true
	})},
	{"Node deleted under its agent", 6, onParts(func(h *host, _ *rand.Rand) bool {
		if code, _ := h.agent.Get("/readyz"); h.kubelet || code != http.StatusOK {
			return false
		}
		if _, ok := h.rival(false, rig.Set(watchedMark+"=yes")); !ok {
			return false
		}
		h.Delete()
		h.Await("no " + watchedMark)
		return true
	})},
}

// A partFault is a part's fault on one host, whatever becomes of its Node.
type partFault struct{ host, taint string }

// faultsLast returns each time that a part's fault ended with no cause. It goes
// by what the scheduler sees, and by nothing that the agent stores.
func faultsLast(history []version) (broken []string) {
	// open is false for a fault until a person has asked to end it.
	open, nodes := map[partFault]bool{}, map[string]*corev1.Node{}
	for _, v := range history {
		if v.node == nil {
			continue
		}
		now, before := v.node, nodes[v.node.Name]
		if nodes[now.Name] = now; v.deleted {
			delete(nodes, now.Name)
		}
		for _, part := range parts {
			fault := partFault{now.Name, part.taint}
			mayEnd, wasOpen := open[fault]
			if part.taint == cableTaint {
				mayEnd = mayEnd || has(now, mendedMark)
			} else if before != nil {
				clearing := orders.ClearAnnotation("card-0")
				mayEnd = mayEnd || now.Annotations[clearing] != before.Annotations[clearing]
			}
			lifted := before != nil && has(before, part.taint) && !has(now, part.taint)
			shows := has(now, part.taint) || has(now, part.condition)
			// A new Node's cable check may have yet to decide, but it must not pass.
			undecided := !shows && part.taint == cableTaint && !has(now, "condition Cable") && (before == nil || !has(before, "condition Cable"))
			if wasOpen && !mayEnd && (lifted || !shows && !undecided) {
				broken = append(broken, fmt.Sprintf("%s: at revision %d, %s lost %s", lastingFaults, v.revision(), now.Name, part.taint))
			}
			switch {
			case v.deleted && !has(now, watchedMark), !shows && !undecided:
				delete(open, fault)
			case shows:
				open[fault] = wasOpen && mayEnd
			}
		}
	}
	return broken
}

func TestCheckerCatchesAFaultThatVanished(t *testing.T) {
	node := func(claims ...string) version {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		rig.Set(claims...)(n)
		return version{node: n}
	}
	deleted := func(claims ...string) version { return version{node: node(claims...).node, deleted: true} }
	card, cable := []string{cardTaint, "condition Card=False"}, []string{cableTaint, "condition Cable=False"}
	cleared := "annotation " + orders.ClearAnnotation("card-0") + "=1"
	for name, c := range map[string]struct {
		history []version
		broken  bool
	}{
		"its taint is lifted":    {[]version{node(card...), node("condition Card=False")}, true},
		"its keys go":            {[]version{node(cable...), node()}, true},
		"by an old order":        {[]version{node(cleared), node(append(card, cleared)...), node(cleared)}, true},
		"with its Node":          {[]version{node(card...), deleted(append(card, watchedMark)...), node("condition Card=True")}, true},
		"with its Node and host": {[]version{node(card...), deleted(card...), node()}, false},
		"by a person":            {[]version{node(card...), node(append(card, cleared)...), node(cleared)}, false},
		"once it is mended":      {[]version{node(cable...), node(mendedMark, "condition Cable=True")}, false},
	} {
		if got := faultsLast(c.history); len(got) > 0 != c.broken {
			t.Errorf("%s: the checker found %q", name, got)
		}
	}
}

// A real agent loses a fault if someone takes its memo while it is down.
func TestCheckerCatchesAnAgentThatForgets(t *testing.T) {
	r := rig.Private(t)
	history := record(r)
	h := newHost(r, "forgetful")
	h.Remove("card-ok")
	h.Await(cardTaint)
	h.restart(func() {
		h.rival(false, rig.Set("no annotation muster.internal/state"))
		h.Write("card-ok", "")
	})
	h.Await("no " + cardTaint)
	wantViolation(t, history(), lastingFaults)
}
