package schedule

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/model/check"
)

func TestAResultShowsTheFailuresThatAreOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := func(runs int) time.Time { return time.Now().Add(time.Duration(runs) * interval) }
		want := []check.Failure{
			{Began: after(2), Ended: after(4), Message: "run 3", Then: check.Passing},
			{Began: after(7), Ended: after(10), Message: "run 8", Then: check.Unknown},
		}
		r, _ := start(t, spec("a", &fake{script: "---++---???"}))
		advance(11 * interval)
		equal(t, want, r.Results()["a"].Failures)
	})
}

func TestACheckOnDemandRunsOnceForEachDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probe := &fake{script: "-+"}
		s := spec("a", probe)
		s.FailureThreshold, s.SuccessThreshold = 1, 1
		r, _ := start(t)
		for i, want := range []check.State{check.Failing, check.Passing} {
			s.Demand += "again"
			for range 2 {
				r.Start(t.Context(), []check.Spec{s})
				advance(5 * interval)
			}
			equal(t, want, r.Results()["a"].State)
			equal(t, s.Demand, r.Results()["a"].Demand)
			equal(t, i+1, int(probe.runs.Load()))
		}
		r.Once(t.Context(), []check.Spec{s})
		equal(t, 2, int(probe.runs.Load()))
	})
}
