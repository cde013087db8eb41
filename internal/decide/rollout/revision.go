package rollout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/muster/muster/internal/model/config"
)

// A Revision identifies all that an operator has written for one Node.
type Revision struct {
	// Fleet covers the config, the files that it names and the agent's version.
	// It is the same on every Node, and is the id of the edit that brought it.
	Fleet string `json:"fleet"`
	// These are the host's own. One that is empty cannot be read, and is taken to be as it was.
	Flags      string `json:"flags,omitempty"`
	Inventory  string `json:"inventory,omitempty"`
	Attributes string `json:"attributes,omitempty"`

	Limits config.Rollout `json:"limits"`
	// Checks has a hash of each check, with the operator's values that it reads.
	Checks map[string]string `json:"checks,omitempty"`
	// Caps has the budget of each taint, by its check's name or by a name with a colon
	// in it. What is stored leaves out those that cap nothing.
	Caps map[string]Cap `json:"caps,omitempty"`
}

// A Cap is the budget of one taint.
type Cap struct {
	config.Budget
	Taint string `json:"taint"`
}

// Hash returns a short id for some texts.
func Hash(parts ...string) string {
	digest := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
}

func (r Revision) host() string { return Hash(r.Flags, r.Inventory, r.Attributes) }

// filledFrom returns r with what could not be read taken from landed.
func (r Revision) filledFrom(landed Revision) Revision {
	r.Inventory, r.Attributes = cmp.Or(r.Inventory, landed.Inventory), cmp.Or(r.Attributes, landed.Attributes)
	return r
}

func (r Revision) forStoring() Revision {
	r.Caps = maps.Clone(r.Caps)
	maps.DeleteFunc(r.Caps, func(_ string, c Cap) bool { return c.Unlimited() })
	return r
}

// capBefore returns the budget that r had in place of one of next's. A taint
// keeps its cap when the check or rule that sets it is renamed or replaced.
func (r Revision) capBefore(owner string, next Revision) (b config.Budget, ok bool) {
	if old, ok := r.Caps[owner]; ok {
		return old.Budget, true
	}
	for former, old := range r.Caps {
		if _, stays := next.Caps[former]; !stays && old.Taint == next.Caps[owner].Taint && old.Name > b.Name {
			b, ok = old.Budget, true
		}
	}
	return b, ok
}

// loosenedBy says which of r's limits next would loosen, or returns "".
func (r Revision) loosenedBy(next Revision) string {
	if r.Fleet == "" {
		return ""
	}
	old, limits := r.Limits, next.Limits
	shorter := !old.Unlimited() && limits.Soak < old.Soak
	if loosens(old.Budget, limits.Budget) || shorter || old.Manual && !limits.Manual {
		return "rollout"
	}
	var loosened string
	for owner, b := range next.Caps {
		if old, ok := r.capBefore(owner, next); ok && loosens(old, b.Budget) {
			loosened = max(loosened, "budget "+old.Name) // any will do, if it is always the same one
		}
	}
	return loosened
}

// loosens reports whether next could allow a Node that old does not. Another
// name or another per is a fresh set of slots.
func loosens(old, next config.Budget) bool {
	switch {
	case old.Unlimited():
		return false
	case next.Unlimited() || next.Name != old.Name || next.Per != old.Per:
		return true
	case next.Count == 1:
		return false
	case next.Count > 0:
		return next.Count > old.Count
	}
	return next.Percent > old.Percent
}

func hasOtherSlots(old, next config.Budget) bool {
	return old.Name != next.Name || old.Per != next.Per
}

// replacedBudgets returns those of r's budgets that differ in next, by their names there.
func (r Revision) replacedBudgets(next Revision, differs func(old, next config.Budget) bool) map[string]config.Budget {
	replaced := map[string]config.Budget{}
	for owner, b := range next.Caps {
		old, ok := r.capBefore(owner, next)
		// Where several are merged into one, take always the same of them.
		if ok && differs(old, b.Budget) && b.Name != "" && old.Name > replaced[b.Name].Name {
			replaced[b.Name] = old
		}
	}
	return replaced
}

// groupsBy reports whether a limit is per a label.
func (r Revision) groupsBy(label string) bool {
	for _, b := range r.Caps {
		if b.Per == label {
			return true
		}
	}
	return r.Limits.Per == label
}
