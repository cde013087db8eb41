package prober

import (
	"encoding/json"
	"fmt"

	"github.com/muster/muster/internal/model/probe"
)

// readNotes takes notes that it cannot read for none.
func readNotes[T any](notes probe.Notes) (value T) {
	if json.Unmarshal([]byte(notes), &value) != nil {
		return *new(T)
	}
	return value
}

func writeNotes[T any](value T) probe.Notes {
	text, _ := json.Marshal(value) // strings and whole numbers always marshal
	return probe.Notes(text)
}

// findings are what a probe of several devices has to say of them.
type findings struct{ faults, doubts []string }

func (f *findings) fault(format string, args ...any) {
	f.faults = append(f.faults, fmt.Sprintf(format, args...))
}

func (f *findings) doubt(format string, args ...any) {
	f.doubts = append(f.doubts, fmt.Sprintf(format, args...))
}

// outcome lets a fault in one device count even if another cannot be read.
func (f *findings) outcome(otherwise probe.Outcome) probe.Outcome {
	switch {
	case len(f.faults) > 0:
		return probe.Outcome{State: probe.Failing, Message: joinSome(f.faults)}
	case len(f.doubts) > 0:
		return probe.Outcome{State: probe.Unknown, Message: joinSome(f.doubts)}
	}
	return otherwise
}

// joinSome joins as many items as fit a message, and counts the rest.
func joinSome(items []string) string {
	text := items[0]
	for i, item := range items[1:] {
		if len(text)+len(item) > probe.MaxMessage-32 {
			return fmt.Sprintf("%s; and %d more", text, len(items)-1-i)
		}
		text += "; " + item
	}
	return text
}

// lacking is the outcome for a host without the hardware that a probe looks at.
func lacking(optional bool, message string) probe.Outcome {
	if optional {
		return probe.Outcome{State: probe.NotApplicable, Message: message}
	}
	return probe.Outcome{State: probe.Unknown, Message: message + "; with optional: true the check would not apply here"}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
