package prober

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"time"
)

// A history is node-problem-detector's buffer: the latest lines, with empty ones
// in place of those that have not come yet. It decodes a line only when asked for a match.
type history struct {
	size   int
	decode func(*record) bool
	// ring has the latest lines, and next is the place of the oldest.
	ring []pastLine
	next int
	// lines are those in the buffer, newest first, and text is them joined. Both are empty if a line has come since.
	lines []*pastLine
	text  []byte
}

type pastLine struct {
	record
	raw            []byte
	undecoded, fit bool
}

func newHistory(size int, someLinesAreSkipped bool, decode func(*record) bool) *history {
	kept := size
	if someLinesAreSkipped {
		kept += 200 // those take no place in the buffer
	}
	return &history{size: size, decode: decode, ring: make([]pastLine, kept)}
}

func (h *history) add(r *record) {
	const maxBytes = 2 << 20
	line := &h.ring[h.next]
	line.raw = append(line.raw[:0], r.text[:min(len(r.text), maxBytes/len(h.ring))]...)
	line.text, line.at, line.undecoded = line.raw, r.at, true
	h.next = (h.next + 1) % len(h.ring)
	h.lines, h.text = h.lines[:0], h.text[:0]
}

func (h *history) join() {
	for age := 1; age <= len(h.ring) && len(h.lines) < h.size; age++ {
		line := &h.ring[(h.next-age+len(h.ring))%len(h.ring)]
		if line.undecoded {
			line.undecoded, line.fit = false, h.decode(&line.record)
		}
		if line.fit {
			h.lines = append(h.lines, line)
		}
	}
	for i := h.size - 1; i >= 0; i-- {
		if i < len(h.lines) {
			h.text = append(h.text, h.lines[i].text...)
		}
		h.text = append(h.text, '\n')
	}
	h.text = h.text[:len(h.text)-1]
}

// match returns the whole lines from the start of a match to the end of the buffer, and the time of the first.
func (h *history) match(re *regexp.Regexp) (text []byte, at time.Time, ok bool) {
	if len(h.text) == 0 {
		h.join()
	}
	span := re.FindIndex(h.text)
	if span == nil || len(h.lines) == 0 {
		return nil, time.Time{}, false
	}
	newline := len(h.text) // the offset of the one before the lines taken so far
	for _, line := range h.lines {
		newline, at = newline-len(line.text)-1, line.at
		if newline <= span[0] {
			break
		}
	}
	return h.text[newline+1:], at, true
}

// staysInLastLine reports whether re finds in the last line alone all that it would find in the buffer.
func staysInLastLine(re *syntax.Regexp) bool {
	return re.Op == syntax.OpConcat && re.Sub[len(re.Sub)-1].Op == syntax.OpEndText && !seesOtherLines(re)
}

func seesOtherLines(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpBeginText:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '\n')
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= '\n' && '\n' <= bounds[1] {
				return true
			}
		}
	}
	return slices.ContainsFunc(re.Sub, seesOtherLines)
}
