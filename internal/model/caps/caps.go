// Package caps has what an agent asks of its budgets, and their answers.
package caps

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// A Need asks for one of a budget's slots.
type Need struct {
	Budget string `json:"budget"`
	// Per is the label that the cap is for each value of, and Pool this Node's value.
	Per  string `json:"per,omitempty"`
	Pool string `json:"pool,omitempty"`
	// One of Count and Percent is set.
	Count   int     `json:"count,omitempty"`
	Percent float64 `json:"percent,omitempty"`
	// Node owns the slot.
	Node types.UID `json:"node"`
}

// Needs are all the slots that an agent wants. Any other that it holds is freed.
type Needs struct {
	// Node is empty if there is none, and then no slot is of any use.
	Node types.UID
	// List has one Need for each budget, at most.
	List []Need
	// KeepOthers frees nothing, because the Node has a taint that a slot outside
	// List may be standing for.
	KeepOthers bool
}

// Answer is what became of a Need.
type Answer string

// The answers.
const (
	// Pending has not been asked for yet, or asking failed.
	Pending Answer = ""
	Granted Answer = "granted"
	Full    Answer = "full"
)

// A Grant is the answer to a Need.
type Grant struct {
	Need   Need   `json:"need"`
	Answer Answer `json:"answer,omitempty"`
	// Slot names the Lease that is held. It may be set while Answer is Pending.
	Slot string `json:"slot,omitempty"`
	// Error is why asking failed.
	Error string `json:"error,omitempty"`
}

// Grants are the answers to an agent's Needs.
type Grants []Grant

// For returns the answer to exactly this need.
func (g Grants) For(need Need) Grant {
	for _, grant := range g {
		if grant.Need == need {
			return grant
		}
	}
	return Grant{Need: need}
}

// Prefix starts the names of the need's slots. A label's value may not be valid
// in a name, so it is hashed.
func (n Need) Prefix() string {
	if n.Pool == "" {
		return n.Budget + "."
	}
	return fmt.Sprintf("%s.%.6x.", n.Budget, sha256.Sum256([]byte(n.Pool)))
}

// Covers goes by a slot's name, which unlike its labels cannot be edited.
func (n Need) Covers(slot string) bool {
	index, ok := strings.CutPrefix(slot, n.Prefix())
	_, err := strconv.Atoi(index)
	return ok && err == nil
}

// Share rounds down, but leaves room for one Node.
func Share(percent float64, nodes int) int {
	return max(1, int(math.Floor(percent*float64(nodes)/100+1e-9)))
}
