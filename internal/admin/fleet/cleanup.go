package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

// agentReacts is ample time for a running agent to repair its Node.
const agentReacts = time.Second

// A Cleanup undoes one agent instance's work.
type Cleanup struct {
	Instance string
	// Keep gives up ownership and leaves the keys.
	Keep bool
}

// Clean removes what the record on each Node lists, then the record and the memo,
// then the Node's budget slots and its report.
func (w Writer) Clean(ctx context.Context, nodes []*corev1.Node, c Cleanup) []Result {
	results := w.forEach(nodes, func(node *corev1.Node) Result { return w.clean(ctx, node, c) })
	if !w.DryRun && slices.ContainsFunc(results, Result.cleaned) {
		sleep.For(ctx, agentReacts)
	}
	slots, listErr := slotsByNode(ctx, w.Client, w.Namespace, nil)
	Each(len(results), func(i int) {
		r := &results[i]
		if r.cleaned() && !w.DryRun {
			w.noticeAgent(ctx, r, c)
		}
		// An agent that put its taint back still needs the slot.
		if r.Outcome == Failed || r.Outcome == Restored {
			return
		}
		if apierrors.IsForbidden(listErr) {
			r.Warnings = append(r.Warnings, "any budget slots were left: "+listErr.Error())
		} else {
			r.fail(errors.Join(listErr, w.freeOwn(ctx, r, slots[r.Node], c), w.deleteReport(ctx, r.Node, c)))
		}
	})
	return results
}

func (r Result) cleaned() bool { return r.Outcome == Cleaned || r.Outcome == Released }

func (w Writer) clean(ctx context.Context, node *corev1.Node, c Cleanup) Result {
	result := Result{Node: node.Name, Outcome: Unchanged}
	annotation := plan.RecordAnnotation(c.Instance)
	for _, instance := range plan.Instances(node) {
		if instance != c.Instance {
			result.Warnings = append(result.Warnings, fmt.Sprintf("another instance has keys here too; clean it up with --instance=%q", instance))
		}
	}
	if orders.IsOut(node) {
		result.Warnings = append(result.Warnings, fmt.Sprintf("it is out, so the taint %s stays; `muster return %s --force` lifts it", orders.OutTaint.ToString(), node.Name))
	}
	if _, err := plan.ReadRecord(node, c.Instance); errors.Is(err, plan.ErrCorruptRecord) {
		result.Warnings = append(result.Warnings, err.Error()+"; only the record itself is removed")
	}
	// Taints and status go in separate writes.
	for range 2 {
		if _, there := node.Annotations[annotation]; !there && plan.ReadMemo(node, c.Instance) == "" {
			break
		}
		var changes []plan.Change
		var next *corev1.Node
		written, err := w.Update(ctx, node, func(node *corev1.Node) (err error) {
			next = node
			changes, err = c.step(node)
			return err
		})
		if result.fail(err); err != nil {
			return result
		}
		if node = written; w.DryRun {
			node = next
		}
		result.Changes = append(result.Changes, changes...)
		if result.Outcome = Cleaned; c.Keep {
			result.Outcome = Released
		}
	}
	return result
}

// step makes the next write of the cleanup on node.
func (c Cleanup) step(node *corev1.Node) ([]plan.Change, error) {
	p := plan.Compute(node, plan.Desired{Instance: c.Instance, MemoVersion: rules.MemoVersion}, time.Now())
	if errors.Is(p.Problem, plan.ErrNewerRecord) {
		return nil, p.Problem
	}
	for i := range p.Changes {
		if p.Changes[i].Why = ""; c.Keep {
			p.Changes[i].Op = plan.Release
		}
	}
	changes := plan.NextWrite(p.Changes)
	*node = *p.Apply(changes)
	if len(changes) == len(p.Changes) {
		delete(node.Annotations, plan.RecordAnnotation(c.Instance))
	}
	return changes, nil
}

func (w Writer) noticeAgent(ctx context.Context, r *Result, c Cleanup) {
	node, err := getNode(ctx, w.Client, r.Node)
	if r.fail(err); err == nil && slices.Contains(plan.Instances(node), c.Instance) {
		r.Outcome, r.Error = Restored, "a running agent put its keys back; stop it, then clean up again"
	}
}

// freeOwn leaves the slots of other instances.
func (w Writer) freeOwn(ctx context.Context, r *Result, slots []budget.Slot, c Cleanup) (err error) {
	slots = slices.DeleteFunc(slots, func(slot budget.Slot) bool { return slot.Instance != c.Instance })
	if r.Slots, err = w.Free(ctx, slots); len(r.Slots) > 0 && r.Outcome == Unchanged {
		r.Outcome = Cleaned
	}
	for _, slot := range slots[:len(r.Slots)] {
		if c.Keep && !slot.Rollout {
			r.Warnings = append(r.Warnings, "its taints stay, and no longer count against budget "+slot.Budget)
		}
	}
	return err
}

// deleteReport keeps an agent that was removed on purpose from showing as stale.
func (w Writer) deleteReport(ctx context.Context, node string, c Cleanup) error {
	if w.DryRun {
		return nil
	}
	err := w.Client.Leases(w.Namespace).Delete(ctx, report.Name(node, c.Instance), metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the agent's report: %w", err)
	}
	return nil
}
