package rollout

import (
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/turns"
)

// Memory is the rollout's part of the memo, and so a stored format. It has
// hashes, limits and the values of keys, and nothing that could be run.
type Memory struct {
	// Landed is zero until this release has first seen the Node.
	Landed Revision `json:"landed,omitzero"`
	// Past has the edits that had landed before, oldest first.
	Past []Past `json:"past,omitempty"`
	// Unsure has the keys that were held when the edit UnsureOf landed, and that it may yet turn out to harm.
	Unsure   []string `json:"unsure,omitempty"`
	UnsureOf string   `json:"unsureOf,omitempty"`
	// Outgoing are the budgets whose slots other Nodes may still be counted in.
	Outgoing Outgoing `json:"outgoing,omitzero"`

	// Wants is a digest of what the rules last asked for. While it stays the
	// same, a key that differs and is not Pending has drifted.
	Wants string `json:"wants,omitempty"`
	// Pending has, by "kind/name", the keys that a waiting edit would change,
	// each with the value to keep meanwhile if that is known.
	Pending map[string]*string `json:"pending,omitempty"`
	Wait    Wait               `json:"wait,omitzero"`
	// Spent is the time on the last approval that was used.
	Spent time.Time `json:"spent,omitzero"`

	Turn Turn `json:"turn,omitzero"`
	// Changed is where release 3818227 has the start of a soak. It becomes Turn.
	Changed time.Time `json:"changed,omitzero"`
	// Passed is the edit that this Node passed as its canary.
	Passed string `json:"passed,omitempty"`
	// TakenBack is the last edit that this Node left for the worse, and when.
	TakenBack Past `json:"takenBack,omitzero"`
}

// A Past is an edit that a Node no longer has.
type Past struct {
	ID   string    `json:"id"`
	Left time.Time `json:"left"`
	// By is the edit that replaced it, and Paced is set if that took a turn.
	By    string `json:"by,omitempty"`
	Paced bool   `json:"paced,omitempty"`
}

// Outgoing has, by the name of a budget, the one that it replaced.
type Outgoing struct {
	Budgets map[string]config.Budget `json:"budgets"`
	Until   time.Time                `json:"until"`
}

// A Wait is a Node's wait with one edit.
type Wait struct {
	// ID names it in an approval. Of is what it is for, and a new wait starts when that changes.
	ID string `json:"id"`
	Of string `json:"of"`
	// Edit is the edit's id. With Mixed set, a host's edit waits along with that fleet's.
	Edit  string `json:"edit"`
	Mixed bool   `json:"mixed,omitempty"`
	// Install is the namespace whose orders the agent reads.
	Install string `json:"install"`

	Approved bool `json:"approved,omitempty"`
	Now      bool `json:"now,omitempty"`
}

// A Turn lasts from when an edit lands until its soak has passed and what it broke is mended.
type Turn struct {
	Edit string        `json:"edit"`
	At   time.Time     `json:"at"`
	Soak time.Duration `json:"soak"`
	// Slots are held for the soak.
	Slots  []slot `json:"slots,omitempty"`
	Canary bool   `json:"canary,omitempty"`
	// Ignored were so before the edit, or have been waived. Causes halt it.
	Ignored []turns.Cause `json:"ignored,omitempty"`
	Causes  []turns.Cause `json:"causes,omitempty"`
	// Unproven is set if its soak shows nothing, as when the Node was not Ready before.
	Unproven bool `json:"unproven,omitempty"`
	// Overtime is when the soak would have ended, had its checks all decided.
	Overtime time.Time `json:"overtime,omitzero"`
	// Soaked is set once the Node has been judged at the end of the soak.
	Soaked bool `json:"soaked,omitempty"`
}
