package prober

import (
	"math"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// A matcher tries the patterns that share a Selection on each of its lines.
//
// A regexp takes a microsecond or more for a line, and nearly every line
// matches nothing. So one pass first looks for the words that each pattern
// requires, and a line that gives no pattern its words is not even decoded.
type matcher struct {
	selection probe.Selection
	// format is nil unless the lines carry their own dates.
	format    *lineFormat
	notBefore time.Time
	patterns  []*pattern
	finder    wordFinder
	// recent is nil unless a pattern spans lines.
	recent *history

	// line numbers the lines, and candidates are the patterns whose words the latest has.
	line       int64
	candidates []*pattern
	// tries is the most that any pattern has left.
	tries int64
}

type pattern struct {
	regexp  *regexp.Regexp
	matched func(record)
	// spansLines is set if it must see the whole of node-problem-detector's buffer.
	spansLines bool
	// tries is how many more lines it may match.
	tries int64
	// seen has a bit for each set of its words that is in the line numbered seenIn.
	seen   uint8
	seenIn int64
}

func newMatcher(selection probe.Selection, format *lineFormat) *matcher {
	m := &matcher{selection: selection, format: format}
	now := time.Now()
	if selection.Delay > 0 || format != nil { // only a file has lines from before this boot
		m.notBefore = now.Add(selection.Delay - SinceBoot())
	}
	if lookback := now.Add(-selection.Lookback); selection.Buffer > 0 && lookback.After(m.notBefore) {
		m.notBefore = lookback
	}
	return m
}

// addPattern has matched called for each match, with the lines that it touches.
func (m *matcher) addPattern(re *regexp.Regexp, matched func(record)) {
	tree, _ := syntax.Parse(re.String(), syntax.Perl) // it has compiled
	p := &pattern{regexp: re, matched: matched, spansLines: m.selection.Buffer > 1 && !staysInLastLine(tree)}
	m.patterns = append(m.patterns, p)
	sets := requiredWords(tree)
	if p.spansLines {
		sets = sets[:min(len(sets), 1)] // the others may be in other lines
		m.recent = newHistory(m.selection.Buffer, m.format != nil, m.decode)
	}
	if len(sets) == 0 {
		p.tries, m.tries = math.MaxInt64, math.MaxInt64
	}
	for i, words := range sets {
		for _, word := range words {
			m.finder.add(word, func() { m.sawWord(p, 1<<i, 1<<len(sets)-1) })
		}
	}
}

// sawWord notes that the current line has a word from one of all a pattern's sets.
func (m *matcher) sawWord(p *pattern, set, all uint8) {
	if p.seenIn != m.line {
		p.seenIn, p.seen = m.line, 0
	}
	if p.seen != all && p.seen|set == all {
		m.candidates = append(m.candidates, p)
	}
	p.seen |= set
}

func (m *matcher) selects(r *record) bool {
	s := &m.selection
	switch {
	case s.KernelOnly && r.fromProgram:
		return false
	case s.Unit != "" && s.Unit != string(r.unit) && s.Unit != string(r.aboutUnit):
		return false
	case s.Identifier != "":
		return s.Identifier == string(r.identifier)
	}
	// muster logs the lines that match, and must not then match its own.
	return s.Unit != "" || string(r.identifier) != "muster"
}

// decode leaves in r what the patterns see of it. It returns false if that is nothing.
func (m *matcher) decode(r *record) bool {
	if m.format != nil {
		return m.format.decode(r, m.notBefore)
	}
	return !r.at.Before(m.notBefore)
}

func (m *matcher) add(r *record) {
	if !m.selects(r) {
		return
	}
	m.line++
	m.candidates = m.candidates[:0]
	m.finder.scan(r.text)
	if m.recent != nil {
		m.recent.add(r)
	}
	if len(m.candidates) > 0 || m.tries > 0 {
		m.tryPatterns(*r)
	}
}

func (m *matcher) tryPatterns(r record) {
	if !m.decode(&r) {
		return
	}
	for _, p := range m.candidates {
		p.tries = 1
		if p.spansLines {
			p.tries = int64(m.selection.Buffer) // until this line leaves the buffer
		}
		m.tries = max(m.tries, p.tries)
	}
	m.tries--
	for _, p := range m.patterns {
		if p.tries == 0 {
			continue
		}
		p.tries--
		if p.spansLines {
			if text, at, ok := m.recent.match(p.regexp); ok {
				p.matched(record{position: r.position, at: at, text: text})
			}
		} else if p.regexp.Match(r.text) {
			p.matched(r)
		}
	}
}
