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
	Group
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
	// List has one Need for each set of slots, at most.
	List []Need
	// Carried has those of List whose taint is on the Node already. Such a taint
	// is never lifted for want of a slot, so it takes one even above the cap, and
	// then counts against the other Nodes.
	Carried []Need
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

// A Group is the Nodes that share one set of a budget's slots.
type Group struct {
	Budget string `json:"budget"`
	// Per is the label that the cap is for each value of, and Pool the group's value.
	Per  string `json:"per,omitempty"`
	Pool string `json:"pool,omitempty"`
}

// Prefix starts the names of the group's slots. A label's value may not be valid
// in a name, so it is hashed.
func (g Group) Prefix() string {
	if g.Pool == "" {
		return g.Budget + "."
	}
	return fmt.Sprintf("%s.%.6x.", g.Budget, sha256.Sum256([]byte(g.Pool)))
}

// Label returns the label that the reports of the group's Nodes have, by which they are counted.
func (g Group) Label() (key, value string) {
	key = "budget.muster.internal/" + g.Budget
	if g.Per != "" {
		key += fmt.Sprintf(".%.2x", sha256.Sum256([]byte(g.Per)))
	}
	return key, g.Pool
}

// Covers goes by a slot's name, which unlike its labels cannot be edited.
func (g Group) Covers(slot string) bool {
	index, ok := strings.CutPrefix(slot, g.Prefix())
	_, err := strconv.Atoi(index)
	return ok && err == nil
}

// Share rounds down, but leaves room for one Node.
func Share(percent float64, nodes int) int {
	return max(1, int(math.Floor(percent*float64(nodes)/100+1e-9)))
}
