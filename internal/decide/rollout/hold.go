package rollout

import (
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
)

// The memo has room for so many keys, with values so long. Others are held, and not repaired.
const (
	maxKept      = 256
	maxKeptValue = 256
)

func keyName(key plan.Key) string { return string(key.Kind) + "/" + key.Name }

func keyOf(name string) plan.Key {
	kind, rest, _ := strings.Cut(name, "/")
	return plan.Key{Kind: plan.Kind(kind), Name: rest}
}

func keyNames(keys []plan.Key) []string {
	var names []string
	for _, key := range keys {
		names = append(names, keyName(key))
	}
	slices.Sort(names)
	return names[:min(len(names), maxKept)]
}

// digest takes a key that is held for one that is wanted as it is, so that a
// restart, which holds keys for a moment, does not change it.
func digest(wanted plan.Desired, node *corev1.Node) string {
	var sum uint64
	hash := fnv.New64a()
	for key, want := range wanted.Keys {
		value, present := want.Value, want.State == plan.Present
		if want.State == plan.Hold {
			value, present = key.Value(node)
		}
		if !present {
			continue
		}
		hash.Reset()
		for _, part := range []string{string(key.Kind), key.Name, "=", value} {
			_, _ = io.WriteString(hash, part) // a hash takes any write
		}
		sum += hash.Sum64()
	}
	return fmt.Sprintf("%x", sum)
}

// IsDrift reports whether a change only repairs what another writer did to one of the rules' keys.
func (p *Pacer) IsDrift(c plan.Change) bool {
	_, ours := p.in.Record.Keys[c.Key]
	_, pending := p.in.Memory.Pending[keyName(c.Key)]
	return ours && !pending && p.wants == p.in.Memory.Wants
}

// Preempted returns the waiting changes that another writer has already made.
// They will be undone, so they are still to come: drift is no way to jump the queue.
func (p *Pacer) Preempted(desired plan.Desired) (changes []plan.Change) {
	for _, name := range slices.Sorted(maps.Keys(p.in.Memory.Pending)) {
		key, kept := keyOf(name), p.in.Memory.Pending[name]
		want, wanted := desired.Keys[key]
		have, there := key.Value(p.in.Node)
		switch _, ours := p.in.Record.Keys[key]; {
		case !ours || kept == nil:
		case !there && (!wanted || want.State == plan.Absent):
			changes = append(changes, plan.Change{Op: plan.Remove, Key: key, From: *kept, Why: "no longer wanted"})
		case there && wanted && want.State == plan.Present && want.Value == have && have != *kept:
			changes = append(changes, plan.Change{Op: plan.Update, Key: key, From: *kept, To: have, Source: want.Source, Why: want.Why})
		}
	}
	return changes
}

// Overrules reports whether a change is to another value than the one that is kept for its key.
func (p *Pacer) Overrules(c plan.Change) bool {
	kept := p.in.Memory.Pending[keyName(c.Key)]
	return kept != nil && *kept != c.To
}

// IsUnsure reports whether the last edit may yet turn out to change a key.
func (p *Pacer) IsUnsure(key plan.Key) bool { return slices.Contains(p.in.Memory.Unsure, keyName(key)) }

// Regroups reports whether a label decides which group a limit counts the Node in.
func (p *Pacer) Regroups(label string) bool {
	return p.in.Memory.Landed.groupsBy(label) || p.in.Memory.Landed.Fleet != "" && p.in.Offered.groupsBy(label)
}

// Hold keeps the rules' keys that changes would touch as they were, and repairs
// those that have drifted since the wait began.
func (p *Pacer) Hold(desired *plan.Desired, changes []plan.Change) {
	pending := map[string]*string{}
	for name, kept := range p.in.Memory.Pending {
		key := keyOf(name)
		want, wanted := desired.Keys[key]
		_, ours := p.in.Record.Keys[key]
		if ours && (kept == nil || !wanted || want.State != plan.Present || want.Value != *kept) {
			pending[name] = kept
			p.keep(desired, key, kept)
		}
	}
	p.Memory.Wants = p.wants
	for _, c := range changes {
		_, ours := p.in.Record.Keys[c.Key]
		_, noted := p.in.Memory.Pending[keyName(c.Key)]
		switch {
		case noted && ours:
			continue
		case !ours:
		case len(pending) == maxKept:
			p.Memory.Wants = "" // so that no change is taken for drift
		case c.Op == plan.Add || c.Op == plan.Release || len(c.From) > maxKeptValue:
			pending[keyName(c.Key)] = nil
		default:
			pending[keyName(c.Key)] = &c.From
		}
		p.keep(desired, c.Key, nil)
	}
	p.Memory.Pending = pending
}

func (p *Pacer) keep(desired *plan.Desired, key plan.Key, kept *string) {
	want := plan.Want{State: plan.Hold, Source: p.in.Record.Keys[key], Why: "held until the edit lands"}
	if have, there := key.Value(p.in.Node); kept != nil && (!there || have != *kept) {
		want.State, want.Value = plan.Present, *kept
	}
	desired.Set(key, want)
}
