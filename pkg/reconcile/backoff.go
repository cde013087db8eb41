package reconcile

import (
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A contest begins with more than contestRepairs repairs in contestWindow.
	contestRepairs = 5
	contestWindow  = 10 * time.Second
	contestMaxWait = 30 * time.Second

	// staleAfter is the wait after which a busy Node is worth reading again.
	staleAfter = 10 * time.Millisecond
)

// The retry policies. Each is copied before use.
var (
	// watchBackoff ends at 1 to 3 s, so that a fleet is back soon after an
	// outage but not all at once.
	watchBackoff = doubling(100*time.Millisecond, time.Second, 2)
	// busyBackoff ends at 10 to 30 s. Thousands of agents that retried any
	// sooner would keep a starting server from ever becoming ready.
	busyBackoff = doubling(time.Second, 10*time.Second, 2)
	// passBackoff ends at 4 to 8 s, which is as long as a taint should wait
	// once writes work again.
	passBackoff = doubling(125*time.Millisecond, 4*time.Second, 1)
	// raceBackoff starts at next to nothing, since one lost race is ordinary.
	raceBackoff    = doubling(250*time.Microsecond, time.Second, 1)
	contestBackoff = doubling(time.Second, contestMaxWait, 0)
)

func doubling(first, last time.Duration, jitter float64) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: last, Jitter: jitter, Steps: math.MaxInt32}
}

// nextDelay steps backoff, and adds the Retry-After that came with err.
func nextDelay(backoff *wait.Backoff, err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return backoff.Step() + time.Duration(seconds)*time.Second
}

// A contest paces the repairs of something that another writer keeps reverting.
type contest struct {
	repairs []time.Time   // those within contestWindow
	backoff *wait.Backoff // nil unless contested
	until   time.Time     // when the next repair may be made
}

func (c *contest) repaired(now time.Time) {
	if now.Sub(c.until) > contestWindow {
		c.backoff = nil // the other writer gave up
	}
	c.repairs = slices.DeleteFunc(c.repairs, func(t time.Time) bool { return now.Sub(t) > contestWindow })
	c.repairs = append(c.repairs, now)
	if c.backoff == nil && len(c.repairs) > contestRepairs {
		c.backoff = new(contestBackoff)
	}
	if c.backoff != nil {
		c.until = now.Add(c.backoff.Step())
	}
}

func (c *contest) waiting(now time.Time) bool { return now.Before(c.until) }
