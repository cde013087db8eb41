package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

// The outcomes of taking a Node out, and of returning it.
const (
	TakenOut    Outcome = "out"
	Returning   Outcome = "returning"
	Returned    Outcome = "returned"
	NotReturned Outcome = "not returned"
)

// TakeOut taints each Node itself, since its agent may be dead, and calls off any return.
func (w Writer) TakeOut(ctx context.Context, nodes []*corev1.Node, order orders.Order) []Result {
	return w.updateEach(ctx, nodes, func(node *corev1.Node, result *Result) error {
		result.Outcome = TakenOut
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, orders.OutAnnotation, order.Encode())
		delete(node.Annotations, orders.ReturnAnnotation)
		key := plan.TaintKey(orders.OutTaint)
		if _, there := key.Value(node); !there {
			taint := orders.OutTaint
			taint.TimeAdded = new(metav1.NewTime(order.At))
			node.Spec.Taints = append(node.Spec.Taints, taint)
			result.Changes = []plan.Change{{Op: plan.Add, Key: key}}
		}
		return nil
	})
}

// FreeSlots gives up the slots of the Nodes that were taken out, as their agents would if they ran.
func (w Writer) FreeSlots(ctx context.Context, results []Result) error {
	slots, err := slotsByNode(ctx, w.Client, w.Namespace, nil)
	errs := make([]error, len(results))
	Each(len(results), func(i int) {
		if r := &results[i]; r.Outcome == TakenOut {
			r.Slots, errs[i] = w.Free(ctx, slots[r.Node])
		}
	})
	return errors.Join(append(errs, err)...)
}

// Return asks each Node's agent to prove the machine. With Force it lifts the
// taints itself, and needs no reports.
func (w Writer) Return(ctx context.Context, nodes []*corev1.Node, order orders.Order, reports Reports) []Result {
	return w.updateEach(ctx, nodes, func(node *corev1.Node, result *Result) error {
		underWay, hasTrouble := orders.Read(node, time.Now()).Return != nil, troubled(node)
		result.Outcome = Returning
		switch {
		case !orders.IsOut(node) && !hasTrouble && !underWay:
			result.Outcome, result.Why = Unchanged, "it is not out, and has no fault"
			return nil
		case order.Force:
			result.Outcome, result.Changes = Returned, liftUnproven(node)
			if !hasTrouble {
				delete(node.Annotations, orders.ReturnAnnotation)
				return nil
			}
		default:
			// A return that is under way goes on, so that it can be waited for again.
			if err := reports.canProve(node, time.Now()); err != nil || underWay {
				return err
			}
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, orders.ReturnAnnotation, afterFaults(order, node).Encode())
		return nil
	})
}

// troubled reports whether a Node has a fault or a hold.
func troubled(node *corev1.Node) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(health.Memories(node))), func(m health.Memory) bool {
		return len(m.OpenFaults())+len(m.Held()) > 0
	})
}

// afterFaults dates an order after the faults that a Node has, whatever this machine's clock says.
func afterFaults(order orders.Order, node *corev1.Node) orders.Order {
	for _, memory := range health.Memories(node) {
		for _, f := range memory.OpenFaults() {
			order.At = latest(order.At, f.Since.Add(time.Millisecond))
		}
	}
	return order
}

// liftUnproven takes node back in, and removes the taints that only a hold keeps on.
func liftUnproven(node *corev1.Node) (changes []plan.Change) {
	lifts, owned := map[plan.Key]bool{plan.TaintKey(orders.OutTaint): true}, readRecords(node).keys
	for _, memory := range health.Memories(node) {
		for _, c := range memory.Checks {
			if c.Terms.Taint == nil {
				continue
			}
			key := plan.TaintKey(*c.Terms.Taint)
			_, ours := owned[key]
			earlier, shared := lifts[key]
			lifts[key] = ours && !c.Fault.Open() && (earlier || !shared)
		}
	}
	delete(node.Annotations, orders.OutAnnotation)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		if lifts[plan.TaintKey(t)] {
			changes = append(changes, plan.Change{Op: plan.Remove, Key: plan.TaintKey(t), From: t.Value})
		}
		return lifts[plan.TaintKey(t)]
	})
	return changes
}

// canProve returns why no agent would answer an order to return node.
func (r Reports) canProve(node *corev1.Node, now time.Time) error {
	const orForce = ", or give --force to return it unproven"
	if orders.Read(node, now).Pause != nil {
		return errors.New("its agent is paused; resume it" + orForce)
	}
	agents := agentsOf(r.Of(node), now)
	if len(agents) == 0 || slices.ContainsFunc(agents, func(a Agent) bool { return a.Stale }) {
		return errors.New("its agent has not reported lately; start it" + orForce)
	}
	return nil
}

// AwaitReturns updates the results that are Returning, until none is or ctx ends. It
// outlasts an API server that is away. onProgress is told each time a Node starts
// to wait for something else.
func (w Writer) AwaitReturns(ctx context.Context, results []Result, onProgress func(node, what string)) {
	var (
		reports     Reports
		reportsRead time.Time
	)
	for ctx.Err() == nil {
		var open []*Result
		for i := range results {
			if results[i].Outcome == Returning {
				open = append(open, &results[i])
			}
		}
		if len(open) == 0 {
			return
		}
		sleep.For(ctx, 500*time.Millisecond+time.Duration(len(open))*20*time.Millisecond)
		if time.Since(reportsRead) > time.Minute {
			only := ""
			if len(open) == 1 {
				only = open[0].Node
			}
			if fresh, err := report.List(ctx, w.Client.Leases(w.Namespace), only); err == nil {
				reports, reportsRead = fresh, time.Now()
			}
		}
		before := make([]string, len(open))
		Each(len(open), func(i int) {
			before[i] = open[i].Why
			w.followReturn(ctx, open[i], reports, reportsRead)
		})
		for i, r := range open {
			if r.Outcome == Returning && r.Why != before[i] {
				onProgress(r.Node, r.Why)
			}
		}
	}
}

func (w Writer) followReturn(ctx context.Context, r *Result, reports Reports, reportsRead time.Time) {
	node, err := getNode(ctx, w.Client, r.Node)
	switch {
	case ctx.Err() != nil:
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		r.fail(err)
	case err != nil:
		r.Why = fmt.Sprintf("cannot read the Node: %v", err)
	default:
		if r.Outcome, r.Why = returnOf(node); r.Outcome == Returning && !reportsRead.IsZero() {
			r.fail(reports.canProve(node, reportsRead))
		}
	}
}

// returnOf says where the latest return of a Node stands, and why.
func returnOf(node *corev1.Node) (Outcome, string) {
	order, memories := orders.Read(node, time.Now()).Return, health.Memories(node)
	held := false
	for _, instance := range slices.Sorted(maps.Keys(memories)) {
		r := memories[instance].Return
		switch {
		case order != nil && r.Given.Equal(order.At) && r.State == health.Proving:
			return Returning, r.Why
		case order == nil && r.State == health.ReturnFailed:
			return NotReturned, r.Why
		}
		held = held || len(memories[instance].Held()) > 0
	}
	switch {
	case order != nil:
		return Returning, "its agent has yet to answer"
	case held || orders.IsOut(node):
		return NotReturned, ""
	}
	return Returned, ""
}
