// Package check says how a probe is scheduled, and where it stands, in plain
// values. Package schedule does the running.
package check

import (
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// A Spec says what to probe, how often, and when to believe it.
type Spec struct {
	Name string
	// The fields below Probe do not apply to a [probe.Log].
	Probe             probe.Probe
	Interval, Timeout time.Duration
	// The runs in a row that decide. Both are at least 1.
	FailureThreshold, SuccessThreshold int
	// Demand, if set, asks for one run, which decides. Another value asks for another.
	Demand string
	// Past is for a probe that has one, and is nil until it is known.
	Past *probe.Past
	// Bookmark is where an earlier process left a log file, if that is known.
	Bookmark probe.Bookmark
}

// State is the outcome of one run, or a check's verdict.
type State = probe.State

// The states.
const (
	// Undecided has too few runs to go by. A run that says nothing has it too.
	Undecided = probe.Undecided
	Passing   = probe.Passing
	Failing   = probe.Failing
	// Unknown is a probe that could not look, such as a command that is missing.
	Unknown = probe.Unknown
)

// A Match is a log line that a check looks for, or a run of a plugin that found a problem.
type Match = probe.Match

// A Failure is a time for which a check was failing.
type Failure struct {
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended"`
	Message string    `json:"message,omitempty"`
	// Since is the last that the Result had, and Then the state that followed.
	Since int64 `json:"since,omitempty"`
	Then  State `json:"then"`
}

// A Result is where a check stands.
type Result struct {
	State State `json:"state"`
	// Message is the output of the latest run that agreed with State.
	Message string `json:"message,omitempty"`
	// Runs is how many runs in a row decided State.
	Runs int `json:"runs,omitempty"`
	// HasPassed stays set once State has been Passing.
	HasPassed bool `json:"hasPassed,omitempty"`
	// Duration is how long the latest run took.
	Duration    time.Duration `json:"duration,omitempty"`
	Transitions int           `json:"transitions,omitempty"`
	// Changed is when State last changed.
	Changed time.Time `json:"changed,omitzero"`

	// Failures has its latest that are over, oldest first, since one may come
	// and go while the API server is away.
	Failures []Failure `json:"failures,omitempty"`
	// Demand is the Spec's.
	Demand string `json:"demand,omitempty"`

	// First is the outcome of the first run that said anything, whatever the
	// thresholds. It is empty until then.
	First        State  `json:"first,omitempty"`
	FirstMessage string `json:"firstMessage,omitempty"`
	// Flapping is set while State is kept Failing because the verdict keeps
	// changing. One that changes only between Passing and Unknown is kept Unknown.
	Flapping bool `json:"flapping,omitempty"`

	// Matches are the newest 16 at most, oldest first.
	Matches []Match `json:"matches,omitempty"`
	// Since is the Position of the oldest match that a failing log check needs
	// to reach its count.
	Since int64 `json:"since,omitempty"`
	// Ends is when a failing log check with a window will pass, unless more lines match.
	Ends time.Time `json:"ends,omitzero"`
	// Earliest is a log check's first match, which Matches may no longer have.
	Earliest Match `json:"earliest,omitzero"`
	// Total counts all matches, and Lost the log's records that were never read.
	Total int64 `json:"total,omitempty"`
	Lost  int64 `json:"lost,omitempty"`
	// Bookmark is how far a log file has been read.
	Bookmark probe.Bookmark `json:"bookmark,omitzero"`

	// Past is what the probe remembers, if it has a past.
	Past *probe.Past `json:"-"`
}

// MatchAfter returns the oldest match that is still known and is past a
// position. The zero Match means that there is none.
func (r Result) MatchAfter(position int64) Match {
	if r.Earliest.Position > position {
		return r.Earliest
	}
	for _, m := range r.Matches {
		if m.Position > position {
			return m
		}
	}
	return Match{}
}
