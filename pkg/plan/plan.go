// Package plan works out how a Node must change to be what is desired, without
// touching anything that another writer set.
//
// Which keys are ours is kept in a [Record] on the Node, which changes in the
// same request as the keys it lists. The package does no I/O and has no clock.
package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Plan is the difference between one version of a Node and what is desired.
// Each list is ordered by key.
type Plan struct {
	Changes []Change
	// Skipped has the keys that are wanted and will not be written.
	Skipped []Change
	// Kept has the keys that are ours and already right.
	Kept []Change
	// Problem is [ErrCorruptRecord], [ErrNewerRecord], [ErrTooLarge] or nil.
	// The plan has allowed for it and is safe to apply.
	Problem error

	node    *corev1.Node
	desired Desired
	record  Record
	memo    string // the one to store
	now     time.Time
}

// Compute plans the changes that make node what is desired. It uses now for
// the timestamps of conditions and taints. Neither node nor desired may be
// modified while the plan is in use.
func Compute(node *corev1.Node, desired Desired, now time.Time) *Plan {
	p := &Plan{node: node, desired: desired, memo: validUTF8(desired.Memo), now: now}
	p.record, p.Problem = ReadRecord(node, desired.Instance)
	if err := CheckMemo(node, desired.Instance, desired.MemoVersion); err != nil {
		p.Problem = err
	}

	keys := slices.AppendSeq(make([]Key, 0, len(desired.Keys)), maps.Keys(desired.Keys))
	for key := range p.record.Keys {
		if _, ok := desired.Keys[key]; !ok {
			keys = append(keys, key)
		}
	}
	sort.Slice(keys, func(i, j int) bool { return keys[i].Compare(keys[j]) < 0 })

	p.Kept = make([]Change, 0, len(keys))
	for _, key := range keys {
		switch c := p.decide(key); c.Op {
		case "":
		case InSync:
			p.Kept = append(p.Kept, c)
		case Add, Update, Remove, Claim, Release:
			p.Changes = append(p.Changes, c)
		default:
			p.Skipped = append(p.Skipped, c)
		}
	}
	p.refuseOverflow()
	return p
}

// decide is the ownership table. It returns no Op for a key of no interest.
func (p *Plan) decide(key Key) Change {
	want, ok := p.desired.want(key)
	source, ours := p.record.Keys[key]
	if !ok {
		want = Want{State: Absent, Source: source, Why: "no longer wanted"}
	}
	ours = ours || p.unrecorded(key) || len(p.withdrawnFrom(key)) > 0
	have, there := key.Value(p.node)
	c := Change{Key: key, From: have, Source: want.Source, Why: want.Why}

	switch {
	case key.KubeletOwned() && p.node.Status.NodeInfo.KubeletVersion != "":
	case key.isMemo():
		if want.State == Present {
			c.Op, c.To, c.Why = Refused, want.Value, "muster keeps its own state in this annotation; choose one under your own domain"
		}
	case want.State == Hold:
		c.Op = Held
	case errors.Is(p.Problem, ErrNewerRecord) && !key.unrecorded():
		c.Op, c.Why = Held, p.Problem.Error()
	case want.State == Present:
		c.To = want.Value
		p.decidePresent(&c, want, ours, there)
	case there && ours:
		c.Op = Remove
	case there && want.State == Lift && key.Kind == Taint && !key.reserved():
		decideLift(&c, want)
	case ours && !p.unrecorded(key):
		c.Op = Release
	}
	return c
}

func (p *Plan) unrecorded(key Key) bool { return key.unrecorded() || p.desired.Keys[key].Shared }

// decideLift decides about a taint that another writer set.
func decideLift(c *Change, want Want) {
	if c.From == want.Value {
		c.Op = Remove
		return
	}
	found, lifted := c.taint(c.From), c.taint(want.Value)
	c.Op, c.To = Conflict, want.Value
	c.Why = fmt.Sprintf("someone else set %s, and only %s is lifted; give both the same value", found.ToString(), lifted.ToString())
}

// withdrawnFrom returns the other instances whose records must lose key.
func (p *Plan) withdrawnFrom(key Key) []string {
	want := p.desired.Keys[key]
	if want.State != Withdraw {
		return nil
	}
	return slices.DeleteFunc(Instances(p.node), func(instance string) bool {
		if instance == p.desired.Instance {
			return true
		}
		record, _ := ReadRecord(p.node, instance) // one that cannot be read lists nothing
		source, listed := record.Keys[key]
		return !listed || source != want.Source
	})
}

func (p *Plan) decidePresent(c *Change, want Want, ours, there bool) {
	// A field is never missing, only empty, and empty may be what is wanted.
	same := (there || c.Kind == Field) && c.matches(p.node, c.From, &p.desired, want, p.now)
	switch {
	case same && ours:
		c.Op = InSync
		return
	case !there:
		c.Op = Add
	case ours:
		c.Op = Update
	case p.desired.TakesOver(c.Key):
		c.Op = Update
		if same {
			c.Op = Claim
		}
	case c.sameValue(c.From, c.To):
		c.Op, c.Why = Foreign, "set by someone else; list it in takeOver to own it"
		return
	default:
		c.Op, c.Why = Conflict, "set by someone else; list it in takeOver to replace it"
		return
	}
	if err := c.Validate(want.Value); err != nil {
		c.Op, c.Why = Refused, err.Error()
		if want.Why != "" {
			c.Why += "; it comes from " + want.Why
		}
	}
}

// Owned returns how many keys the Node's record lists.
func (p *Plan) Owned() int { return len(p.record.Keys) }

// Apply returns a copy of the Node with some or all of the plan's changes
// made, a record that describes exactly that copy, and the memo.
func (p *Plan) Apply(changes []Change) *corev1.Node {
	node := p.node.DeepCopy()
	record := Record{Keys: maps.Clone(p.record.Keys), Checks: p.desired.Checks}
	for _, c := range p.Kept {
		if !p.unrecorded(c.Key) {
			record.Keys[c.Key] = c.Source
		}
	}
	for _, c := range changes {
		switch c.Op {
		case Add, Update:
			c.set(node, &p.desired, p.now)
		case Remove:
			c.remove(node)
		}
		if c.Op == Remove || c.Op == Release || p.unrecorded(c.Key) {
			delete(record.Keys, c.Key)
		} else {
			record.Keys[c.Key] = c.Source
		}
		for _, instance := range p.withdrawnFrom(c.Key) {
			other, _ := ReadRecord(node, instance)
			delete(other.Keys, c.Key)
			other.Store(node, instance)
		}
	}
	if errors.Is(p.Problem, ErrNewerRecord) {
		return node
	}
	if !maps.Equal(record.Keys, p.record.Keys) || !maps.Equal(record.Checks, p.record.Checks) {
		record.Store(node, p.desired.Instance)
	}
	storeMemo(node, p.desired.Instance, p.memo)
	return node
}

// NextWrite returns those of changes that go in the next request. The API
// server takes taints and status separately; taints are the more urgent.
func NextWrite(changes []Change) []Change {
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == Taint }) {
		return changes
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.InStatus() })
}
