package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/check"
)

// noticeGap is the least time between a log check's rounds of Events, since each
// round is a write to the Node.
const noticeGap = 5 * time.Second

// A Notice is something that a check wants posted as a Warning Event.
type Notice struct {
	Check, Reason, Message string
	// Component is the imported log monitor to post it as, or "" for muster.
	Component string
	// Position is the match's, or 0 if it is about a condition.
	Position int64
	// Repeatable is set if a restart would give it again, unless the Node has
	// been written since.
	Repeatable bool
}

func (a *Assessment) notice(v *verdict) {
	post := func(message string, position int64) {
		notice := Notice{Check: v.Name, Reason: v.Reason, Message: message, Position: position, Repeatable: v.ReadsLog || position == 0}
		if v.ReadsLog {
			notice.Component = v.Monitor
		}
		a.Notices = append(a.Notices, notice)
	}
	if v.Monitor != "" && !v.Event && v.state == check.Failing && !v.before.Failing && !a.alreadyRaised(v) {
		post(fmt.Sprintf("Node condition %s is now: True, reason: %s, message: %q", v.Condition, v.Reason, v.message), 0)
	}
	announced, newest := v.Announced, v.newestMatch().Position
	if v.ReadsLog {
		announced = v.memory.Announced // the next process will read the same lines
	}
	if !v.Event || newest <= announced {
		return
	}
	if v.ReadsLog {
		if last := v.memory.AnnouncedAt; a.in.Now.Sub(last).Abs() < noticeGap {
			a.wakeAt(last.Add(noticeGap))
			return
		}
		v.memory.Announced, v.memory.AnnouncedAt = newest, stored(a.in.Now)
	}
	for _, match := range v.Result.Matches {
		if match.Position > announced {
			post(match.Line, match.Position)
		}
	}
}

// alreadyRaised reports whether another imported rule has given v's condition
// v's reason. To node-problem-detector, v's match then changes nothing.
func (a *Assessment) alreadyRaised(v *verdict) bool {
	return slices.ContainsFunc(a.verdicts, func(other *verdict) bool {
		if other == v || other.gone || other.Condition != v.Condition || other.Reason != v.Reason {
			return false
		}
		return other.before.Failing || slices.ContainsFunc(a.Notices, func(n Notice) bool { return n.Check == other.Name })
	})
}
