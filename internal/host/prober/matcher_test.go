package prober

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/model/probe"
)

// A recorder is a Listener that keeps what it hears.
type recorder struct {
	mu    sync.Mutex
	heard heard
}

type heard struct {
	matches []probe.Match
	live    bool
	err     error
	lost    int64
	// from is given to the reader, and reached is the latest from it.
	from, reached probe.Bookmark
}

func (r *recorder) update(change func(*heard)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.heard)
}

func (r *recorder) Matched(m probe.Match) {
	r.update(func(h *heard) { h.matches = append(h.matches, m) })
}
func (r *recorder) CaughtUp()            { r.update(func(h *heard) { h.live, h.err = true, nil }) }
func (r *recorder) Unreadable(err error) { r.update(func(h *heard) { h.live, h.err = false, err }) }
func (r *recorder) Lost(records int64)   { r.update(func(h *heard) { h.lost += records }) }

func (r *recorder) Reached(at probe.Bookmark) { r.update(func(h *heard) { h.reached = at }) }

func (r *recorder) Resume() (from probe.Bookmark) {
	r.update(func(h *heard) { from, h.from = h.from, probe.Bookmark{} })
	return from
}

func (r *recorder) now() (copied heard) {
	r.update(func(h *heard) { copied = *h })
	return copied
}

func (h heard) lines() (lines []string) {
	for _, m := range h.matches {
		lines = append(lines, m.Line)
	}
	return lines
}

// feed gives lines to several logs at once, and returns what each heard.
func feed(logs []probe.Log, lines []string) ([]heard, error) {
	recorders := make([]recorder, len(logs))
	var watches []Watch
	for i, log := range logs {
		watches = append(watches, Watch{log, &recorders[i]})
	}
	out, err := new(Stream).newDispatcher(watches)
	if err != nil {
		return nil, err
	}
	for i, line := range lines {
		out.record(&record{position: int64(i + 1), at: time.Now(), text: []byte(line)})
	}
	var all []heard
	for i := range recorders {
		all = append(all, recorders[i].now())
	}
	return all, nil
}

func TestNodeProblemDetectorsRules(t *testing.T) {
	for name, c := range map[string]struct {
		pattern     string
		buffer      int
		lines, want []string
	}{
		"a match ends the newest line":    {`disk \d is slow`, 10, []string{"disk 3 is slow again", "so disk 4 is slow"}, []string{"so disk 4 is slow"}},
		"it may span lines":               {`began\nfailed.*`, 10, []string{"x", "it began", "failed now", "y"}, []string{"it began\nfailed now"}},
		"a line between breaks it":        {`began\nfailed`, 10, []string{"began", "x", "failed"}, nil},
		"the buffer bounds it":            {`began\nfailed`, 1, []string{"began", "failed"}, nil},
		"^ is the start of the buffer":    {`^a\nb`, 2, []string{"b", "a", "b"}, []string{"a\nb"}},
		"which starts out as empty lines": {`^a`, 2, []string{"a"}, nil},
		"only the last branch is tied":    {`aaa|bbb`, 2, []string{"aaa", "x", "y", "bbb z"}, []string{"aaa", "aaa\nx"}},
	} {
		got, err := feed([]probe.Log{{Pattern: c.pattern, Selection: probe.Selection{Buffer: c.buffer, Lookback: time.Minute}}}, c.lines)
		must(t, err)
		t.Run(name, func(t *testing.T) { equal(t, c.want, got[0].lines()) })
	}
}

func TestLookbackDelayAndSuffix(t *testing.T) {
	lookback := min(SinceBoot()/2, time.Minute)
	var recent, delayed recorder
	out, err := new(Stream).newDispatcher([]Watch{
		{probe.Log{Pattern: ".+", Suffix: "call us", Selection: probe.Selection{Buffer: 1, Lookback: lookback}}, &recent},
		{probe.Log{Pattern: ".+", Selection: probe.Selection{Buffer: 1, Lookback: lookback, Delay: SinceBoot() + time.Hour}}, &delayed},
	})
	must(t, err)
	for text, age := range map[string]time.Duration{"old": lookback + time.Second, "new": 0} {
		out.record(&record{position: 1, at: time.Now().Add(-age), text: []byte(text)})
	}
	equal(t, []string{"new; call us"}, recent.now().lines())
	equal(t, nil, delayed.now().lines())
}

func TestALineExcusesOnlyTheNextMatch(t *testing.T) {
	got, err := feed([]probe.Log{{Pattern: "Started", UnlessAfter: "Stopping"}}, []string{"Started 1", "Stopping", "other", "Started 2", "Started 3"})
	must(t, err)
	equal(t, []string{"Started 1", "Started 3"}, got[0].lines())
}

func TestRequiredWords(t *testing.T) {
	for pattern, want := range map[string][][]string{
		`NVRM: Xid .*: (48|79),`:     {{"NVRM: Xid "}},
		`task \w+ blocked for`:       {{" blocked for"}, {"task "}},
		`(disk|raid) (failed)+( x)?`: {{"failed"}, {"disk", "raid"}},
		`(?i)segfault`:               {{"EGFAULT"}},
		`oops|\d+`:                   nil,
		`(abc)*`:                     nil,
	} {
		tree, err := syntax.Parse(pattern, syntax.Perl)
		must(t, err)
		equal(t, want, requiredWords(tree))
	}
}

func TestLookingForWordsFirstChangesNoMatch(t *testing.T) {
	pieces := []string{"a", "b", "ab", "bab", "aba", "BAB", "A", "k", "\u212a", "s", "\u017f", "é", "É", " ", "\ufffd"}
	word := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3).Draw(t, "pieces"), "")
	})
	part := rapid.Custom(func(t *rapid.T) string {
		shape := rapid.SampledFrom([]string{"X", "X", "(X)?", "(X)+", "(X){0,2}", "(X){2}", "(X|Y)", "X|Y", "(X|)", "(?i:X)", ".*", `\n`, "(?s:.)", "^", `\s`, `[^a]`, `\b`, "(?m:^)"}).Draw(t, "shape")
		return strings.NewReplacer("X", word.Draw(t, "x"), "Y", word.Draw(t, "y")).Replace(shape)
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(pieces, "\xff")), 0, 6).Draw(t, "line"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		buffer := rapid.IntRange(0, 3).Draw(t, "buffer")
		var logs []probe.Log
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(part, 1, 3), 8, 8).Draw(t, "patterns") {
			logs = append(logs, probe.Log{Pattern: strings.Join(parts, ""), Selection: probe.Selection{Buffer: buffer, Lookback: time.Minute}})
		}
		lines := rapid.SliceOfN(line, 30, 30).Draw(t, "lines")
		got, err := feed(logs, lines)
		if err != nil {
			t.Fatal(err)
		}
		padded := append(make([]string, max(buffer-1, 0)), lines...)
		for i, log := range logs {
			plain := regexp.MustCompile(log.Pattern + strings.Repeat(`\z`, min(buffer, 1)))
			matched := map[int64]bool{}
			for _, m := range got[i].matches {
				matched[m.Position] = true
			}
			for n := range lines {
				text := strings.Join(padded[n:n+max(buffer, 1)], "\n")
				if want := plain.MatchString(text); matched[int64(n+1)] != want {
					t.Fatalf("%q on %q: want %v", log.Pattern, text, want)
				}
			}
		}
	})
}
