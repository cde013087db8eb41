// Package turns has what the Nodes in a rollout tell each other, and what a
// person tells them. Each of these is kept in a Lease, so their JSON and their
// names are a stored format.
package turns

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/model/caps"
)

// HostEdit is the id that all edits of a host's own share. They have no canary.
const HostEdit = "host"

// Grace is how long a claim may outlast its time before its holder is taken for dead.
const Grace = 20 * time.Second

// HaltAfterRevert keeps an edit that was taken back from the Nodes that the revert has yet to reach.
const HaltAfterRevert = 10 * time.Minute

// Spare is added to the number of a slot whose holder is dead, to get the one
// that stands in for it. No fleet has so many slots.
const Spare = 100_000

// A Role is what a claim is for.
type Role string

// The roles.
const (
	// Slot is one of the places that maxNodes allows.
	Slot Role = "slot"
	// Canary is held by the Node that has an edit first, and stays to say that it passed.
	Canary Role = "canary"
	// Stop is held only to halt an edit.
	Stop Role = "stop"
)

// A Cause is why an edit is halted: one of these, or the name of a check that newly fails.
type Cause string

// The causes that are not checks. No check's name has a capital.
const (
	NotReady  Cause = "NotReady"
	Silent    Cause = "Silent"
	TakenBack Cause = "TakenBack"
)

// A Claim is a Lease that one Node holds for one edit.
type Claim struct {
	// These three are the Lease's own: its name, its holder, and when it was last
	// written. In a [Want], Since asks for one that is no older.
	Name  string    `json:"-"`
	Node  string    `json:"-"`
	Since time.Time `json:"-"`

	Role Role   `json:"role"`
	Edit string `json:"edit"`
	// Group is what a Slot is counted under.
	Group caps.Group `json:"group,omitzero"`
	// Lasts, unless zero, is how soon after Since its holder will free or change it.
	Lasts  time.Duration `json:"lasts,omitempty"`
	Passed bool          `json:"passed,omitempty"`
	// Causes halt the edit, until Until if that is set.
	Causes []Cause   `json:"causes,omitempty"`
	Until  time.Time `json:"until,omitzero"`

	// Raced is set in a [Want] if many Nodes may ask for the claim at once.
	Raced bool `json:"-"`
	// Watched is set in a [View] if the claim is known as it is now, and not only as of the view's time.
	Watched bool `json:"-"`
}

// Due returns when the claim stops meaning what it says, or zero for never.
func (c Claim) Due() time.Time {
	if c.Lasts == 0 {
		return c.Until
	}
	return c.Since.Add(c.Lasts + Grace)
}

// Routine reports whether the claim, until it is due, concerns only the Nodes that wait for it by name.
func (c Claim) Routine() bool {
	number, _ := strconv.Atoi(strings.TrimPrefix(path.Ext(c.Name), "."))
	return c.Role == Slot && c.Lasts > 0 && number < Spare
}

// A Halt is one Node's reason to stop an edit.
type Halt struct {
	Edit  string    `json:"edit"`
	Node  string    `json:"node"`
	Cause Cause     `json:"cause"`
	Until time.Time `json:"until,omitzero"`
	// Lease is the claim that says so.
	Lease string `json:"lease"`
}

// What says what happened.
func (h Halt) What() string {
	switch h.Cause {
	case NotReady:
		return h.Node + " is not Ready since it took the edit"
	case Silent:
		return "the agent of " + h.Node + " has been silent since it took the edit"
	case TakenBack:
		return h.Node + " has taken the edit back"
	}
	return fmt.Sprintf("%s fails check %s since it took the edit", h.Node, h.Cause)
}

// String also says what ends it.
func (h Halt) String() string {
	if h.Cause == TakenBack {
		return fmt.Sprintf("%s; it goes on at %s, or on `muster rollout resume`", h.What(), h.Until.UTC().Format(time.RFC3339))
	}
	return h.What() + "; take the edit back, mend the Node, or run `muster rollout resume`"
}

// A View is the rollout as the cluster had it at one time, kept current for the
// claims that are watched. It may lack the routine claims of other Nodes that are not.
type View struct {
	// At is zero if nothing has been read.
	At     time.Time
	Claims map[string]Claim
	Orders Orders
	// Counts has how many Nodes each group has, as far as that was asked.
	Counts map[caps.Group]int
	// Error is why the Leases cannot be read or written. Refused is set if trying again will not help.
	Error   string
	Refused bool
}

// SaysTheSame reports whether two views differ in no more than when they were read.
func (v View) SaysTheSame(other View) bool {
	if !v.At.IsZero() && !other.At.IsZero() {
		v.At = other.At
	}
	return reflect.DeepEqual(v, other)
}

// Overdue reports whether a claim is known to have outlasted its time.
func (v View) Overdue(c Claim, now time.Time) bool {
	if !c.Watched {
		now = v.At
	}
	return !c.Due().IsZero() && !now.Before(c.Due())
}

// Halts returns all that stops any edit, in the order of their Leases.
func (v View) Halts(now time.Time) []Halt {
	var halts []Halt
	for _, name := range slices.Sorted(maps.Keys(v.Claims)) {
		c := v.Claims[name]
		causes := c.Causes
		switch {
		case !c.Until.IsZero() && !now.Before(c.Until):
			causes = nil
		case c.Lasts > 0 && len(causes) == 0 && v.Overdue(c, now):
			causes = []Cause{Silent}
		}
		for _, cause := range causes {
			// A canary says it in two Leases.
			if !slices.ContainsFunc(halts, func(h Halt) bool { return h.Edit == c.Edit && h.Node == c.Node && h.Cause == cause }) {
				halts = append(halts, Halt{Edit: c.Edit, Node: c.Node, Cause: cause, Until: c.Until, Lease: name})
			}
		}
	}
	return halts
}

// A Want is all that an agent asks of the rollout's Leases. Any other that it holds is freed.
type Want struct {
	// Node owns the claims.
	Node types.UID
	Hold []Claim
	// Watch names the Leases to follow. With none, the view is not kept.
	Watch []string
	Count []caps.Group
	// Saw is the time on the view that it was made from.
	Saw time.Time
	// Fresh asks for the view to be read again if it is older than [FreshFor].
	Fresh bool
	// Spread is the longest that a first try for a raced claim may be put off.
	Spread time.Duration
}

// FreshFor is how long after a view was read a turn may still start on it.
const FreshFor = 10 * time.Second

// CanaryName returns the name of an edit's canary's Lease.
func CanaryName(edit string) string { return "muster.canary." + edit }

// StopName returns the name of a Lease that halts an edit.
func StopName(edit string, parts ...string) string {
	return strings.Join(append([]string{"muster.halt", edit}, parts...), ".")
}
