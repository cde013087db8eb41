package reconcile_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
)

var record, memo = plan.RecordAnnotation(""), plan.MemoAnnotation("")

func TestLostRecordOrMemoIsPutBack(t *testing.T) {
	for name, damage := range map[string]func(annotations map[string]string){
		"record deleted": func(a map[string]string) { delete(a, record) },
		"record corrupt": func(a map[string]string) { a[record] = "{" },
		"record emptied": func(a map[string]string) { a[record] = `{"version":1}` },
		"memo deleted":   func(a map[string]string) { delete(a, memo) },
		"memo replaced":  func(a map[string]string) { a[memo] = "theirs" },
		"both deleted":   func(a map[string]string) { clear(a) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The Node is right from the start, so all that is known was read.
				s, desired := newServer(), wantRack("r1", "memo")
				desired.Checks = map[string]plan.CheckNote{"up": {Gate: plan.GateOpen}}
				first := plan.Compute(s.node, desired, time.Now())
				s.node = first.Apply(first.Changes)
				p := s.run(t, desired)
				before, _ := s.state()

				s.edit(func(node *corev1.Node) { damage(node.Annotations) })
				after, requests := s.state()
				if diff := cmp.Diff(before.Annotations, after.Annotations); diff != "" {
					t.Errorf("annotations (-want +got):\n%s", diff)
				}
				if _, write := p.last(); !write.RecordRestored || len(write.Changes) > 0 || requests != 1 {
					t.Errorf("%d requests, the last %+v", requests, write)
				}
			})
		})
	}
}

func TestSourceAndPlanSeeALostRecordBeforeItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		p := s.run(t, wantRack("r1", "memo"))
		p.answer(plan.Desired{}, errors.New("held"))
		s.edit(func(node *corev1.Node) { node.Annotations = nil })
		if seen, _ := plan.ReadRecord(p.saw, ""); len(seen.Keys) != 1 || plan.ReadMemo(p.saw, "") != "memo" {
			t.Errorf("Source saw %v", p.saw.Annotations)
		}
		p.answer(plan.Desired{}, nil)
		if node, _ := s.state(); len(node.Labels) > 0 {
			t.Errorf("stranded: %v", node.Labels)
		}
	})
}

func TestRecordIsNotPutBack(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"on another Node":     func(node *corev1.Node) { node.UID, node.Annotations = "2", nil },
		"over a newer record": func(node *corev1.Node) { node.Annotations = map[string]string{record: `{"version":2}`} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				p := s.run(t, wantRack("r1", ""))
				s.state()
				s.edit(change)
				p.answer(plan.Desired{}, nil)
				if node, requests := s.state(); requests > 0 {
					t.Errorf("%d requests left %v and %v", requests, node.Labels, node.Annotations)
				}
			})
		})
	}
}

func TestWriteWhoseReplyWasLostIsNotUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		p := s.run(t, plan.Desired{Memo: "old"})
		s.intercept(func(apply func() error) error { return errors.Join(apply(), errors.New("connection reset")) })
		p.answer(plan.Desired{Memo: "new"}, nil)
		time.Sleep(time.Second)
		if pass, _ := p.last(); pass.Err != nil || plan.ReadMemo(p.saw, "") != "new" {
			t.Errorf("error %v; Source saw %v", pass.Err, p.saw.Annotations)
		}
	})
}

func TestANewerMemoIsNotReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, desired := newServer(), wantRack("r1", `{"version":1}`)
		desired.MemoVersion = 1
		p := s.run(t, desired)
		s.state()
		s.edit(func(node *corev1.Node) { node.Annotations[memo] = `{"version":2}` })
		p.answer(plan.Desired{MemoVersion: 1}, nil)
		if node, requests := s.state(); requests > 0 {
			t.Errorf("%d requests left %v and %v", requests, node.Labels, node.Annotations)
		}
	})
}
