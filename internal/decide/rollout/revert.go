package rollout

import (
	"slices"

	"github.com/muster/muster/internal/model/turns"
)

// goesBack reports whether all that the edit changes had landed before, and
// either within the hour or before an edit that is now halted.
func (p *Pacer) goesBack() bool {
	landed := p.in.Memory.Landed
	isRecent := func(id, edit string) bool {
		i := p.pastIndex(id)
		if i < 0 {
			return false
		}
		past, turn := p.Memory.Past[i], p.Memory.Turn
		haltsIt := turn.Edit == edit && len(turn.Causes) > 0 && turn.At.Equal(past.Left)
		// Another Node's halt says nothing of this host's edits, which only share their id with it.
		halted := edit != turns.HostEdit && past.By == edit &&
			slices.ContainsFunc(p.in.View.Halts(p.in.Now), func(h turns.Halt) bool { return h.Edit == edit })
		return haltsIt || halted || p.in.Now.Sub(past.Left).Abs() < skew
	}
	return p.Edited() &&
		(!p.fleetEdited() || isRecent(p.in.Offered.Fleet, landed.Fleet)) &&
		(!p.hostEdited() || isRecent(p.in.Offered.host(), turns.HostEdit))
}

func (p *Pacer) pastIndex(id string) int {
	return slices.IndexFunc(p.in.Memory.Past, func(past Past) bool { return past.ID == id })
}

// remember notes what the edit replaces, so that the Node can go back to it.
func (p *Pacer) remember(paced bool) {
	landed := p.in.Memory.Landed
	past := slices.Clone(p.Memory.Past)
	add := func(id string) {
		past = slices.DeleteFunc(past, func(old Past) bool { return old.ID == id })
		past = append(past, Past{ID: id, Left: p.in.Now, By: p.edit, Paced: paced})
	}
	if p.fleetEdited() && landed.Fleet != "" {
		add(landed.Fleet)
	}
	if p.hostEdited() {
		add(landed.host())
	}
	p.Memory.Past = past[max(0, len(past)-maxPast):]
}

// takeBack forgets the edits that are undone, so that bringing one back is an edit like any other.
func (p *Pacer) takeBack() {
	m, first := &p.Memory, len(p.Memory.Past)
	for _, id := range []string{p.in.Offered.Fleet, p.in.Offered.host()} {
		if i := p.pastIndex(id); i >= 0 {
			first = min(first, i)
		}
	}
	undone := m.Past[first:]
	if slices.ContainsFunc(undone, func(past Past) bool { return past.Paced }) {
		m.TakenBack = Past{ID: p.edit, Left: p.in.Now}
		if p.fleetEdited() {
			m.TakenBack.ID = p.in.Memory.Landed.Fleet
		}
	}
	sameKind := m.Turn.Edit == turns.HostEdit && p.hostEdited() || m.Turn.Edit != turns.HostEdit && p.fleetEdited()
	if sameKind && slices.ContainsFunc(undone, func(past Past) bool { return past.By == m.Turn.Edit && past.Left.Equal(m.Turn.At) }) {
		m.TakenBack, m.Turn = Past{ID: m.Turn.Edit, Left: p.in.Now}, Turn{}
	}
	m.Past = m.Past[:first]
}
