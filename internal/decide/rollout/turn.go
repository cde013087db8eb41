package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
)

const (
	renewal   = 2 * time.Minute
	maxSpread = 2 * time.Second
)

// A slot is one that a Node holds for its soak.
type slot struct {
	Name  string     `json:"name"`
	Group caps.Group `json:"group"`
}

// takeTurn asks for the claims that a turn needs, one after another, and starts
// the turn once the Node holds them all.
//
// A Node waits for one slot only, which its name picks, and watches that one by
// name. So what a rollout costs it does not grow with the fleet. What it cannot
// see from there, such as a halt on another Node, it learns from the view that is
// read afresh once it has its claims.
func (p *Pacer) takeTurn(effect Effect) (started bool) {
	view, edit := p.in.View, p.edit
	p.waitForTurn()
	turn := Turn{Edit: edit, At: p.in.Now}
	for _, limit := range p.limits() {
		turn.Soak = max(turn.Soak, limit.Soak)
	}
	p.Want.Spread = min(maxSpread, turn.Soak)
	if edit != turns.HostEdit {
		p.watch(turns.CanaryName(edit))
	}
	if view.At.IsZero() || p.stopped(edit) || p.soaking() {
		return false
	}

	if name := turns.CanaryName(edit); edit != turns.HostEdit && !view.Claims[name].Passed {
		turn.Canary = true
		if !p.claim(turns.Claim{Name: name, Role: turns.Canary, Edit: edit}, true) {
			return false
		}
	}
	slots, counted := p.slots()
	if !counted {
		return false
	}
	for i, s := range slots {
		if !p.claim(s.claim(turn), i < len(slots)-1) {
			return false
		}
	}
	if p.Want.Fresh = p.in.Now.Sub(view.At).Abs() > turns.FreshFor; p.Want.Fresh {
		return false
	}
	turn.Slots = slots
	p.begin(turn, effect)
	return true
}

func (s slot) claim(turn Turn) turns.Claim {
	return turns.Claim{Name: s.Name, Role: turns.Slot, Edit: turn.Edit, Group: s.Group, Lasts: turn.Soak}
}

// stopped reports whether a person or another Node has stopped the edit.
func (p *Pacer) stopped(edit string) bool {
	if pause := p.in.View.Orders.Pause; pause != nil {
		p.waitFor(Resume, "the rollout is paused %s; `muster rollout resume` ends that", pause)
		return true
	}
	for _, halt := range p.in.View.Halts(p.in.Now) {
		// A Node that halts the hosts' edits may still take the one that mends it.
		if halt.Edit == edit && (halt.Node != p.in.Node.Name || halt.Cause == turns.TakenBack) {
			p.waitFor(Halted, "halted: %s", halt)
			p.watch(halt.Lease)
			p.wakeAt(halt.Until)
			return true
		}
	}
	return false
}

// soaking reports whether the Node is still in the soak of its last edit.
func (p *Pacer) soaking() bool { return p.Memory.Turn.Edit != "" && !p.Memory.Turn.Soaked }

// claim asks for a claim, and reports whether the Node holds it. One that it
// holds while it waits for more is renewed, so that it is not taken for dead.
func (p *Pacer) claim(c turns.Claim, waitsForMore bool) (held bool) {
	c.Raced = true
	if waitsForMore {
		c.Lasts, c.Since = 2*renewal, p.in.Now.Truncate(renewal)
		p.wakeAt(c.Since.Add(renewal))
	}
	p.Want.Hold = append(p.Want.Hold, c)
	p.watch(c.Name)
	have := p.in.View.Claims[c.Name]
	if have.Node == p.in.Node.Name {
		return have.Edit == c.Edit
	}
	p.wakeAt(have.Due())
	p.waitForAccess()
	return false
}

// slots returns the slot that each limit gives this Node, in the group that it is in now.
func (p *Pacer) slots() (slots []slot, counted bool) {
	room, groups := map[string]int{}, map[string]caps.Group{}
	for _, limit := range p.limits() {
		group, most := limit.Group(p.in.Node.Labels), limit.Count
		if limit.Percent > 0 {
			p.Want.Count = append(p.Want.Count, group)
			nodes, known := p.in.View.Counts[group]
			if !known {
				p.waitForAccess()
				return nil, false
			}
			most = caps.Share(limit.Percent, nodes)
		}
		prefix := group.Prefix()
		room[prefix], groups[prefix] = min(most, cmp.Or(room[prefix], most)), group
	}
	// All Nodes take their slots in one order, so that no two wait for each other.
	for _, prefix := range slices.Sorted(maps.Keys(room)) {
		hash := sha256.Sum256([]byte(p.in.Node.Name))
		number := int(binary.BigEndian.Uint32(hash[:]) % uint32(room[prefix]))
		slots = append(slots, slot{Name: p.inUse(prefix, number), Group: groups[prefix]})
	}
	return slots, true
}

// inUse returns the name under which a claim is held or to be taken. It passes
// over those that dead Nodes hold, which no agent may free. One that halts this
// Node's edit has stopped it before it gets here.
func (p *Pacer) inUse(prefix string, number int) string {
	view := p.in.View
	// Whoever stands in for a dead Node keeps the place when that Node comes back.
	for _, name := range slices.Sorted(maps.Keys(view.Claims)) {
		rest, ok := strings.CutPrefix(name, prefix)
		n, err := strconv.Atoi(rest)
		if c := view.Claims[name]; ok && err == nil && n%turns.Spare == number && c.Node != p.in.Node.Name && !view.Overdue(c, p.in.Now) {
			return name
		}
	}
	for ; ; number += turns.Spare {
		name := prefix + strconv.Itoa(number)
		if c, taken := view.Claims[name]; !taken || c.Node == p.in.Node.Name {
			return name
		}
	}
}

// begin starts a turn. What the last edit broke, and was not waived, this one
// must mend: it halts on that as if it had broken it.
func (p *Pacer) begin(turn Turn, effect Effect) {
	last := p.Memory.Turn
	before := make([]turns.Cause, 0, len(effect.Failing)+1)
	for _, name := range effect.Failing {
		before = append(before, turns.Cause(name))
	}
	if !ready(p.in.Node) {
		before = append(before, turns.NotReady)
	}
	before = slices.DeleteFunc(before, func(cause turns.Cause) bool { return slices.Contains(last.Causes, cause) })
	turn.Unproven = slices.Contains(before, turns.NotReady)
	turn.Ignored = append(before, p.in.View.Orders.Waived(turn.Edit, p.in.Node.Name, p.in.Now)...)
	if len(last.Causes) > 0 && last.Edit != turn.Edit {
		p.Memory.TakenBack = Past{ID: last.Edit, Left: p.in.Now}
	}
	p.Memory.Turn = turn
}

func ready(node *corev1.Node) bool {
	status, _ := plan.Ready.Value(node)
	return status == string(corev1.ConditionTrue)
}
