package rules

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// MemoVersion changes only if an older agent would misread the memo, since that
// agent then changes nothing on the Node.
const MemoVersion = 1

// A memo is what one decision leaves on the Node for the next. It is a stored
// format, apart from the ownership record so that an older muster leaves it alone.
type memo struct {
	Version int `json:"version"`
	health.Memory
	Rollout rollout.Memory        `json:"rollout,omitzero"`
	Pasts   map[string]probe.Past `json:"pasts,omitempty"`
}

// lastMemo returns what the last decision left. A Node that was deleted and made
// again is the same machine, so it has its forerunner's, but is new to a rollout.
func (e *evaluation) lastMemo() memo {
	former := e.Last.Before(e.Node)
	if former == nil || plan.ReadMemo(e.Node, e.Config.Instance) != "" {
		return readMemo(e.Node, e.Config.Instance)
	}
	m := readMemo(former, e.Config.Instance)
	return memo{Memory: m.Memory, Pasts: m.Pasts}
}

// readMemo takes a memo that it cannot read for an empty one. That forgets
// faults, and makes any harmful change wait for the rollout.
func readMemo(node *corev1.Node, instance string) memo {
	var m memo
	if text := plan.ReadMemo(node, instance); text == "" || json.Unmarshal([]byte(text), &m) != nil {
		return memo{}
	}
	return m
}

// RolloutOf returns where an instance's agent last stood in the rollout, as its Node has it.
func RolloutOf(node *corev1.Node, instance string) rollout.Memory {
	return readMemo(node, instance).Rollout
}

func (m memo) encode() string {
	m.Version = MemoVersion
	text, _ := json.Marshal(m) // strings, numbers and the times of this era always marshal
	return string(text)
}
