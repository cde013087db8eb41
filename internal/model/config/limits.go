package config

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/model/caps"
)

// A Budget caps how many Nodes do something at once. Its JSON is a stored format.
type Budget struct {
	// Name is shared by every agent that shares the slots. A check's own budget
	// has the check's name.
	Name string `json:"name"`
	// One of Count and Percent is set.
	Count   int     `json:"count,omitempty"`
	Percent float64 `json:"percent,omitempty"`
	// Per is a label key, each value of which has that many slots.
	Per string `json:"per,omitempty"`
}

// DefaultCap returns the budget of a check's taint for which the config gives none.
func DefaultCap(check string) Budget { return Budget{Name: check, Percent: 10} }

// Unlimited reports whether it allows every Node, and so needs no slots. The zero Budget does.
func (b Budget) Unlimited() bool { return b.Percent >= 100 || b == Budget{} }

// Group returns the group that a Node with these labels is in.
func (b Budget) Group(labels map[string]string) caps.Group {
	return caps.Group{Budget: b.Name, Per: b.Per, Pool: labels[b.Per]}
}

// Need returns what a Node with these labels asks for, less the Node itself.
func (b Budget) Need(labels map[string]string) caps.Need {
	return caps.Need{Group: b.Group(labels), Count: b.Count, Percent: b.Percent}
}

// Cap says how many Nodes it allows, as in "5% of Nodes per rack".
func (b Budget) Cap() string {
	text := fmt.Sprintf("%d Nodes", b.Count)
	switch {
	case b.Percent > 0:
		text = fmt.Sprintf("%g%% of Nodes", b.Percent)
	case b.Count == 1:
		text = "1 Node"
	}
	if b.Per != "" {
		text += " per " + b.Per
	}
	return text
}

// RolloutBudget names the rollout's slots. No check or budget can have a dot in its name.
const RolloutBudget = "muster.rollout"

// A Rollout paces edits across the fleet. Its JSON is a stored format.
type Rollout struct {
	Budget
	// Soak is how long a Node is watched after its turn.
	Soak time.Duration `json:"soak"`
	// Manual gives no turn without a person's approval.
	Manual bool `json:"manual,omitempty"`
}

// DefaultRollout is in force where the config says nothing.
var DefaultRollout = Rollout{Budget: Budget{Name: RolloutBudget, Percent: 5}, Soak: time.Minute}
