// Package probe says what a check can look at, and what it can find, in plain
// values. Package prober does the looking.
package probe

import (
	"strconv"
	"strings"
	"unicode"
)

// MaxMessage bounds a message, which is stored on the Node.
const MaxMessage = 1024

// A Probe says what a check looks at. Probes are plain values, so that a reload
// can tell which have changed.
type Probe interface {
	// Kind is the probe's name in the config.
	Kind() string
}

// State is what a probe found.
type State string

// The states.
const (
	// Undecided says nothing, and leaves the verdict as it is.
	Undecided State = "undecided"
	Passing   State = "passing"
	Failing   State = "failing"
	// Unknown means that the probe could not look.
	Unknown State = "unknown"
	// NotApplicable means that the host lacks what the probe looks at.
	NotApplicable State = "inapplicable"
)

// An Outcome is the answer from one run.
type Outcome struct {
	State   State
	Message string
	// Notes replace those in the probe's [Past], unless they are empty.
	Notes Notes
}

// Clean returns text that is safe in a log, a terminal and a Node: valid UTF-8
// of at most limit bytes, with every control character but newline and tab escaped.
func Clean(text string, limit int) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\r\n", "\n")
	var clean strings.Builder
	clean.Grow(min(len(text), limit))
	for _, r := range text { // an invalid byte reads as U+FFFD
		piece := string(r)
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) {
			piece = strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		}
		if clean.Len()+len(piece) > limit {
			break
		}
		clean.WriteString(piece)
	}
	return clean.String()
}
