package health

import (
	"time"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/probe"
)

// recallBookmark drops a check's bookmark unless the lines after it still count.
// They have no dates, so they may be from before any reboot or order since.
func (a *Assessment) recallBookmark(v *verdict) {
	m := &v.memory
	if m.Probe != v.ProbeID && v.trial {
		return // it is the landed check's
	}
	log, _ := v.Probe.(probe.Log)
	spansBoots := (v.Until.Cleared || v.Until.After > 0) && log.Selection.Delay == 0 && !m.Fault.Open()
	order, given := a.in.Orders.Clears[v.Name]
	ordered := given && !order.At.Equal(m.ClearGiven) || a.in.Orders.Return != nil && !a.in.Orders.Return.At.Equal(a.in.Memory.Return.Given)
	if m.Probe != v.ProbeID || a.rebooted && !spansBoots || ordered && m.Fault.Open() {
		m.Bookmark = probe.Bookmark{}
	}
	v.resumeAt = m.Bookmark
}

// moveBookmark stores the reader's place, but only if reading on from the old one
// would count a line twice. So a log that grows costs no write.
func (a *Assessment) moveBookmark(v *verdict) {
	m, was, latest := &v.memory, v.recalled, v.Result.Bookmark
	if v.Applies.Truth == expr.False && !v.trial && !m.Fault.Open() {
		m.Bookmark = probe.Bookmark{}
		return
	}
	if latest.At.IsZero() || v.trial && m.Probe != v.ProbeID {
		return
	}
	acted := m.Fault != was.Fault || m.Cleared != was.Cleared || m.Announced != was.Announced || !m.Replayed.Equal(was.Replayed)
	due := acted || m.Bookmark.At.IsZero() || stored(latest.Edited).After(m.Bookmark.At)
	// A line that is read again would start its window again.
	if log, _ := v.Probe.(probe.Log); !due && log.Within > 0 && stored(v.newestMatch().At).After(m.Bookmark.At) {
		next := m.Bookmark.At.Add(log.Within)
		if due = !a.in.Now.Before(next); !due {
			a.wakeAt(next)
		}
	}
	if due {
		m.Bookmark = latest
		m.Bookmark.At, m.Bookmark.Edited = stored(latest.At), time.Time{}
	}
}
