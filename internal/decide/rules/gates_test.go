package rules_test

import (
	"testing"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

const ungated = "checks:\n- name: a\n  file: /a\n  taint: k=a:NoSchedule\n"

func (w *world) boot(id string) {
	w.restart()
	w.source("host-boot_id", "host-boot_id="+id)
}

// gated has created its Node, with the gate closed.
func gated(t *testing.T, gate string) *world {
	t.Helper()
	w := newWorld(t, ungated+"  gate: "+gate)
	w.boot("1")
	w.deleteNode()
	w.want(taintK, "a")
	return w
}

func opened(t *testing.T, gate string) *world {
	t.Helper()
	w := gated(t, gate)
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)
	return w
}

func TestAGateStaysClosedUntilItsCheckPasses(t *testing.T) {
	for _, gate := range []string{"boot", "once"} {
		w := gated(t, gate)
		w.verdict("a", check.Failing, "")
		w.want(taintK, "a")
		w.restart()
		w.wantNoWrite()
		w.Node.Spec.Taints = nil
		w.want(taintK, "a")
		w.verdict("a", check.Passing, "")
		w.want(taintK, gone)
	}
}

func TestAnOpenGateStaysOpen(t *testing.T) {
	for name, event := range map[string]func(*world){
		"restart":            (*world).restart,
		"unreadable boot ID": func(w *world) { w.restart(); w.breakSource("host-boot_id") },
		"another probe": func(w *world) {
			w.restart()
			w.configure("checks: [{name: a, tcp: ':1', taint: 'k=a:NoSchedule', gate: boot}]")
		},
		"boot becomes once": func(w *world) { w.restart(); w.configure(ungated + "  gate: once") },
	} {
		t.Run(name, func(t *testing.T) {
			w := opened(t, "boot")
			event(w)
			w.want(taintK, gone)
			w.verdict("a", check.Failing, "")
			w.want(taintK, gone)
			equal(t, plan.GateOpen, w.note("a").Gate)
		})
	}
}

func TestAPassDuringAnOutageOpensTheGate(t *testing.T) {
	w := gated(t, "boot")
	w.verdict("a", check.Passing, "")
	w.verdict("a", check.Failing, "")
	w.want(taintK, gone)
}

func TestANewBootClosesOnlyABootGate(t *testing.T) {
	for gate, want := range map[string]string{"boot": "a", "once": gone} {
		w := opened(t, gate)
		w.restart()
		w.breakSource("host-boot_id") // which must not make it forget the last one
		w.wantNoWrite()
		w.boot("2")
		w.want(taintK, want)
		w.verdict("a", check.Passing, "")
		w.want(taintK, gone)
	}
}

func TestANewNodeClosesAnyGate(t *testing.T) {
	for _, gate := range []string{"boot", "once"} {
		w := opened(t, gate)
		w.restart()
		w.deleteNode()
		w.want(taintK, "a")
	}
}

func TestAGateNewToANodeOnlyLiftsUntilTheNextBoot(t *testing.T) {
	for gate, afterBoot := range map[string]string{"boot": "a", "once": gone} {
		w := newWorld(t, ungated+"  gate: "+gate)
		w.boot("1")
		w.want(taintK, gone)
		w.verdict("a", check.Failing, "")
		w.want(taintK, gone)
		w.boot("1")
		w.wantNoWrite()
		w.boot("2")
		w.want(taintK, afterBoot)
	}
}

func TestAGateLiftsTheKubeletsTaintEvenLate(t *testing.T) {
	w := newWorld(t, ungated+"  gate: boot")
	w.foreignTaint("a")
	w.verdict("a", check.Failing, "")
	w.want(taintK, "a")
	w.verdict("a", check.Passing, "")
	w.want(taintK, gone)

	w.restart()
	w.foreignTaint("a")
	w.want(taintK, gone)
	w.foreignTaint("maintenance")
	w.want(taintK, "maintenance")
}

func TestGatesThatShareATaintLiftItWhenAllAreOpen(t *testing.T) {
	for _, value := range []string{"a", "b"} {
		w := newWorld(t, ungated+"  gate: boot\n- {name: b, file: /b, taint: 'k=b:NoSchedule', gate: boot}")
		w.foreignTaint(value)
		w.verdict("a", check.Passing, "")
		w.want(taintK, value)
		w.verdict("b", check.Passing, "")
		w.want(taintK, gone)
	}
}

func TestAnOpenGateDoesNotLiftAFailingChecksTaint(t *testing.T) {
	w := opened(t, "boot")
	w.configure(ungated + "  gate: boot\n- {name: b, file: /b, taint: 'k=a:NoSchedule'}")
	w.verdict("b", check.Failing, "")
	w.want(taintK, "a")
	w.restart()
	w.wantNoWrite()
	w.verdict("b", check.Passing, "")
	w.want(taintK, gone)
}

func TestANewGateSaysWhenItHasATaintToLift(t *testing.T) {
	w := newWorld(t, ungated+"  gate: once")
	for value, want := range map[string]bool{"a": true, "other": false} {
		w.foreignTaint(value)
		w.want(taintK, value)
		equal(t, want, w.note("a").Blocking)
	}
	w.Node.Spec.Taints = nil
	w.want(taintK, gone)
	equal(t, plan.CheckNote{Gate: plan.GateNew}, w.note("a"))
}
