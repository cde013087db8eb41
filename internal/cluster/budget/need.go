// Package budget caps how many Nodes do something at once, with no controller.
//
// A slot is a Lease named after its budget and an index below the cap. The API
// server lets one creator of a name win, so the cap holds through any race, and
// no slot depends on anyone's clock. A slot is taken before its taint is written
// and freed after it is gone. It is owned by the holder's Node, so that it goes
// when the Node does.
package budget

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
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

// prefix starts the names of the need's slots. A label's value may not be valid
// in a name, so it is hashed.
func (n Need) prefix() string {
	if n.Pool == "" {
		return n.Budget + "."
	}
	return fmt.Sprintf("%s.%.6x.", n.Budget, sha256.Sum256([]byte(n.Pool)))
}

// covers goes by a slot's name, which unlike its labels cannot be edited.
func (n Need) covers(slot string) bool {
	index, ok := strings.CutPrefix(slot, n.prefix())
	_, err := strconv.Atoi(index)
	return ok && err == nil
}

func (n Need) slotSelector() string {
	return labels.Set{budgetLabel: n.Budget, poolLabel: n.Pool}.String()
}

// nodeSelector picks the Nodes that a percentage is of.
func (n Need) nodeSelector() string {
	switch {
	case n.Per == "":
		return ""
	case n.Pool == "":
		return "!" + n.Per
	}
	return labels.Set{n.Per: n.Pool}.String()
}

// share rounds down, but leaves room for one Node.
func share(percent float64, nodes int) int {
	return max(1, int(math.Floor(percent*float64(nodes)/100+1e-9)))
}
