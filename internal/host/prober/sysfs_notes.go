package prober

import (
	"slices"

	"github.com/muster/muster/internal/model/probe"
)

// maxFailedFiles is how many failing files are remembered.
const maxFailedFiles = 16

// sysfsNotes are a stored format.
type sysfsNotes struct {
	// Of is the path and the field that were read.
	Of string `json:"of,omitempty"`
	// Failed has the files that failed when they were last read, and Files how many had a value then.
	Failed []string `json:"failed,omitempty"`
	Files  int      `json:"files,omitempty"`
	counterNotes
}

// A sysfsRun is what one run has read and found.
type sysfsRun struct {
	findings
	readings []reading
	// unread files are there, and gave no value.
	unread        []string
	before, notes sysfsNotes
}

func (r *sysfsRun) fail(file, format string, args ...any) {
	r.fault(format, args...)
	if len(r.notes.Failed) < maxFailedFiles && !slices.Contains(r.notes.Failed, file) {
		r.notes.Failed, r.notes.Files = append(r.notes.Failed, file), max(r.notes.Files, len(r.readings))
	}
}

// missFailed keeps a device that fails and then dies from passing by its absence.
// Its replacement may have another name, so any file makes up for it.
func (r *sysfsRun) missFailed() {
	for _, file := range r.before.Failed {
		switch read := slices.ContainsFunc(r.readings, func(have reading) bool { return have.path == file }); {
		case slices.Contains(r.notes.Failed, file):
		case slices.Contains(r.unread, file):
			r.doubt("%s failed, and has no value now", file)
			r.notes.Failed = append(r.notes.Failed, file)
		case read || len(r.readings) >= r.before.Files:
			continue
		default:
			r.fail(file, "%s failed, and is gone; if that is meant, run `muster clear`", file)
		}
		r.notes.Files = max(r.notes.Files, r.before.Files)
	}
}

func (r *sysfsRun) nextNotes(past probe.Notes) probe.Notes {
	switch {
	case len(r.notes.Values) > 0 || len(r.notes.Failed) > 0:
		slices.Sort(r.notes.Failed)
		return writeNotes(r.notes)
	case past != "":
		return probe.NoNotes
	}
	return ""
}
