package turns

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/model/orders"
)

// OrdersName is the Lease that has a person's orders. It counts only while it
// has no holder, and the admission policy lets an agent write no such Lease.
const OrdersName = "muster.orders"

// Orders are what people have told the whole install.
type Orders struct {
	Pause *orders.Order `json:"pause,omitempty"`
	// Approvals has the oldest first.
	Approvals []Approval `json:"approvals,omitempty"`
	Waivers   []Waiver   `json:"waivers,omitempty"`
}

// An Approval lets edits go on. A Node uses each approval once, so it does not
// cover an edit that comes back.
type Approval struct {
	By string `json:"by,omitempty"`
	// At is later than that of any approval before it, whatever the clocks say.
	At time.Time `json:"at"`
	// Edits are approved on every Node. Each of Waits is one Node's wait with one edit.
	Edits []string `json:"edits,omitempty"`
	Waits []string `json:"waits,omitempty"`
	// Now skips turns and soaks.
	Now bool `json:"now,omitempty"`
}

// A Waiver keeps one cause from halting one edit.
type Waiver struct {
	Edit  string `json:"edit"`
	Cause Cause  `json:"cause"`
	// Node is empty if it is for all.
	Node  string    `json:"node,omitempty"`
	Until time.Time `json:"until"`
}

// Waived returns the causes that do not halt an edit on a Node.
func (o Orders) Waived(edit, node string, now time.Time) []Cause {
	var causes []Cause
	for _, w := range o.Waivers {
		if w.Edit == edit && (w.Node == "" || w.Node == node) && now.Before(w.Until) && !slices.Contains(causes, w.Cause) {
			causes = append(causes, w.Cause)
		}
	}
	return causes
}
