package prober

import (
	"bytes"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/internal/model/probe"
)

// A matcher tries the patterns that share a Selection on each of its lines.
//
// A regexp takes a microsecond or more for a line, and nearly every line
// matches nothing. So one pass first looks for the words that each pattern
// requires, and a pattern is tried only while all of its words are in sight:
// in the line itself or, under node-problem-detector's rules, in the buffer.
type matcher struct {
	selection probe.Selection
	notBefore time.Time
	patterns  []*pattern
	needs     []*need
	finder    *wordFinder
	recent    history

	// line numbers the lines from 1. No pattern can match one from hopeless on.
	line, hopeless int64
}

type pattern struct {
	Watch
	regexp   *regexp.Regexp
	needs    []*need
	hopeless int64
	position int64 // of its latest match
}

// A need is a set of words, one of which is in any match of its pattern.
type need struct {
	pattern *pattern
	// outOfSight is the first line at which its latest sighting no longer counts.
	outOfSight int64
}

const never = 1<<63 - 1

func newMatcher(selection probe.Selection, watches []Watch) (*matcher, error) {
	m := &matcher{selection: selection, recent: newHistory(selection.Buffer)}
	if selection.Buffer > 0 {
		m.notBefore = time.Now().Add(-min(selection.Lookback, SinceBoot()-selection.Delay))
	}
	var words [][]string
	for _, w := range watches {
		compiled, err := w.Log.Compile()
		if err != nil {
			return nil, err
		}
		p := &pattern{Watch: w, regexp: compiled}
		for _, alternatives := range requiredWords(compiled.String()) {
			p.needs = append(p.needs, &need{pattern: p})
			words = append(words, alternatives)
		}
		if len(p.needs) == 0 {
			p.hopeless, m.hopeless = never, never
		}
		m.patterns, m.needs = append(m.patterns, p), append(m.needs, p.needs...)
	}
	m.finder = newWordFinder(words, m.sighted)
	return m, nil
}

func (m *matcher) selects(r *record) bool {
	s := &m.selection
	switch {
	case s.Buffer > 0 && r.at.Before(m.notBefore):
		return false
	case s.Unit != "" && s.Unit != string(r.unit) && s.Unit != string(r.aboutUnit):
		return false
	case s.Identifier != "":
		return s.Identifier == string(r.identifier)
	}
	// muster logs the lines that match, and must not then match its own.
	return s.Unit != "" || string(r.identifier) != "muster"
}

func (m *matcher) add(r *record) {
	if !m.selects(r) {
		return
	}
	m.line++
	m.finder.scan(r.text)
	if m.selection.Buffer > 0 {
		m.recent.add(r)
	}
	if m.line >= m.hopeless {
		return
	}
	for _, p := range m.patterns {
		switch {
		case m.line >= p.hopeless:
		case m.selection.Buffer > 0:
			joined := m.recent.joined()
			if span := p.regexp.FindIndex(joined); span != nil {
				text, at := m.recent.from(span[0])
				p.report(r.position, at, text)
			}
		case p.regexp.Match(r.text):
			p.report(r.position, r.at, r.text)
		}
	}
}

// sighted notes that the current line meets one of the needs.
func (m *matcher) sighted(index int) {
	n := m.needs[index]
	n.outOfSight = m.line + int64(max(m.selection.Buffer, 1))
	hopeless := n.outOfSight
	for _, other := range n.pattern.needs {
		hopeless = min(hopeless, other.outOfSight)
	}
	n.pattern.hopeless = hopeless
	m.hopeless = max(m.hopeless, hopeless)
}

func (p *pattern) report(position int64, at time.Time, text []byte) {
	p.position = max(position, p.position+1)
	line := string(text[:min(len(text), probe.MaxMessage+utf8.UTFMax)])
	if p.Log.Suffix != "" {
		line += "; " + p.Log.Suffix
	}
	p.Listener.Matched(probe.Match{Position: p.position, At: at, Line: probe.Clean(line, probe.MaxMessage)})
}

// A history is node-problem-detector's buffer: the latest lines, with empty
// ones in place of those that have not come yet.
type history struct {
	lines  []pastLine
	oldest int
	// text is the lines joined, or is empty if a line has come since.
	text []byte
}

type pastLine struct {
	text []byte
	at   time.Time
}

func newHistory(size int) history { return history{lines: make([]pastLine, size)} }

func (h *history) add(r *record) {
	const maxBytes = 1 << 20
	line := &h.lines[h.oldest]
	line.text = append(line.text[:0], r.text[:min(len(r.text), maxBytes/len(h.lines))]...)
	line.at = r.at
	h.oldest = (h.oldest + 1) % len(h.lines)
	h.text = h.text[:0]
}

func (h *history) line(i int) *pastLine { return &h.lines[(h.oldest+i)%len(h.lines)] }

func (h *history) joined() []byte {
	if len(h.text) == 0 {
		for i := range h.lines {
			h.text = append(append(h.text, h.line(i).text...), '\n')
		}
	}
	return h.text[:len(h.text)-1]
}

// from returns the whole lines from an offset in the joined text to its end,
// and the time of the first.
func (h *history) from(offset int) ([]byte, time.Time) {
	joined := h.joined()
	first := len(h.lines) - 1
	start := len(joined) - len(h.line(first).text)
	for first > 0 && offset < start-1 && !h.line(first-1).at.IsZero() {
		first--
		start -= len(h.line(first).text) + 1
	}
	return bytes.TrimSpace(joined[start:]), h.line(first).at
}
