package rollout

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/model/turns"
)

// Health is how the checks stand with what has landed.
type Health struct {
	// Failing leaves out checks that are silenced.
	Failing []string
	// Undecided checks will have a verdict soon. Unknown ones cannot look, and those OnTrial are no longer the edit's.
	Undecided, Unknown, OnTrial []string
}

// overtime is the longest that a soak goes on for checks to decide, as after a restart.
const overtime = 5 * time.Minute

// Soak judges the Node's last turn, and asks for the claims that say how it went.
func (p *Pacer) Soak(health Health) {
	if p.in.Preview {
		return
	}
	if p.Memory.Turn.Edit != "" {
		p.judge(health)
	}
	m := &p.Memory
	if m.Passed != m.Landed.Fleet {
		m.Passed = ""
	}
	if m.Passed != "" {
		p.hold(turns.Claim{Name: turns.CanaryName(m.Passed), Role: turns.Canary, Edit: m.Passed, Passed: true})
	}
	if m.Turn.Edit != "" {
		p.showTurn()
	}
	p.showRevert()
}

func (p *Pacer) judge(health Health) {
	turn := &p.Memory.Turn
	for _, cause := range p.in.View.Orders.Waived(turn.Edit, p.in.Node.Name, p.in.Now) {
		if !slices.Contains(turn.Ignored, cause) {
			turn.Ignored = append(slices.Clip(turn.Ignored), cause)
		}
	}

	var causes []turns.Cause
	if !ready(p.in.Node) {
		causes = append(causes, turns.NotReady)
	}
	for _, name := range health.Failing {
		causes = append(causes, turns.Cause(name))
	}
	for _, name := range slices.Concat(health.Undecided, health.Unknown, health.OnTrial) {
		if slices.Contains(turn.Causes, turns.Cause(name)) {
			causes = append(causes, turns.Cause(name))
		}
	}
	slices.Sort(causes)
	wasHalting := len(turn.Causes) > 0
	turn.Causes = slices.DeleteFunc(causes, func(cause turns.Cause) bool {
		afterSoak := turn.Soaked && !slices.Contains(turn.Causes, cause)
		return p.in.Out || afterSoak || slices.Contains(turn.Ignored, cause)
	})

	// If it took another edit to end the halt, this one is as bad as it was.
	if wasHalting && len(turn.Causes) == 0 && turn.Edit != turns.HostEdit && turn.Edit != p.Memory.Landed.Fleet {
		p.Memory.TakenBack = Past{ID: turn.Edit, Left: p.in.Now}
	}

	// An agent that was away for the whole soak still judges it once, above.
	if !turn.Soaked && p.in.Now.Sub(turn.At).Abs() >= turn.Soak {
		p.endSoak(health)
	}
	if !turn.Soaked || len(turn.Causes) > 0 {
		return
	}
	if turn.Canary && !turn.Unproven && !p.in.Out {
		p.Memory.Passed = turn.Edit
	}
	*turn = Turn{}
}

func (p *Pacer) endSoak(health Health) {
	turn := &p.Memory.Turn
	matters := func(name string) bool { return !slices.Contains(turn.Ignored, turns.Cause(name)) }
	undecided := slices.ContainsFunc(health.Undecided, matters)
	if undecided && turn.Overtime.IsZero() {
		turn.Overtime = p.in.Now
	}
	turn.Soaked = !undecided || p.in.Now.Sub(turn.Overtime).Abs() >= overtime
	turn.Unproven = turn.Unproven || turn.Soaked && slices.ContainsFunc(health.OnTrial, p.hasLanded)
}

func (p *Pacer) hasLanded(check string) bool { return p.Memory.Landed.Checks[check] != "" }

// showTurn holds the slots for the soak only, so that a halt blocks no other edit.
func (p *Pacer) showTurn() {
	turn := p.Memory.Turn
	p.Status.Took, p.Status.Canary, p.Status.Halting, p.Status.Causes = turn.Edit, turn.Canary, len(turn.Causes) > 0, turn.Causes
	if p.Status.Halting {
		p.watch(turns.OrdersName)
		p.hold(turns.Claim{Name: turns.StopName(turn.Edit, Hash(p.in.Node.Name)), Role: turns.Stop, Edit: turn.Edit, Causes: turn.Causes})
	}
	if !turn.Overtime.IsZero() {
		turn.At, turn.Soak = turn.Overtime, overtime
	}
	// The others watch the canary's Lease, so they hear of its halt from that.
	switch name := turns.CanaryName(turn.Edit); {
	case turn.Canary && p.Status.Halting:
		p.hold(turns.Claim{Name: name, Role: turns.Canary, Edit: turn.Edit, Causes: turn.Causes})
	case turn.Canary:
		p.hold(turns.Claim{Name: name, Role: turns.Canary, Edit: turn.Edit, Lasts: turn.Soak, Since: turn.At})
	}
	if turn.Soaked {
		return
	}
	p.Status.SoaksUntil = turn.At.Add(turn.Soak)
	p.wakeAt(p.Status.SoaksUntil)
	for _, s := range turn.Slots {
		p.Status.Slot = s.Name
		claim := s.claim(turn)
		claim.Since = turn.At
		p.hold(claim)
	}
}

// showRevert halts an edit that was taken back. One Lease does for the whole fleet.
func (p *Pacer) showRevert() {
	edit, until := p.Memory.TakenBack.ID, p.Memory.TakenBack.Left.Add(turns.HaltAfterRevert)
	if edit == "" || !p.in.Now.Before(until) {
		return
	}
	if slices.Contains(p.in.View.Orders.Waived(edit, p.in.Node.Name, p.in.Now), turns.TakenBack) {
		p.Memory.TakenBack = Past{}
		return
	}
	name := p.inUse(turns.StopName(edit, ""), 0)
	p.hold(turns.Claim{Name: name, Role: turns.Stop, Edit: edit, Causes: []turns.Cause{turns.TakenBack}, Until: until, Raced: true})
	p.watch(turns.OrdersName)
	p.watch(name)
	p.wakeAt(until)
	p.wakeAt(p.in.View.Claims[name].Until)
	p.Want.Spread = maxSpread
}

func (p *Pacer) hold(c turns.Claim) {
	p.Want.Hold = slices.DeleteFunc(p.Want.Hold, func(other turns.Claim) bool { return other.Name == c.Name })
	p.Want.Hold = append(p.Want.Hold, c)
}
