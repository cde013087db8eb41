package rollout

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
)

// A Reason is what an edit waits for on a Node.
type Reason string

// The reasons.
const (
	ItsTurn  Reason = "turn"
	Trial    Reason = "trial"
	Approval Reason = "approval"
	Halted   Reason = "halted"
	// Resume is for a pause, of the Node or of the rollout.
	Resume Reason = "resume"
	// Access is for an agent that cannot read or write the Leases.
	Access Reason = "access"
)

// Status is where a Node stands in a rollout. It may wait with one edit while it soaks another.
type Status struct {
	// Edit is the one that waits, For what it waits for, and Message says what would end that.
	Edit    string `json:"edit,omitempty"`
	For     Reason `json:"for,omitempty"`
	Message string `json:"message,omitempty"`
	// Waiting has what it would change, and Loosens names a limit that it would loosen.
	Waiting []plan.Change `json:"waiting,omitempty"`
	Loosens string        `json:"loosens,omitempty"`

	// Took is the edit that the Node took in its last turn, until that turn is over.
	Took   string `json:"took,omitempty"`
	Canary bool   `json:"canary,omitempty"`
	// Slot is held until SoaksUntil.
	Slot       string    `json:"slot,omitempty"`
	SoaksUntil time.Time `json:"soaksUntil,omitzero"`
	// Halting is set while the Node halts that edit, for these Causes.
	Halting bool          `json:"halting,omitempty"`
	Causes  []turns.Cause `json:"causes,omitempty"`
}

// Waits reports whether an edit is held on the Node.
func (s Status) Waits() bool { return s.For != "" || len(s.Waiting) > 0 }

// Lines says it for people, the worst first. There are none if the Node has no part in a rollout.
func (s Status) Lines() (lines []string) {
	if s.Halting {
		var causes []string
		for _, cause := range s.Causes {
			causes = append(causes, describe(cause))
		}
		lines = append(lines, fmt.Sprintf("halts %s: since taking it, it %s; take the edit back, mend the Node, or run `muster rollout resume`",
			EditName(s.Took), strings.Join(causes, " and ")))
	}
	if s.Waits() {
		lines = append(lines, strings.TrimSuffix(EditName(s.Edit)+" waits: "+s.Message, ": "))
	}
	if !s.SoaksUntil.IsZero() && !s.Halting {
		lines = append(lines, fmt.Sprintf("soaks %s until %s", EditName(s.Took), s.SoaksUntil.UTC().Format(time.RFC3339)))
	}
	return lines
}

func describe(cause turns.Cause) string {
	if cause == turns.NotReady {
		return "is not Ready"
	}
	return "fails check " + string(cause)
}

// EditName returns an edit's id as it stands in a sentence.
func EditName(edit string) string {
	switch edit {
	case turns.HostEdit:
		return "a host's edit"
	case "":
		return "an edit"
	}
	return "edit " + edit
}

func (p *Pacer) waitFor(reason Reason, format string, args ...any) {
	p.Status.For, p.Status.Message = reason, fmt.Sprintf(format, args...)
}

func (p *Pacer) waitForTurn() {
	var allowed []string
	for _, limit := range p.limits() {
		allowed = append(allowed, limit.Cap())
	}
	first := "one canary goes first, and then "
	if p.edit == turns.HostEdit {
		first = ""
	}
	p.waitFor(ItsTurn, "%sturns go to %s at a time; `muster rollout approve --now` skips that, and `rollout: {maxNodes: 100%%}` ends all pacing",
		first, strings.Join(allowed, " and "))
}

func (p *Pacer) waitForApproval(effect Effect) {
	if effect.Evicts {
		p.waitFor(Approval, "it adds a NoExecute taint that no budget caps; cap it, or run `muster rollout approve`")
	} else {
		p.waitFor(Approval, "the rollout is manual; run `muster rollout approve`")
	}
}

// waitForAccess does nothing while the Leases can be reached.
func (p *Pacer) waitForAccess() {
	if view := p.in.View; view.Refused {
		p.waitFor(Access, "this agent cannot take a turn: %s; install muster's access rules and give it the DaemonSet's credentials or those "+
			"of `muster enroll`, or land the edit with `muster rollout approve %s --now`; `rollout: {maxNodes: 100%%}` then needs no turns",
			view.Error, p.in.Node.Name)
	} else if view.Error != "" {
		p.waitFor(Access, "the rollout's Leases cannot be reached: %s", view.Error)
	}
}
