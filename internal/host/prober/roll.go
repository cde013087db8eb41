package prober

import (
	"slices"

	"github.com/muster/muster/internal/model/probe"
)

// maxFailed is how many failing items are remembered.
const maxFailed = 16

// rollNotes are a stored format.
type rollNotes struct {
	// Of is what was read, if the probe has a choice.
	Of string `json:"of,omitempty"`
	// Failed has the items that failed when they were last read, and Items how many there were then.
	Failed []string `json:"failed,omitempty"`
	Items  int      `json:"items,omitempty"`
	counterNotes
}

// A roll is one run's findings on several items, such as drives or files. It
// keeps one that fails and then dies from passing by its absence.
type roll struct {
	findings
	// present has the items that are there, and unread those of them that gave no value.
	present, unread []string
	before, notes   rollNotes
	hadNotes        bool
}

func newRoll(past probe.Past, of string) *roll {
	r := &roll{notes: rollNotes{Of: of}, hadNotes: past.Notes != ""}
	if before := readNotes[rollNotes](past.Notes); before.Of == of && !past.Accept {
		r.before = before
	}
	return r
}

// fail is fault, for an item that is to be missed if it goes.
func (r *roll) fail(item, format string, args ...any) {
	r.fault(format, args...)
	r.remember(item, len(r.present))
}

func (r *roll) remember(item string, among int) {
	if len(r.notes.Failed) < maxFailed && !slices.Contains(r.notes.Failed, item) {
		r.notes.Failed, r.notes.Items = append(r.notes.Failed, item), max(r.notes.Items, among)
	}
}

// outcome is that of the findings, with the notes for the next run. A failed
// item's replacement may have another name, so any item makes up for it.
func (r *roll) outcome(otherwise probe.Outcome) probe.Outcome {
	blind := len(r.doubts) > 0 && len(r.present) == 0
	for _, item := range r.before.Failed {
		switch {
		case slices.Contains(r.notes.Failed, item):
			r.notes.Items = max(r.notes.Items, r.before.Items)
		case blind || slices.Contains(r.unread, item):
			r.doubt("%s failed, and has no value now", item)
			r.remember(item, r.before.Items)
		case !slices.Contains(r.present, item) && len(r.present) < r.before.Items:
			r.fault("%s failed, and is gone; if that is meant, run `muster clear`", item)
			r.remember(item, r.before.Items)
		}
	}
	outcome := r.findings.outcome(otherwise)
	if len(r.notes.Values) > 0 || len(r.notes.Failed) > 0 {
		slices.Sort(r.notes.Failed)
		outcome.Notes = writeNotes(r.notes)
	} else if r.hadNotes {
		outcome.Notes = probe.NoNotes
	}
	return outcome
}
