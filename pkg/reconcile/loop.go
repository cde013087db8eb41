package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/pkg/register"
)

// loop makes a pass whenever the Node or what is wanted of it may have changed,
// or a wait is over. After a failed request nothing but the end of its back-off,
// or of an outage, starts the next pass, however much changes meanwhile.
func (r *Reconciler) loop(ctx context.Context, sightings <-chan sighting) error {
	var (
		changed    = r.opts.Changed
		due        <-chan time.Time
		retry      = passBackoff
		backingOff bool
		watchErr   = ErrNotConnected
	)
	for {
		outage := watchErr != nil
		select {
		case <-ctx.Done():
		case s := <-sightings:
			watchErr = r.take(s)
		case _, open := <-changed:
			if !open {
				changed = nil
			}
		case <-due:
			backingOff = false
		}
		select {
		case s := <-sightings:
			watchErr = r.take(s)
		default:
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case watchErr != nil:
			// What we know may be old, and the watch will say when it is back.
			r.report(Pass{Node: r.view(), Standalone: r.standalone(), Err: watchErr})
			continue
		case backingOff && !outage:
			continue
		}

		began := time.Now()
		pass := r.pass(ctx)
		if ctx.Err() != nil {
			return nil
		}
		r.report(pass)
		switch {
		case errors.Is(pass.Err, register.ErrNameTaken):
			return pass.Err
		case pass.Err == nil, errors.Is(pass.Err, ErrNoNode):
			retry, backingOff = passBackoff, false
			due = r.nextDue(began)
		default:
			backingOff = !wroteNothing(pass.Err)
			delay := nextDelay(&retry, pass.Err)
			if backingOff {
				delay = r.atLeast(delay)
			}
			due = time.After(delay)
		}
	}
}

// wroteNothing reports whether a pass stopped before it wrote anything, for a
// reason that news of the Node or from the source may end.
func wroteNothing(err error) bool {
	return errors.Is(err, ErrNoNode) || errors.Is(err, register.ErrKubeletStarting) || errors.As(err, new(sourceError))
}

// nextDue fires when the first skipped write may be tried again. It is nil if
// none is waiting.
func (r *Reconciler) nextDue(since time.Time) <-chan time.Time {
	waits := append(r.history.waits(), r.memory.contest.until)
	waits = slices.DeleteFunc(waits, func(t time.Time) bool { return !t.After(since) })
	if len(waits) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(waits, time.Time.Compare)))
}
