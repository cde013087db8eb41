package rules_test

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

const logFile = "logFile: {path: /a.log, pattern: error}"

// readTo says that check a's reader has come to an offset.
func (w *world) readTo(offset int64) {
	result := w.Results["a"]
	result.Bookmark = probe.Bookmark{Offset: offset, At: w.Now}
	w.Results["a"] = result
}

// resumesAt returns where the next process would read on, or 0 for the end.
func (w *world) resumesAt() int64 {
	next := w.World
	next.Results = map[string]check.Result{}
	return (&world{World: next}).decide().Probes[0].Bookmark.Offset
}

func bookmarked(t *testing.T, fields string) *world {
	w := latching(t, fields)
	w.log(1)
	w.readTo(10)
	w.pass()
	return w
}

func TestABookmarkMovesOnlyWhenALineWouldCountTwice(t *testing.T) {
	w := bookmarked(t, logFile)
	w.readTo(20)
	w.wantNoWrite()
	equal(t, 10, w.resumesAt())

	first := w.line(1)
	w.log(1, first)
	w.readTo(30)
	w.want(taintK, "a")
	w.log(1, first, w.line(2))
	w.readTo(40)
	w.wantNoWrite()
	equal(t, 30, w.resumesAt())

	w.clear()
	w.want(taintK, gone)
	equal(t, 40, w.resumesAt())

	edited := w.Results["a"]
	edited.Bookmark = probe.Bookmark{Offset: 35, At: w.Now, Edited: w.Now}
	w.Results["a"] = edited
	w.pass()
	equal(t, 35, w.resumesAt())
}

func TestABookmarkPassesALineByTheEndOfItsWindow(t *testing.T) {
	w := bookmarked(t, "logFile: {path: /a.log, pattern: error, count: 5, within: 1h}")
	w.log(5, w.line(1))
	w.readTo(20)
	w.wantNoWrite()
	w.Now = w.decide().Next
	w.pass()
	equal(t, 20, w.resumesAt())
	w.wait(2 * time.Hour)
	w.readTo(30)
	w.wantNoWrite()
}

func TestWhatABookmarkOutlasts(t *testing.T) {
	reboot := func(w *world) { w.boot("2") }
	failing := func(then func(*world)) func(*world) {
		return func(w *world) {
			w.log(1, w.line(1))
			w.readTo(10)
			w.pass()
			then(w)
		}
	}
	for name, c := range map[string]struct {
		until  string
		change func(*world)
		want   int64
	}{
		"a reboot":                          {"reboot", reboot, 0},
		"a reboot, as a fault would":        {"cleared", reboot, 10},
		"a reboot that may follow a repair": {"cleared", failing(reboot), 0},
		"a clear while the agent is down":   {"cleared", failing((*world).clear), 0},
		"a new name":                        {"reboot", func(w *world) { w.configure("checks: [{name: b, condition: B, " + logFile + "}]") }, 10},
		"a new pattern": {"reboot", func(w *world) {
			w.configure("checks: [{name: a, condition: A, logFile: {path: /a.log, pattern: other}}]")
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := bookmarked(t, logFile+", until: "+c.until)
			c.change(w)
			equal(t, c.want, w.resumesAt())
		})
	}
}
