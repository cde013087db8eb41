package health_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
)

const (
	polled   = "[{name: a, exec: probe, KEYS}]"
	latching = "[{name: a, exec: probe, until: cleared, KEYS}]"
	xid      = "[{name: a, kernelLog: Xid, when: cpu-count > 1, KEYS}]"
	windowed = "[{name: a, kernelLog: {pattern: Xid, within: 20m}, KEYS}]"
	day      = 24 * time.Hour
)

var (
	line   = logs(0)
	vanish = scope(expr.False)
	// crash is a fault that a reboot ends.
	crash = times(1, line, reboot, passes)
)

func TestAFaultIsARecord(t *testing.T) {
	m := newMachine(t, xid)
	m.do(line)
	began := m.now
	m.do(wait(time.Hour))
	m.do(clears)
	equal(t, []health.Fault{{
		Check: "a", Reason: "AFailed", Message: "it is failing", Since: began, Boot: "1", Ended: m.now, How: health.Cleared, By: "ana",
	}}, m.memory().History)
}

func TestWhatEndsAFault(t *testing.T) {
	tell(t, map[string]story{
		"a pass":                  {polled, []step{fails, faults("a open"), passes, untainted, faults("a recovered")}},
		"not a restart":           {polled, []step{fails, restart, tainted, fails, faults("a open")}},
		"not a blind probe":       {polled, []step{fails, blind, tainted, faults("a open"), fails, faults("a open")}},
		"a clear of a blind one":  {polled, []step{fails, blind, clears, untainted, condition("Unknown"), faults("a cleared")}},
		"no clear while it fails": {latching, []step{fails, clears, tainted, faults("a open"), passes, tainted}},
		"its duration": {"[{name: a, exec: probe, until: 10m, KEYS}]", []step{
			fails, passes, wait(9 * time.Minute), tainted, wait(time.Minute), untainted, faults("a recovered"),
		}},
		"a reboot, once the probe has passed": {xid, []step{line, reboot, blind, tainted, faults("a open"), passes, untainted, faults("a rebooted")}},
		"a reboot, with another after it":     {xid, []step{line, reboot, line, tainted, faults("a rebooted", "a open")}},
		"removing the check":                  {latching, []step{fails, edit("[]"), untainted, faults("a removed")}},
		"an edit to its when": {xid, []step{
			line, together(edit(strings.Replace(xid, "> 1", "> 2", 1)), vanish), untainted, faults("a removed"), probing(),
		}},
	})
}

func TestAChangeInTheFactsEndsNoFault(t *testing.T) {
	const scoped = "[{name: a, exec: probe, when: cpu-count > 1, KEYS}]"
	tell(t, map[string]story{
		"latched": {xid, []step{line, vanish, tainted, condition("False"), restart, passes, tainted, reboot, passes, untainted, condition(""), probing()}},
		"polled":  {scoped, []step{fails, vanish, tainted, probing("a"), reboot, fails, tainted, passes, untainted, condition(""), probing()}},
		"cleared": {scoped, []step{fails, vanish, clears, untainted, probing(), faults("a cleared")}},
		"unknown": {scoped, []step{fails, scope(expr.Unknown), tainted, vanish, tainted}},
		"a probe that finds no hardware": {polled, []step{
			fails, says("a", health.NotApplicable), tainted, condition("False"), clears, untainted, condition(""), probing("a"),
		}},
		"a cleared line stays cleared": {xid, []step{line, clears, vanish, scope(expr.True), untainted}},
	})
}

func TestARenamedCheckKeepsItsFault(t *testing.T) {
	renamed := edit(strings.Replace(xid, "name: a", "name: b", 1))
	sameResult := func(m *machine) { m.results["b"] = m.results["a"] }
	tell(t, map[string]story{
		"open":              {xid, []step{line, renamed, tainted, says("b", check.Passing), tainted, faults("b open")}},
		"cleared":           {xid, []step{line, clears, renamed, sameResult, untainted}},
		"held":              {xid, []step{times(3, crash), renamed, says("b", check.Passing), tainted, held("b")}},
		"a new probe":       {xid, []step{line, together(edit(strings.Replace(xid, "Xid", "NVRM", 1)), restart), passes, tainted}},
		"a new probe too":   {xid, []step{line, edit("[{name: b, kernelLog: NVRM}]"), untainted, faults("a removed")}},
		"another expect":    {"[{name: a, expect: cpu-count > 1}]", []step{fails, edit("[{name: b, expect: cpu-count > 2}]"), faults("a removed")}},
		"back, after clear": {xid, []step{line, clears, line, renamed, edit(xid), tainted}},
		"swapped": {"[{name: a, exec: one, until: cleared}, {name: b, exec: two}]", []step{
			fails, together(edit("[{name: b, exec: one, until: cleared}, {name: a, exec: two}]"), restart), faults("b open"),
		}},
	})
}

func TestAFailureInAnOutageIsNotLost(t *testing.T) {
	tell(t, map[string]story{
		"it latches":         {latching, []step{together(fails, passes), tainted, clears, untainted, faults("a cleared")}},
		"then blind":         {latching, []step{together(fails, blind), tainted}},
		"each is in history": {polled, []step{fails, together(passes, fails, passes, fails), faults("a recovered", "a recovered", "a open")}},
		"after a clear":      {latching, []step{fails, passes, together(clears, wait(time.Hour), fails, passes), tainted, faults("a cleared", "a open")}},
		"before a clear":     {latching, []step{fails, together(passes, fails, passes, wait(time.Hour), clears), untainted, faults("a cleared")}},
		"a cleared window":   {windowed, []step{logs(20 * time.Minute), clears, together(wait(20*time.Minute), passes), faults("a cleared")}},
	})
}

func TestAWindowOutlastsARestart(t *testing.T) {
	line := logs(20 * time.Minute)
	tell(t, map[string]story{
		"one line":     {windowed, []step{line, restart, passes, wait(19 * time.Minute), tainted, condition("False"), wait(time.Minute), untainted}},
		"more lines":   {windowed, []step{line, wait(time.Minute), line, restart, passes, wait(19 * time.Minute), tainted, wait(3 * time.Minute), untainted}},
		"no restart":   {windowed, []step{line, wait(time.Minute), line, together(wait(20*time.Minute), passes), untainted}},
		"not a reboot": {windowed, []step{line, reboot, passes, untainted, faults("a rebooted")}},
	})
}

func TestAClearGoesByWhatItSaw(t *testing.T) {
	behind := order(orders.ClearAnnotation("a"), orders.Order{}, -5*time.Minute)
	tell(t, map[string]story{
		"from a clock that is behind": {xid, []step{line, line, behind, untainted}},
		"seen after an outage":        {xid, []step{line, line, together(behind, wait(time.Hour)), untainted}},
		"not a later line":            {xid, []step{line, together(clears, wait(time.Hour), line), tainted, faults("a cleared", "a open")}},
	})
}

func TestRepeats(t *testing.T) {
	other := times(health.MaxHistory, says("b", check.Failing), says("b", check.Passing))
	tell(t, map[string]story{
		"the third is held":     {xid, []step{times(2, crash), untainted, crash, tainted, condition("True"), held("a")}},
		"through everything":    {xid, []step{times(3, crash), reboot, tainted, passes, clears, vanish, wait(100 * day), tainted}},
		"until a return":        {xid, []step{times(3, crash), returns, untainted, held(), crash, untainted}},
		"a clear counts":        {xid, []step{times(3, line, clears), tainted}},
		"only within a week":    {xid, []step{times(3, crash, wait(4*day)), untainted}},
		"by when they began":    {xid, []step{times(2, crash), line, wait(8 * day), reboot, passes, tainted}},
		"not a silenced one":    {xid, []step{times(2, crash), line, silences(time.Minute), wait(time.Minute), reboot, passes, untainted}},
		"a silence lifts it":    {xid, []step{times(3, crash), silences(time.Hour), untainted, wait(time.Hour), tainted}},
		"turned off":            {xid, []step{times(3, crash), edit(strings.Replace(xid, "KEYS", "KEYS, repeat: false", 1)), untainted, times(3, crash), untainted}},
		"off for other checks":  {polled, []step{times(3, fails, passes), untainted}},
		"unless they ask":       {"[{name: a, exec: probe, repeat: {count: 2, within: 1h}, KEYS}]", []step{times(2, fails, passes), tainted}},
		"whatever others do":    {"[{name: a, kernelLog: Xid, KEYS}, {name: b, exec: probe}]", []step{times(2, crash), other, crash, tainted}},
		"and it keeps its slot": {"[{name: a, kernelLog: Xid, maxNodes: 1, KEYS}]", []step{times(3, crash), func(m *machine) { equal(m.t, 1, len(m.capped)) }}},
	})
}

func TestTheHistoryIsBounded(t *testing.T) {
	m := newMachine(t, polled)
	wordy := together(fails, func(m *machine) {
		r := m.results["a"]
		r.Message = strings.Repeat("é", 512)
		m.results["a"] = r
	})
	m.boot = "5f0d3c1e-8f4b-4c57-9d1a-2b7e6a90c3d4"
	m.do(times(25, wordy, passes))
	equal(t, health.MaxHistory, len(m.memory().History))
	if size := len(plan.ReadMemo(m.node, "")); size > 8<<10 {
		t.Errorf("the memo has %d bytes", size)
	}
	m.do(wait(health.HistoryAge))
	equal(t, 0, len(m.memory().History))
}

func TestAGateThatDoesNotApplyLiftsItsTaint(t *testing.T) {
	registered := func(m *machine) {
		m.node.Spec.Taints = []corev1.Taint{{Key: "sick", Effect: corev1.TaintEffectNoSchedule}}
	}
	tell(t, map[string]story{
		"alone": {"[{name: a, exec: probe, when: cpu-count > 1, gate: once, KEYS}]", []step{registered, fails, tainted, faults(), vanish, untainted}},
		"not another gate's": {
			"[{name: a, exec: one, when: cpu-count > 1, gate: once, KEYS}, {name: b, exec: two, gate: once, KEYS}]", []step{registered, vanish, tainted},
		},
	})
}

func TestAConditionThatIsTakenOverIsAFault(t *testing.T) {
	const monitor = "[]\nnpdPlugins: [monitor.json]"
	raised := func(status corev1.ConditionStatus) step {
		return together(edit(monitor+"\ntakeOver: [Healthy]"), func(m *machine) {
			m.node.Status.Conditions = []corev1.NodeCondition{{Type: "Healthy", Status: status, Reason: "Stuck", LastTransitionTime: metav1.NewTime(m.now)}}
		})
	}
	quiet := together(says("hung", check.Passing), says("stuck", check.Passing))
	tell(t, map[string]story{
		"true":  {monitor, []step{raised("True"), quiet, condition("True"), faults("stuck open"), reboot, quiet, condition("False")}},
		"false": {monitor, []step{raised("False"), quiet, condition("False"), faults()}},
	})
}

func TestACheckOnTrial(t *testing.T) {
	trial, landed := onTrial("a"), onTrial()
	removed := together(trial, edit("[]"))
	state := func(want string) step {
		return func(m *machine) { equal(m.t, want, m.assessed.Statuses()[0].Describe()) }
	}
	rival := func(m *machine) { m.node.Spec.Taints = nil }
	tell(t, map[string]story{
		"begins no fault":     {polled, []step{passes, trial, fails, state("failing, on trial"), untainted, condition("True"), faults(), landed, tainted}},
		"ends none":           {polled, []step{fails, trial, passes, state("passing, on trial"), tainted, condition("False"), faults("a open"), landed, untainted}},
		"keeps its old taint": {polled, []step{fails, together(trial, edit("[{name: a, exec: probe, taint: 'new:NoSchedule'}]")), rival, tainted}},
		"is silenced":         {polled, []step{fails, trial, silences(time.Hour), untainted, wait(time.Hour), tainted}},
		"is cleared":          {xid, []step{line, trial, clears, untainted, landed, untainted, faults("a cleared")}},
		"is being removed":    {xid, []step{line, removed, reboot, tainted, condition("False"), state("failing, on trial"), landed, untainted, faults("a removed")}},
		"and is cleared":      {xid, []step{line, removed, clears, untainted, faults("a cleared")}},
		"and is held":         {xid, []step{times(3, crash), removed, tainted, returns, untainted}},
		"is being renamed": {xid, []step{
			line, together(onTrial("a", "b"), edit(strings.Replace(xid, "name: a", "name: b", 1))), tainted, faults("a open"), landed, tainted, faults("b open"),
		}},
		"across a reboot": {latching, []step{
			fails, together(onTrial("a", "b"), edit(strings.Replace(latching, "name: a", "name: b", 1))), reboot, landed, tainted, faults("b open"),
		}},
	})
}

// The release 3818227 reads only these fields, and keeps a check failing while its latch has a time.
func TestTheLastReleaseFindsALatchWhereATaintMustStay(t *testing.T) {
	latched := func(want bool) step {
		return func(m *machine) {
			var memo struct {
				Boot   string
				Checks map[string]struct{ Latch struct{ Since time.Time } }
			}
			equal(m.t, nil, json.Unmarshal([]byte(plan.ReadMemo(m.node, "")), &memo))
			equal(m.t, m.boot, memo.Boot)
			equal(m.t, want, !memo.Checks["a"].Latch.Since.IsZero())
		}
	}
	tell(t, map[string]story{
		"open": {xid, []step{line, latched(true), clears, latched(false)}},
		"held": {xid, []step{times(3, crash), latched(true), reboot, latched(true), passes, returns, latched(false)}},
	})
}
