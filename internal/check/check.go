// Package check runs health probes and turns their runs into steady verdicts.
package check

import "time"

// A Spec says what to probe, how often, and when to believe it.
type Spec struct {
	Name              string
	Probe             Probe
	Interval, Timeout time.Duration
	// The runs in a row that decide. Both are at least 1.
	FailureThreshold, SuccessThreshold int
}

// State is the outcome of one run, or a check's verdict.
type State string

// The states.
const (
	// Undecided has too few runs to go by. A run that says nothing has it too.
	Undecided State = "undecided"
	Passing   State = "passing"
	Failing   State = "failing"
	// Unknown is a node-problem-detector plugin that could not tell.
	Unknown State = "unknown"
)

// A Result is where a check stands.
type Result struct {
	State State
	// Message is the output of the latest run that agreed with State.
	Message string
	// Runs is how many runs in a row decided State.
	Runs int
	// HasPassed stays set once State has been Passing.
	HasPassed bool
	// Duration is how long the latest run took.
	Duration    time.Duration
	Transitions int
}

// A run is one answer from a probe.
type run struct {
	state   State
	message string
}

// A verdict applies thresholds to a series of runs.
type verdict struct {
	Result
	last   State
	streak int
}

func (v *verdict) add(r run, spec Spec) {
	if r.state != v.last {
		v.last, v.streak = r.state, 0
	}
	v.streak++
	needed := spec.FailureThreshold
	if r.state == Passing {
		needed = spec.SuccessThreshold
	}
	if r.state != Undecided && r.state != v.State && v.streak >= needed {
		v.State, v.Runs = r.state, v.streak
		v.HasPassed = v.HasPassed || r.state == Passing
		v.Transitions++
	}
	if r.state == v.State || v.State == Undecided {
		v.Message = r.message
	}
}
