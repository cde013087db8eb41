package schedule

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/host/prober"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

const interval = 10 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(check.Result{}, "Changed", "First", "FirstMessage")); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// A fake probe gives the answers of a script, "+" to pass, "-" to fail and "?"
// not to know, and then repeats the last.
type fake struct {
	script string
	takes  time.Duration
	// stuck, if set, holds every run until it is closed, whatever the context says.
	stuck chan struct{}
	runs  atomic.Int32
}

func (*fake) Kind() string { return "fake" }

func (f *fake) Run(ctx context.Context, _ prober.Host) probe.Outcome {
	n := int(f.runs.Add(1))
	if f.stuck != nil {
		<-f.stuck
	}
	select {
	case <-time.After(f.takes):
	case <-ctx.Done():
	}
	states := map[byte]check.State{'+': check.Passing, '-': check.Failing, '?': check.Unknown}
	return probe.Outcome{State: states[f.script[min(n, len(f.script))-1]], Message: fmt.Sprintf("run %d", n)}
}

func spec(name string, p probe.Probe) check.Spec {
	return check.Spec{Name: name, Probe: p, Interval: interval, Timeout: 3 * time.Second, FailureThreshold: 3, SuccessThreshold: 2}
}

// start returns when the first runs have ended or are waiting.
func start(t *testing.T, specs ...check.Spec) (r *Runner, verdicts *atomic.Int32) {
	verdicts = new(atomic.Int32)
	r = NewRunner(func(string, check.Result) { verdicts.Add(1) })
	r.Start(t.Context(), specs)
	t.Cleanup(func() {
		r.Wait()
		advance(grace)
	})
	synctest.Wait()
	return r, verdicts
}

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestThresholds(t *testing.T) {
	// The first letter of the state after each run.
	for script, want := range map[string]string{
		"++":          "up",
		"---":         "uuf",
		"+--+--+":     "uuuuuuu",
		"++--+---":    "uppppppf",
		"---+-++---+": "uuffffpppff",
	} {
		synctest.Test(t, func(t *testing.T) {
			r, verdicts := start(t, spec("a", &fake{script: script}))
			got, changes := "u", 0
			for i := range len(script) {
				if i > 0 {
					advance(interval)
				}
				if got += string(r.Results()["a"].State[:1]); got[i] != got[i+1] {
					changes++
				}
			}
			equal(t, want, got[1:])
			equal(t, 1+changes, int(verdicts.Load())) // the first result is reported too
			equal(t, changes, r.Results()["a"].Transitions)
			equal(t, strings.Contains(want, "p"), r.Results()["a"].HasPassed)
		})
	}
}

func TestTheMessageAgreesWithTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, spec("a", &fake{script: "----+"}))
		advance(4 * interval)
		equal(t, check.Result{State: check.Failing, Message: "run 4", Runs: 3, Transitions: 1}, r.Results()["a"])
	})
}

func TestRunsOfOneCheckNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &fake{script: "+", takes: 25 * time.Second}
		r, _ := start(t, check.Spec{Name: "a", Probe: slow, Interval: interval, Timeout: time.Minute, FailureThreshold: 1, SuccessThreshold: 1})
		advance(74 * time.Second)
		equal(t, 3, slow.runs.Load())
		equal(t, "run 2", r.Results()["a"].Message)
	})
}

func TestAStuckProbeFailsWithoutPilingUpOrDelayingOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, other := &fake{script: "+", stuck: make(chan struct{})}, &fake{script: "+"}
		specs := []check.Spec{spec("stuck", stuck), spec("other", other)}
		r, _ := start(t, specs...)
		advance(3 * interval)
		equal(t, check.Failing, r.Results()["stuck"].State)
		equal(t, "timed out after 3s", r.Results()["stuck"].Message)
		equal(t, 4, other.runs.Load())

		specs[0].Timeout = time.Second
		r.Start(t.Context(), specs)
		advance(3*interval + interval/2)
		equal(t, 1, stuck.runs.Load())

		close(stuck.stuck)
		advance(2 * interval)
		equal(t, check.Passing, r.Results()["stuck"].State)
	})
}

func TestAReloadDisturbsOnlyTheChecksThatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		same, changed, removed := &fake{script: "+"}, &fake{script: "++-"}, &fake{script: "+"}
		r, _ := start(t, spec("same", same), spec("changed", changed), spec("removed", removed))
		advance(interval)
		next := spec("changed", changed)
		next.FailureThreshold++
		r.Start(t.Context(), []check.Spec{spec("same", same), next})
		synctest.Wait()
		equal(t, map[string]check.Result{
			"same":    {State: check.Passing, Message: "run 2", Runs: 2, HasPassed: true, Transitions: 1},
			"changed": {State: check.Undecided, Message: "run 3", HasPassed: true, Transitions: 1},
		}, r.Results())
		advance(interval)
		equal(t, 2, removed.runs.Load())

		r.ForgetPasses()
		equal(t, [2]bool{true, false}, [2]bool{r.Results()["same"].HasPassed, r.Results()["changed"].HasPassed})
	})
}

func TestStoppingIsNotFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, verdicts := start(t, check.Spec{Name: "a", Probe: &fake{script: "-", takes: time.Minute}, Interval: interval, Timeout: time.Hour, FailureThreshold: 1, SuccessThreshold: 1})
		r.Start(t.Context(), nil)
		r.Wait()
		equal(t, 0, verdicts.Load())
	})
}

func nodeWith(uid types.UID, status corev1.ConditionStatus) *corev1.Node {
	node := &corev1.Node{}
	if node.UID = uid; status != "" {
		node.Status.Conditions = []corev1.NodeCondition{{Type: "Deadlock", Status: status, Message: "says the kernel"}}
	}
	return node
}

var noDeadlock = check.NodeCondition{Type: "Deadlock", Healthy: corev1.ConditionFalse}

func TestANodeConditionCountsAsSoonAsItIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, check.Spec{Name: "a", Probe: noDeadlock, Interval: interval, Timeout: time.Second, FailureThreshold: 1, SuccessThreshold: 1})
		for _, step := range []struct {
			status corev1.ConditionStatus
			want   check.State
		}{{"", check.Undecided}, {"False", check.Passing}, {"Unknown", check.Passing}, {"True", check.Failing}, {"", check.Failing}} {
			r.Observe(t.Context(), nodeWith("1", step.status))
			equal(t, step.want, r.Results()["a"].State)
		}
		equal(t, "Deadlock is True: says the kernel", r.Results()["a"].Message)
	})
}

func TestOnlyTimeMeetsANodeConditionsThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, spec("a", noDeadlock))
		for range 5 {
			r.Observe(t.Context(), nodeWith("1", "True"))
		}
		equal(t, check.Undecided, r.Results()["a"].State)
		advance(2 * interval)
		equal(t, check.Failing, r.Results()["a"].State)
	})
}

func TestANewNodeDoesNotInheritTheOldOnesConditions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, check.Spec{Name: "a", Probe: noDeadlock, Interval: interval, Timeout: time.Second, FailureThreshold: 1, SuccessThreshold: 1})
		r.Observe(t.Context(), nodeWith("1", "False"))
		r.Observe(t.Context(), nodeWith("2", ""))
		equal(t, check.Result{State: check.Undecided, Message: "Deadlock is not reported", Transitions: 1}, r.Results()["a"])
	})
}

func TestOnceDecidesANodeConditionThatIsSeenAfterwards(t *testing.T) {
	r := NewRunner(func(string, check.Result) {})
	r.Once(t.Context(), []check.Spec{spec("a", noDeadlock)})
	r.Observe(t.Context(), nodeWith("1", "True"))
	equal(t, check.Failing, r.Results()["a"].State)
}

func TestTheFirstResultIsReportedBeforeAnyThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reports := start(t, spec("a", &fake{script: "-+"}))
		equal(t, 1, reports.Load())
		advance(2 * interval)
		got := r.Results()["a"]
		equal(t, "passing failing run 1", fmt.Sprint(got.State, " ", got.First, " ", got.FirstMessage))
		equal(t, time.Now(), got.Changed)
	})
}

func TestAReloadToAnotherProbeDoesNotWaitForAStuckOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := &fake{script: "+", stuck: make(chan struct{})}
		defer close(stuck.stuck)
		r, _ := start(t, spec("a", stuck))
		advance(3 * interval)
		equal(t, check.Failing, r.Results()["a"].State)
		r.Start(t.Context(), []check.Spec{spec("a", &fake{script: "+"})})
		advance(interval)
		equal(t, check.Passing, r.Results()["a"].State)
	})
}

func TestAFlappingCheckFailsUntilItIsSteady(t *testing.T) {
	for _, every := range []time.Duration{10 * time.Millisecond, time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			flapper := check.Spec{Name: "a", Probe: &fake{script: strings.Repeat("-+", 100)}, Interval: every, Timeout: time.Second, FailureThreshold: 1, SuccessThreshold: 1}
			r, reports := start(t, flapper)
			advance(199 * every)
			got := r.Results()["a"]
			if got.State != check.Failing || !got.Flapping || !strings.HasPrefix(got.Message, "flapping, so failing until") || !strings.HasSuffix(got.Message, "run 199") {
				t.Errorf("every %v: %+v", every, got)
			}
			equal(t, 1+flapChanges, reports.Load())

			advance(steadyTime(flapper) - every)
			equal(t, check.Failing, r.Results()["a"].State)
			advance(every)
			got = r.Results()["a"]
			if got.State != check.Passing || got.Flapping {
				t.Errorf("every %v, once steady: %+v", every, got)
			}
		})
	}
}

func TestWhatIsNotFlapping(t *testing.T) {
	for script, want := range map[string]check.State{
		"-+-+-+-+-+":                    check.Passing, // nine changes
		strings.Repeat("---+++", 20):    check.Passing, // many, but slowly
		strings.Repeat("?+", 20) + "?+": check.Unknown, // flapping, but never a fault
	} {
		synctest.Test(t, func(t *testing.T) {
			r, _ := start(t, check.Spec{Name: "a", Probe: &fake{script: script}, Interval: interval, Timeout: time.Second, FailureThreshold: 1, SuccessThreshold: 1})
			advance(time.Duration(len(script)-1) * interval)
			equal(t, want, r.Results()["a"].State)
		})
	}
}

func TestATimeoutFailsAScriptAndLeavesAPluginUnknown(t *testing.T) {
	r := NewRunner(func(string, check.Result) {})
	hang := []string{"sleep", "600"}
	r.Once(t.Context(), []check.Spec{
		{Name: "script", Probe: probe.Exec{Command: hang}, Timeout: 20 * time.Millisecond},
		{Name: "plugin", Probe: probe.Plugin{Command: hang, MaxOutput: 80}, Timeout: 20 * time.Millisecond},
	})
	for name, want := range map[string]check.State{"script": check.Failing, "plugin": check.Unknown} {
		got := r.Results()[name]
		equal(t, probe.Outcome{State: want, Message: "timed out after 20ms"}, probe.Outcome{State: got.State, Message: got.Message})
	}
}

func TestATemporaryPluginMatchesWheneverItDoesNotPass(t *testing.T) {
	for script, want := range map[string][]string{
		"echo fine":           nil,
		"echo bad; exit 1":    {"bad"},
		"echo unsure; exit 7": {"unsure"},
	} {
		r := NewRunner(func(string, check.Result) {})
		plugin := probe.Plugin{Command: []string{"sh", "-c", script}, MaxOutput: 80, Temporary: true}
		r.Once(t.Context(), []check.Spec{{Name: "a", Probe: plugin, Timeout: time.Minute}})
		equal(t, want, linesOf(r.Results()["a"]))
	}
}

func linesOf(result check.Result) (lines []string) {
	for _, m := range result.Matches {
		lines = append(lines, m.Line)
	}
	return lines
}
