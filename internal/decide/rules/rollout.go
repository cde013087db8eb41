package rules

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// newNodeAge is how long a Node that muster has not seen before counts as new.
const newNodeAge = 10 * time.Minute

// RolloutStatus is where this Node stands in a rollout.
type RolloutStatus struct {
	// Waiting has the harmful changes that are held until the Node has a slot.
	Waiting []plan.Change `json:"waiting,omitempty"`
	Slot    string        `json:"slot,omitempty"`
	// SoaksUntil is set while it keeps its slot to see how a change goes.
	SoaksUntil time.Time `json:"soaksUntil,omitzero"`
	// Halting is set while it keeps its slot past the soak, because it is not Ready.
	Halting bool `json:"halting,omitempty"`
}

// String returns "" if the Node has no part in a rollout.
func (s RolloutStatus) String() string {
	switch {
	case len(s.Waiting) > 0:
		return "waiting for a slot"
	case s.Halting:
		return "keeps its slot until it is Ready"
	case !s.SoaksUntil.IsZero():
		return "soaking until " + s.SoaksUntil.UTC().Format(time.RFC3339)
	}
	return ""
}

// rolloutMemory is the rollout's part of the memo.
type rolloutMemory struct {
	// Revision is the last one that was looked at.
	Revision string `json:"revision"`
	// Pending has the keys, as "kind/name", that a revision harms or may yet turn
	// out to. The value is what to keep on the Node meanwhile, if anything.
	Pending map[string]*string `json:"pending,omitempty"`
	// Changed is when the Node last took its turn. It is set until it gives up its slot.
	Changed time.Time `json:"changed,omitzero"`
}

// revision identifies all that an operator changes: the config, the flags, the
// agent and this host's row in the inventory.
func (e *evaluation) revision() string {
	row := map[string]string{}
	for name, fact := range e.Facts[facts.Inventory].Facts {
		row[name] = fact.Value
	}
	digest := sha256.New()
	encoder := json.NewEncoder(digest)
	_ = encoder.Encode(row) // strings always marshal, and a hash takes any write
	_ = encoder.Encode(e.Config.Flags)
	digest.Write(e.Config.Version.Digest[:])
	digest.Write([]byte(e.Version))
	return fmt.Sprintf("%.6x", digest.Sum(nil))
}

// rollOut holds the harmful changes of a new revision until the Node has a slot.
// The checks have not added their keys yet, and so never wait.
func (e *evaluation) rollOut(before rolloutMemory, slots *health.Slots) (rolloutMemory, RolloutStatus) {
	rollout := e.Config.Rollout
	if rollout == nil {
		return rolloutMemory{}, RolloutStatus{}
	}
	after := rolloutMemory{Revision: e.revision(), Changed: before.Changed}
	var status RolloutStatus
	if !e.nodeIsNew(before) {
		after.Pending, status.Waiting = e.harm(before, after.Revision != before.Revision)
	}
	if len(status.Waiting) > 0 && !slots.Frozen && slots.Ask(&rollout.Budget).Answer == caps.Granted {
		for _, c := range status.Waiting {
			delete(after.Pending, pendingName(c.Key))
		}
		status.Waiting, after.Changed = nil, e.Now.UTC().Truncate(time.Millisecond)
	}
	for _, c := range status.Waiting {
		e.keepBack(c.Key, after.Pending[pendingName(c.Key)])
	}
	if after.Changed.IsZero() {
		return after, status
	}

	ready, _ := plan.Ready.Value(e.Node)
	switch {
	case e.Now.Sub(after.Changed).Abs() < rollout.Soak:
		status.SoaksUntil = after.Changed.Add(rollout.Soak)
	case ready != string(corev1.ConditionTrue):
		status.Halting = true
	default:
		after.Changed = time.Time{}
		return after, status
	}
	status.Slot = slots.Ask(&rollout.Budget).Slot
	return after, status
}

// nodeIsNew reports whether the Node has no workload yet that a change could harm.
func (e *evaluation) nodeIsNew(before rolloutMemory) bool {
	_, seen := e.Node.Annotations[plan.RecordAnnotation(e.Config.Instance)]
	young := e.Now.Sub(e.Node.CreationTimestamp.Time).Abs() < newNodeAge
	return e.Node.UID == "" || young && !seen && before.Revision == ""
}

// harm returns the changes that must wait, and the keys to go on watching.
//
// Only when a revision is first seen can a change be put down to it. So the keys
// that it harms are noted then, with those that are held and may yet turn out to
// be harmed. From then on any other key is free: a change to it is drift, or a
// fact about the host that has changed.
func (e *evaluation) harm(before rolloutMemory, revised bool) (pending map[string]*string, harmful []plan.Change) {
	if !revised && len(before.Pending) == 0 {
		return nil, nil
	}
	pending = map[string]*string{}
	changes := map[plan.Key]plan.Change{}
	p := plan.Compute(e.Node, e.desired, e.Now)
	for _, c := range slices.Concat(p.Changes, p.Skipped) {
		name := pendingName(c.Key)
		old, noted := before.Pending[name]
		if !noted && !revised || !e.paced(c) {
			continue
		}
		switch {
		case c.Op == plan.Held:
			pending[name] = old
		case old != nil && c.Op == plan.Add && c.To != *old, old != nil && c.Op == plan.Release:
			// Someone removed a key that was waiting, which is no way to jump the queue.
			pending[name], changes[c.Key] = old, c
		case old != nil && c.Op == plan.Update && c.To == *old:
			// The revision was taken back, and this is only drift.
		case c.Op == plan.Update || c.Op == plan.Remove && c.Kind != plan.Taint:
			if old == nil {
				old = new(c.From)
			}
			pending[name], changes[c.Key] = old, c
		case c.Op == plan.Add && c.Kind == plan.Taint && !e.owns(c.Key):
			pending[name], changes[c.Key] = nil, c
		}
	}
	harmful = slices.SortedFunc(maps.Values(changes), func(a, b plan.Change) int { return a.Compare(b.Key) })
	return pending, harmful
}

// paced reports whether a change is to the kind of key that pods depend on, and
// is the config's doing.
func (e *evaluation) paced(c plan.Change) bool {
	_, fromCheck := health.CheckOf(c.Source)
	fromRegistrar := c.Source == "standalone"
	return (c.Kind == plan.Label || c.Kind == plan.Taint || c.Kind == plan.Resource) && !fromCheck && !fromRegistrar
}

func (e *evaluation) owns(key plan.Key) bool {
	_, ours := e.record.Keys[key]
	return ours
}

// keepBack holds a key, and repairs it to its old value if that has drifted.
func (e *evaluation) keepBack(key plan.Key, old *string) {
	want := e.holding(key, "waiting for a rollout slot")
	if have, there := key.Value(e.Node); old != nil && e.owns(key) && (!there || have != *old) {
		want.State, want.Value = plan.Present, *old
	}
	e.desired.Set(key, want)
}

func pendingName(key plan.Key) string { return string(key.Kind) + "/" + key.Name }
