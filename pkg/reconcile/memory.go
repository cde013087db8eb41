package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/pkg/plan"
)

// memory is what a Reconciler knows of its record and memo. Without it, whoever
// deleted the record would strand every key that it listed.
type memory struct {
	instance string
	uid      types.UID
	// known is what the Node should have now. sent is what the latest write
	// would make of it, which may have landed even if the write failed.
	known, sent state
	// left is what the last successful write asked for. Finding anything else
	// means that another writer has been at the record.
	left    state
	contest contest
}

// state is the text of an instance's two annotations, empty for a missing one.
type state struct{ record, memo string }

func (m *memory) stateOf(node *corev1.Node) state {
	return state{node.Annotations[plan.RecordAnnotation(m.instance)], plan.ReadMemo(node, m.instance)}
}

// sending notes that want, which was planned from view, is about to be written.
func (m *memory) sending(view, want *corev1.Node, instance string) {
	if instance != m.instance {
		*m = memory{instance: instance}
	}
	m.uid, m.known = "", state{}
	if view != nil {
		m.uid, m.known = view.UID, m.stateOf(view)
	}
	m.sent = m.stateOf(want)
}

// settled notes that the Node already had what was about to be written.
func (m *memory) settled() { m.known, m.left = m.sent, m.sent }

// wrote notes a write that turned before, which is nil for a new Node, into after.
func (m *memory) wrote(before, after *corev1.Node, now time.Time) {
	if before != nil {
		found := m.stateOf(before)
		if found != m.sent && found != m.left {
			m.contest.repaired(now)
		}
	}
	m.uid, m.known, m.left = after.UID, m.stateOf(after), m.sent
}

// review reports whether the record is contested, and if so says it in p. A
// write of keys still carries the record, since each key has its own pace.
func (m *memory) review(p *plan.Plan, now time.Time) (contested bool) {
	if !m.contest.waiting(now) {
		return false
	}
	p.Skipped = append(p.Skipped, plan.Change{
		Op: plan.Contested, Key: plan.Key{Kind: plan.Annotation, Name: plan.RecordAnnotation(m.instance)},
		Why: fmt.Sprintf("another writer keeps changing the ownership record, most likely another agent with the same --instance; "+
			"stop one, or give it an instance of its own (retried within %v)", contestMaxWait),
	})
	return true
}

// restore returns node if its record and memo have lost nothing, or else a copy
// with the loss put back.
func (m *memory) restore(node *corev1.Node) *corev1.Node {
	if node == nil || m.uid == "" || node.UID != m.uid {
		return node
	}
	found := m.stateOf(node)
	if found == m.known || found == m.sent {
		return node
	}
	record, err := plan.ReadRecord(node, m.instance)
	newerMemo := m.known.memo != "" && plan.VersionOfMemo(found.memo) > plan.VersionOfMemo(m.known.memo)
	if newerMemo || errors.Is(err, plan.ErrNewerRecord) {
		return node
	}
	restored := node.DeepCopy()
	if m.known.memo != "" {
		metav1.SetMetaDataAnnotation(&restored.ObjectMeta, plan.MemoAnnotation(m.instance), m.known.memo)
	}
	known := m.knownRecord()
	switch {
	case len(known.Keys)+len(known.Checks) == 0:
	case found.record == "" || err != nil:
		known.Store(restored, m.instance)
	case addLost(&record, known, node):
		record.Store(restored, m.instance)
	}
	if m.stateOf(restored) == found {
		return node
	}
	return restored
}

// knownRecord is empty if the one that was last seen could not be read.
func (m *memory) knownRecord() plan.Record {
	var holder corev1.Node
	holder.Annotations = map[string]string{plan.RecordAnnotation(m.instance): m.known.record}
	record, _ := plan.ReadRecord(&holder, m.instance)
	return record
}

// addLost adds to a record that is still valid what it has lost since it was
// known, and reports whether there was any. `cleanup --keep` leaves such a
// record between its two writes. A key that left the Node too is not lost.
func addLost(record *plan.Record, known plan.Record, node *corev1.Node) bool {
	before := len(record.Keys) + len(record.Checks)
	for key, source := range known.Keys {
		_, listed := record.Keys[key]
		if _, there := key.Value(node); there && !listed {
			record.Keys[key] = source
		}
	}
	checks := map[string]plan.CheckNote{}
	maps.Copy(checks, known.Checks)
	maps.Copy(checks, record.Checks)
	record.Checks = checks
	return len(record.Keys)+len(record.Checks) > before
}
