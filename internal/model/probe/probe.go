// Package probe is the operating system's part of a check: questions that are
// asked on a schedule, and logs that are followed.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxMessage bounds a message, which is stored on the Node.
const MaxMessage = 1024

// A Probe says what a check looks at. Probes are plain values, so that a reload
// can tell which have changed.
type Probe interface {
	// Kind is the probe's name in the config.
	Kind() string
}

// A Polled probe answers one question each time it is run.
type Polled interface {
	Probe
	Run(ctx context.Context, host Host) Outcome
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
)

// An Outcome is the answer from one run.
type Outcome struct {
	State   State
	Message string
}

func failed(err error) Outcome { return Outcome{Failing, err.Error()} }

func unknown(err error) Outcome { return Outcome{Unknown, err.Error()} }

// failedUnlessHidden tells a fault of the host's from a lack of access to it.
func failedUnlessHidden(err error) Outcome {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errNotMounted) {
		return unknown(withAdvice(err))
	}
	return failed(err)
}

func judge(ok bool, format string, args ...any) Outcome {
	if ok {
		return Outcome{Passing, fmt.Sprintf(format, args...)}
	}
	return Outcome{Failing, fmt.Sprintf(format, args...)}
}

// Clean returns text that is safe in a log, a terminal and a Node: valid UTF-8
// of at most limit bytes, with every control character but newline and tab escaped.
func Clean(text string, limit int) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\r\n", "\n")
	var clean strings.Builder
	clean.Grow(min(len(text), limit))
	for _, r := range text { // an invalid byte reads as U+FFFD
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			if clean.Len()+utf8.RuneLen(r) > limit {
				break
			}
			clean.WriteRune(r)
			continue
		}
		escape := strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		if clean.Len()+len(escape) > limit {
			break
		}
		clean.WriteString(escape)
	}
	return clean.String()
}
