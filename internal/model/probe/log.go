package probe

import (
	"regexp"
	"time"
)

// Log fails when enough lines of a log match a pattern. It is not polled: one
// reader follows the log for all the checks that read it.
//
// The JSON of a Log or a [Plugin] is hashed into a stored identity, so a new field needs omitzero.
type Log struct {
	Source    Source    `json:"Source"`
	Selection Selection `json:"Selection"`
	Pattern   string    `json:"Pattern"`
	// A line that matches UnlessAfter, if that is set, excuses the next that matches Pattern.
	UnlessAfter string `json:"UnlessAfter,omitzero"`
	// HostDisks passes over a line about a disk that is not the host's own, such as a pod's volume.
	HostDisks bool `json:"HostDisks,omitzero"`
	// Suffix is added to the line of each [Match].
	Suffix string `json:"Suffix"`
	// Count matches make the check fail. Unless Within is zero, only those so recent count.
	Count  int           `json:"Count"`
	Within time.Duration `json:"Within"`
}

// Kind implements [Probe].
func (p Log) Kind() string { return string(p.Source.Kind) }

// Compile returns the expression that lines are matched against.
func (p Log) Compile() (*regexp.Regexp, error) {
	if p.Selection.Buffer > 0 {
		// With no group around it, so that in "a|b" only b is anchored, as in node-problem-detector.
		return regexp.Compile(p.Pattern + `\z`)
	}
	return regexp.Compile(p.Pattern)
}

// SourceKind is a kind of log.
type SourceKind string

// The kinds of log.
const (
	KernelLog SourceKind = "kernelLog"
	Journal   SourceKind = "journal"
	LogFile   SourceKind = "logFile"
)

// A Source is one of the host's logs.
type Source struct {
	Kind SourceKind `json:"Kind"`
	// Path is a LogFile's, or the directory of a Journal other than the system's.
	Path string `json:"Path"`
	// Format is set for a LogFile whose lines are dated, which is read from its start.
	Format *Format `json:"Format"`
}

// A Format says how a node-problem-detector filelog monitor reads a line.
type Format struct {
	// Timestamp and Message are patterns. Each yields its last group, or its whole match.
	Timestamp string `json:"Timestamp"`
	Message   string `json:"Message"`
	// Layout is the timestamp's, as for [time.Parse].
	Layout string `json:"Layout"`
	// A line that contains any of Skip is ignored.
	Skip []string `json:"Skip"`
}

// A Selection says which of a log's lines a pattern sees, and how.
type Selection struct {
	// Unit and Identifier narrow a Journal.
	Unit       string `json:"Unit"`
	Identifier string `json:"Identifier"`
	// KernelOnly leaves out what programs wrote to the KernelLog.
	KernelOnly bool `json:"KernelOnly,omitzero"`
	// Buffer, if it is not zero, asks for node-problem-detector's rules. That
	// many lines are joined, a match must end where the newest ends, and lines
	// from more than Lookback before the start are ignored.
	Buffer   int           `json:"Buffer"`
	Lookback time.Duration `json:"Lookback"`
	// Lines from less than Delay after boot are ignored.
	Delay time.Duration `json:"Delay"`
}

// A Match is a log line that a check looks for, or a run of a plugin that found a problem.
type Match struct {
	// Position is above 0, and rises with each of a check's matches in one boot.
	// A line that is read again after a restart has the same Position.
	Position int64     `json:"position"`
	At       time.Time `json:"at"`
	Line     string    `json:"line"`
}

// A Bookmark is a place in a log file whose lines have no dates, from which the
// next process reads on. It is a stored format.
type Bookmark struct {
	Offset int64 `json:"offset,omitempty"`
	// Head is a checksum of the file's first bytes, and Tail of those before Offset.
	Head uint32 `json:"head,omitempty"`
	Tail uint32 `json:"tail,omitempty"`
	// At is when the reader was there. It is zero only if there is no bookmark.
	At time.Time `json:"at"`
	// Edited is when the reader last found old lines moved, which spoils earlier bookmarks.
	Edited time.Time `json:"edited,omitzero"`
}
