package plan

import (
	"fmt"
	"sort"
	"strconv"
	"strings"
	"unicode"
)

// Op is what happens to a key, or why nothing does.
type Op string

// Operations that write.
const (
	Add    Op = "add"
	Update Op = "update"
	Remove Op = "remove"
	// Claim records a key that already has the wanted value.
	Claim Op = "claim"
	// Release drops a key from the record and does nothing else.
	Release Op = "release"
)

// Reasons that a key is not written.
const (
	InSync Op = "in-sync"
	// Foreign has the wanted value, and someone else set it.
	Foreign Op = "foreign"
	// Conflict has another value, and someone else set it.
	Conflict Op = "conflict"
	Held     Op = "held"
	Refused  Op = "refused"
	// Contested is being reverted by another writer as fast as it is repaired.
	Contested Op = "contested"
)

// A Change is the decision about one key.
type Change struct {
	Op Op `json:"op"`
	Key
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Source string `json:"source,omitempty"`
	Why    string `json:"why,omitempty"`
}

// String returns the change as one line that is safe to print on a terminal.
func (c Change) String() string {
	sign, detail := "!", shorten(c.To)
	switch c.Op {
	case Add:
		sign = "+"
	case Update:
		sign = "~"
		if c.From != c.To {
			detail = orEmpty(c.From) + " → " + orEmpty(c.To)
		}
	case Remove:
		sign, detail = "-", shorten(c.From)
	case Claim, InSync, Foreign:
		sign = "="
	case Release:
		sign, detail = "=", "no longer owned"
	case Held:
		sign, detail = "?", "held"
	case Conflict:
		detail = "wanted " + orEmpty(c.To) + ", found " + orEmpty(c.From)
	case Refused, Contested:
		detail = string(c.Op)
	}
	line := fmt.Sprintf("%s %s  %s", sign, printable(string(c.Kind)), printable(c.Name))
	for _, part := range []string{detail, printable(c.Why)} {
		if part != "" {
			line += "  " + part
		}
	}
	return line
}

func orEmpty(value string) string {
	if value == "" {
		return `""`
	}
	return shorten(value)
}

func shorten(value string) string {
	const most = 160
	if runes := []rune(value); len(runes) > most {
		value = string(runes[:most]) + "…"
	}
	return printable(value)
}

func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

// Sort puts changes in the order of their keys.
func Sort(changes []Change) {
	sort.SliceStable(changes, func(i, j int) bool { return changes[i].Compare(changes[j].Key) < 0 })
}
