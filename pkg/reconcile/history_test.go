package reconcile

import (
	"testing"
	"time"

	"github.com/muster/muster/pkg/plan"
)

func label(value string) plan.Change {
	return plan.Change{Op: plan.Add, Key: plan.Key{Kind: plan.Label, Name: "a"}, To: value}
}

// try returns what becomes of a change at a time, and writes it if it may.
func (h history) try(c plan.Change, now time.Time) plan.Op {
	p := &plan.Plan{Changes: []plan.Change{c}}
	if h.review(p, false, now); len(p.Skipped) > 0 {
		return p.Skipped[0].Op
	}
	h.wrote(p.Changes, now)
	return c.Op
}

func TestContestedKeyBacksOffToALimit(t *testing.T) {
	h, start := history{}, time.Unix(0, 0)
	var writes []time.Duration
	for at := time.Duration(0); at < 5*time.Minute; at += 100 * time.Millisecond {
		if h.try(label("1"), start.Add(at)) == plan.Add {
			writes = append(writes, at)
		}
	}
	n := len(writes)
	if writes[6] != 600*time.Millisecond || writes[7]-writes[6] != time.Second || writes[n-1]-writes[n-2] != contestMaxWait {
		t.Errorf("wrote at %v", writes)
	}
}

func TestOccasionalDriftIsNeverContested(t *testing.T) {
	h := history{}
	for i := range int64(100) {
		if op := h.try(label("1"), time.Unix(3*i, 0)); op != plan.Add {
			t.Fatalf("repair %d is %s", i, op)
		}
	}
}

func TestRefusedKeyWaitsUnlessItsValueChanges(t *testing.T) {
	now := time.Unix(0, 0)
	for _, c := range []struct {
		value string
		after time.Duration
		want  plan.Op
	}{{"1", refusedRetry - time.Second, plan.Refused}, {"1", 2 * refusedRetry, plan.Add}, {"2", 0, plan.Add}} {
		h := history{}
		h.refuse(label("1"), "no", now)
		if got := h.try(label(c.value), now.Add(c.after)); got != c.want {
			t.Errorf("value %s after %v is %s, want %s", c.value, c.after, got, c.want)
		}
	}
}
