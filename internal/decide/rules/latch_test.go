package rules_test

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
)

func latching(t *testing.T, fields string) *world {
	t.Helper()
	w := newWorld(t, "checks: [{name: a, condition: Healthy, taint: 'k=a:NoSchedule', "+fields+"}]")
	w.boot("1")
	return w
}

func (w *world) annotate(name string, order orders.Order) {
	metav1.SetMetaDataAnnotation(&w.Node.ObjectMeta, name, order.Encode())
}

func (w *world) clear() { w.annotate(orders.ClearAnnotation("a"), orders.Order{At: w.Now}) }

func (w *world) wait(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) line(position int64) check.Match {
	return check.Match{Position: position, At: w.Now, Line: "an error"}
}

// log makes check a's result that of a log with these matches, count of which fail it.
func (w *world) log(count int, matches ...check.Match) {
	result := check.Result{State: check.Passing, Matches: matches, Total: int64(len(matches))}
	if len(matches) >= count {
		result.State, result.Message, result.Since = check.Failing, "an error", matches[len(matches)-count].Position
	}
	w.Results["a"] = result
}

func TestWhatEndsALatch(t *testing.T) {
	reboot := func(w *world) { w.boot("2") }
	hour := func(w *world) { w.wait(time.Hour) }
	for until, ends := range map[string]struct{ reboot, hour bool }{"reboot": {true, false}, "cleared": {false, false}, "30m": {false, true}} {
		for event, c := range map[string]struct {
			do   func(*world)
			ends bool
		}{"reboot": {reboot, ends.reboot}, "an hour": {hour, ends.hour}, "clear": {(*world).clear, true}, "restart": {(*world).restart, false}} {
			t.Run(until+" and "+event, func(t *testing.T) {
				w := latching(t, "file: /a, until: "+until)
				w.verdict("a", check.Failing, "the cause")
				w.want(taintK, "a")
				w.verdict("a", check.Passing, "fine")
				w.wantCondition(healthy, "False", "AFailed", "the cause")
				c.do(w)
				w.pass()
				w.verdict("a", check.Passing, "fine")
				w.want(taintK, map[bool]string{true: gone, false: "a"}[c.ends])
			})
		}
	}
}

func TestADurationRunsFromWhenTheCauseLastWent(t *testing.T) {
	w := latching(t, "file: /a, until: 10m")
	for range 2 {
		w.verdict("a", check.Failing, "")
		w.wait(time.Hour)
		w.want(taintK, "a")
		w.verdict("a", check.Passing, "")
		w.want(taintK, "a")
		equal(t, 10*time.Minute, w.decide().Next.Sub(w.Now).Round(time.Minute))
		w.wait(9 * time.Minute)
		w.want(taintK, "a")
	}
	w.wait(time.Minute)
	w.want(taintK, gone)
}

func TestALogFaultOutlivesARestartAndAWrappedBuffer(t *testing.T) {
	w := latching(t, "kernelLog: {pattern: error}")
	w.log(1, w.line(7))
	w.want(taintK, "a")
	w.wait(time.Hour)
	w.restart()
	w.wantNoWrite()
	w.log(1)
	w.wantNoWrite()
	w.Results["a"] = check.Result{State: check.Unknown}
	w.wantNoWrite()

	w.boot("2")
	w.log(1)
	w.want(taintK, gone)
}

func TestClearedLinesNeverCountAgain(t *testing.T) {
	w := latching(t, "kernelLog: {pattern: error, count: 2}")
	lines := []check.Match{w.line(1), w.line(2)}
	w.log(2, lines...)
	w.want(taintK, "a")
	lines = append(lines, w.line(3))
	w.log(2, lines...)
	w.clear()
	w.want(taintK, gone)

	w.restart()
	w.wantNoWrite()
	w.log(2, lines...)
	w.wantNoWrite()
	w.log(2, append(lines, w.line(4))...)
	w.want(taintK, gone)
	w.log(2, append(lines, w.line(4), w.line(5))...)
	w.want(taintK, "a") // although the order is still on the Node

	w.clear()
	w.want(taintK, gone)
	w.boot("2") // where positions start again
	w.log(2, w.line(1), w.line(2))
	w.want(taintK, "a")
}

func TestAClearGivenWhileTheAgentWasDownSparesLaterLines(t *testing.T) {
	for later, want := range map[bool]string{false: gone, true: "a"} {
		w := latching(t, "kernelLog: {pattern: error}")
		lines := []check.Match{w.line(1)}
		w.log(1, lines...)
		w.pass()
		w.restart()
		lines = append(lines, w.line(2))
		w.clear()
		w.wait(time.Hour)
		if later {
			lines = append(lines, w.line(3))
		}
		w.wantNoWrite()
		w.log(1, lines...)
		w.want(taintK, want)
	}
}

func TestALineWithADurationEndsThatLongAfterTheLastOne(t *testing.T) {
	w := latching(t, "kernelLog: {pattern: error}, until: 10m")
	first := w.line(1)
	w.log(1, first)
	w.want(taintK, "a")
	w.wait(5 * time.Minute)
	w.log(1, first, w.line(2))
	w.wait(9 * time.Minute)
	w.want(taintK, "a")
	w.wait(time.Minute)
	w.want(taintK, gone)
	w.wait(time.Hour)
	w.wantNoWrite()
}

func TestEachMatchIsAnnouncedOnceAndPaced(t *testing.T) {
	w := newWorld(t, "checks: [{name: a, kernelLog: {pattern: error}, notifyOnly: true}]")
	w.boot("1")
	lines := []check.Match{w.line(1), w.line(2)}
	w.log(1, lines...)
	equal(t, 2, len(w.decide().Notices))
	equal(t, check.Passing, w.decide().Checks[0].State)
	w.pass()
	w.restart()
	w.log(1, lines...)
	equal(t, 0, len(w.decide().Notices))

	w.log(1, append(lines, w.line(3))...)
	w.wantNoWrite()
	w.Now = w.decide().Next
	equal(t, 1, len(w.decide().Notices))
}

func TestAfterARebootTheFirstResultDecides(t *testing.T) {
	for boot, want := range map[string]string{"1": "True", "2": "False"} {
		w := latching(t, "file: /a")
		w.verdict("a", check.Passing, "")
		w.pass()
		w.boot(boot)
		w.pass()
		w.Results["a"] = check.Result{State: check.Undecided, First: check.Failing}
		w.want(healthy, want)
	}
}

func TestACheckThatCannotTellHoldsItsTaint(t *testing.T) {
	for state, want := range map[check.State]string{check.Failing: "a", check.Passing: gone} {
		w := latching(t, "exec: missing")
		w.verdict("a", state, "")
		w.pass()
		w.verdict("a", check.Unknown, "not found")
		w.wantCondition(healthy, "Unknown", "CheckUnknown", "not found")
		w.want(taintK, want)
	}
}

func TestASilenceKeepsTheTaintOffUntilItEnds(t *testing.T) {
	w := newWorld(t, budgeted)
	w.answers["a"] = granted
	w.verdict("a", check.Failing, "")
	w.want(taintK, "a")
	end := w.Now.Add(time.Hour)
	w.annotate(orders.SilenceAnnotation("a"), orders.Order{At: w.Now, Until: end})
	equal(t, true, w.decide().Needs.KeepOthers) // until the taint is off
	w.want(taintK, gone)
	w.want(healthy, "False")
	equal(t, nil, w.needs())
	equal(t, false, w.decide().Needs.KeepOthers)
	equal(t, end, w.decide().Next)
	w.Now = end
	w.want(taintK, "a")
}

func TestASilenceKeepsOffTheTaintOfARuleThatReadsTheCheck(t *testing.T) {
	for when, want := range map[string]string{
		`"!check-a"`:                      gone,
		`check-a=false`:                   gone,
		`{all: ["!check-a", "!check-b"]}`: gone,
		`{any: ["!check-a", "!check-b"]}`: "a",
	} {
		w := newWorld(t, `budgets: {all: {maxNodes: 100%}}
checks: [{name: a, file: /a, condition: A}, {name: b, file: /b, condition: B}]
rules:
- {when: `+when+`, taints: ["k=a:NoSchedule"], labels: {down: 1}, budget: all}
- {when: check-a, taints: ["passes:NoSchedule"], budget: all}`)
		w.verdict("a", check.Failing, "")
		w.verdict("b", check.Failing, "")
		w.want(taintK, "a")
		w.annotate(orders.SilenceAnnotation("a"), orders.Order{At: w.Now, Until: w.Now.Add(time.Hour)})
		w.want(taintK, want)
		w.want(plan.Key{Kind: plan.Taint, Name: "passes:NoSchedule"}, gone)
		w.wantLabels("down=1")
		w.wait(time.Hour)
		w.want(taintK, "a")
	}
}

func TestAPauseChangesNoKeyAndForgetsNoFault(t *testing.T) {
	const checks = "\nchecks: [{name: a, file: /a, until: cleared, taint: 'k=a:NoSchedule', maxNodes: 1}]"
	w := newWorld(t, "labels: {a: 1, b: 1}"+checks)
	w.answers["a"] = granted
	w.verdict("a", check.Passing, "")
	w.pass()
	w.annotate(orders.PauseAnnotation, orders.Order{At: w.Now, Until: w.Now.Add(time.Hour)})
	w.configure("labels: {a: 2, c: 2}" + checks)
	w.verdict("a", check.Failing, "")
	w.wantLabels("a=1", "b=1")
	w.want(taintK, gone)
	equal(t, nil, w.needs())
	equal(t, plan.Held, w.change(labelA).Op)

	w.verdict("a", check.Passing, "")
	w.wait(time.Hour)
	w.wantLabels("a=2", "c=2")
	w.want(taintK, "a")
}

func TestANewerMemoChangesNothing(t *testing.T) {
	w := latching(t, "file: /a, until: cleared, maxNodes: 1")
	w.answers["a"] = granted
	w.verdict("a", check.Failing, "")
	w.want(taintK, "a")

	const newer = `{"version":2,"checks":["in another shape"]}`
	w.Node.Annotations[plan.MemoAnnotation("")] = newer
	w.configure("labels: {a: b}")
	w.wantNoWrite()
	equal(t, true, errors.Is(w.plan().Problem, plan.ErrNewerRecord))
	equal(t, true, w.decide().Needs.KeepOthers)
}
