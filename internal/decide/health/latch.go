package health

import (
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
)

// Memory is what must outlive a restart, and has no place in the ownership
// record. It is a stored format.
type Memory struct {
	// Boot is the boot ID when the checks were last assessed.
	Boot   string                 `json:"boot,omitempty"`
	Checks map[string]CheckMemory `json:"checks,omitempty"`
}

// CheckMemory is one check's part of [Memory].
type CheckMemory struct {
	// Rebooted is set from a reboot until the check has decided.
	Rebooted bool  `json:"rebooted,omitempty"`
	Latch    Latch `json:"latch,omitzero"`
	// ClearGiven is the time on the last order to clear that was obeyed.
	ClearGiven time.Time `json:"clearGiven,omitzero"`
	// Matches up to Cleared count for nothing, and those up to Announced have had
	// their Events. Both are positions in this boot's log.
	Cleared     int64     `json:"cleared,omitempty"`
	Announced   int64     `json:"announced,omitempty"`
	AnnouncedAt time.Time `json:"announcedAt,omitzero"`
}

// A Latch is a failure that outlasts its cause. The zero value is no latch.
type Latch struct {
	Since   time.Time `json:"since"`
	Message string    `json:"message,omitempty"`
	// Position is the newest match when it was set.
	Position int64 `json:"position,omitempty"`
	// Ends is set, for an until with a duration, once the cause has gone.
	Ends time.Time `json:"ends,omitzero"`
}

func (l Latch) set() bool { return !l.Since.IsZero() }

func (m *Memory) keep(name string, memory CheckMemory) {
	if memory == (CheckMemory{}) {
		return
	}
	if m.Checks == nil {
		m.Checks = map[string]CheckMemory{}
	}
	m.Checks[name] = memory
}

func (m CheckMemory) afterReboot(until config.Until) CheckMemory {
	after := CheckMemory{Rebooted: true, ClearGiven: m.ClearGiven}
	if !until.Reboot {
		after.Latch = m.Latch
		after.Latch.Position = 0
	}
	return after
}

func (v *verdict) newestMatch() check.Match {
	if n := len(v.Result.Matches); n > 0 {
		return v.Result.Matches[n-1]
	}
	return check.Match{}
}

// freshOrder is how old an order may be, by two clocks, and still mean "now".
const freshOrder = time.Minute

// applyClear obeys an order to clear, once.
//
// An agent that was down when the order was given may find lines that were
// logged after it. Those are a new fault, so an old order clears only up to its
// own time. A fresh one clears all, so that it does not depend on two clocks
// agreeing to the second.
func (v *verdict) applyClear(order orders.Order, now time.Time) {
	switch {
	case order.At.IsZero() || v.Until == (config.Until{}) && !v.ReadsLog:
		v.memory.ClearGiven = time.Time{}
		return
	case order.At.Equal(v.memory.ClearGiven):
		return
	case v.ReadsLog && v.state == check.Undecided:
		return // the log has yet to be read to its end
	}
	v.memory.ClearGiven = order.At
	v.memory.Cleared = max(v.memory.Cleared, v.memory.Latch.Position)
	v.memory.Latch = Latch{}
	for _, match := range v.Result.Matches {
		if now.Sub(order.At) < freshOrder || !match.At.After(order.At) {
			v.memory.Cleared = max(v.memory.Cleared, match.Position)
		}
	}
}

// latch keeps a failure for as long as the check's until says. It returns when
// that will end by itself, or zero.
func (v *verdict) latch(now time.Time) (ends time.Time) {
	v.discountCleared()
	latch := &v.memory.Latch
	if v.Until == (config.Until{}) {
		*latch = Latch{}
		return time.Time{}
	}
	if v.state == check.Failing && !latch.set() {
		*latch = Latch{Since: stored(now), Message: v.message, Position: v.newestMatch().Position}
	}
	if !latch.set() {
		return time.Time{}
	}
	ends = v.latchEnd(now)
	if !ends.IsZero() && !now.Before(ends) {
		v.memory.Cleared = max(v.memory.Cleared, latch.Position, v.newestMatch().Position)
		*latch = Latch{}
		v.discountCleared()
		return time.Time{}
	}
	// The first cause stands, so that a restart with a wrapped log rewords nothing.
	v.state, v.message, v.runs, v.since = check.Failing, latch.Message, 0, latch.Since
	return ends
}

// latchEnd returns when a latch with a duration ends, as far as is known now.
func (v *verdict) latchEnd(now time.Time) time.Time {
	latch, after := &v.memory.Latch, v.Until.After
	newest := v.newestMatch()
	switch {
	case after == 0:
		latch.Ends = time.Time{}
	case v.state == check.Failing && v.ReadsLog && !v.Windowed && newest.Position > 0:
		// A line is a cause that is gone at once. Storing each would cost a write.
		ends := newest.At.Add(after)
		if ends.Sub(latch.Ends) > after/10 {
			latch.Ends = stored(ends)
		}
		return ends
	case v.state == check.Failing && (!v.ReadsLog || v.Windowed):
		latch.Ends = time.Time{}
	case v.state == check.Passing && latch.Ends.IsZero():
		latch.Ends = stored(now.Add(after))
	}
	return latch.Ends
}

// discountCleared passes a log check that fails only by lines that were cleared.
func (v *verdict) discountCleared() {
	if since := v.Result.Since; v.state == check.Failing && since > 0 && since <= v.memory.Cleared {
		v.state, v.message = check.Passing, "no match since it was cleared"
	}
}

// stored returns t as it will read back from JSON.
func stored(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
