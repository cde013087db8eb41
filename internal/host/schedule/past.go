package schedule

import (
	"fmt"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/sleep"
)

// Recall gives running checks the pasts and bookmarks in specs. One that was waiting
// for its past, or whose past is of an earlier era, starts again with a run at once.
func (r *Runner) Recall(specs []check.Spec) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, spec := range specs {
		if c := r.checks[spec.Name]; c != nil {
			c.recall(spec)
		}
	}
}

func (c *running) recall(spec check.Spec) {
	if c.log != nil && c.log.bookmark.At.IsZero() {
		c.log.bookmark = spec.Bookmark
	}
	past, before := spec.Past, c.verdict.Result
	if past == nil || before.Past != nil && before.Past.Era >= past.Era {
		return
	}
	if before.Past == nil && past.Notes == "" && before.State != check.Undecided { // its runs without one have missed nothing
		c.verdict.Past, c.reported.Past = past, past
		return
	}
	c.verdict = newVerdict()
	c.verdict.Past, c.verdict.HasPassed, c.verdict.Transitions = past, before.HasPassed, before.Transitions
	c.reported = c.verdict.Result
	sleep.Wake(c.recalled)
}

// withoutPast returns the part of a spec that says whether a check has changed.
func withoutPast(spec check.Spec) check.Spec {
	spec.Past, spec.Bookmark = nil, probe.Bookmark{}
	return spec
}

// pastFor returns what a run goes by, or false if the check must wait for that.
func (r *Runner) pastFor(c *running) (probe.Past, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.verdict.Past == nil {
		return probe.Past{}, !probe.HasPast(c.spec.Probe)
	}
	return *c.verdict.Past, true
}

// keepNotes takes the notes out of the outcome of a run that went by past. It
// returns false if that past was replaced during the run.
func (c *running) keepNotes(past probe.Past, outcome *probe.Outcome) bool {
	switch {
	case c.verdict.Past == nil:
	case c.verdict.Past.Era != past.Era:
		return false
	case len(outcome.Notes) > probe.MaxNotes:
		*outcome = probe.Outcome{State: check.Unknown, Message: fmt.Sprintf("it has more to remember than the limit of %d KiB", probe.MaxNotes>>10)}
	case outcome.Notes == probe.NoNotes:
		past.Notes, past.Accept = "", false
		c.verdict.Past = &past
	case outcome.Notes != "" && (outcome.Notes != past.Notes || past.Accept):
		past.Notes, past.Accept = outcome.Notes, false
		c.verdict.Past = &past
	}
	return true
}
