package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/suggest"
)

// A Command gives an order to agents, or takes one back.
type Command struct {
	Annotation string
	// Order is nil to take it back.
	Order *orders.Order
	// Done is the outcome on a Node that it changes.
	Done Outcome
}

// Give annotates each Node, and tidies away the orders there that have ended.
func (w Writer) Give(ctx context.Context, nodes []*corev1.Node, c Command) []Result {
	return w.updateEach(ctx, nodes, func(node *corev1.Node, result *Result) error {
		for _, name := range orders.Read(node, time.Now()).Expired {
			delete(node.Annotations, name)
		}
		result.Outcome = c.Done
		if c.Order == nil {
			if _, there := node.Annotations[c.Annotation]; !there {
				result.Outcome = Unchanged
			}
			delete(node.Annotations, c.Annotation)
			return nil
		}
		order := *c.Order
		if c.Done == Cleared {
			order, result.Warnings = afterFaults(order, node), repeatWarnings(node, c.Annotation)
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, c.Annotation, order.Encode())
		return nil
	})
}

// repeatWarnings says so if a clear is of a check whose taint it will not lift.
func repeatWarnings(node *corev1.Node, annotation string) []string {
	for _, memory := range health.Memories(node) {
		for name, c := range memory.Checks {
			if c.Held == health.HeldForRepeats && orders.ClearAnnotation(name) == annotation {
				return []string{fmt.Sprintf("check %s is held for repeats, which only `muster return %s` ends", name, node.Name)}
			}
		}
	}
	return nil
}

// KnownCheck returns an error if the reports show that no agent on nodes has this check.
func (r Reports) KnownCheck(nodes []*corev1.Node, name string) error {
	var known []string
	complete := false
	for _, node := range nodes {
		for _, stored := range r.Of(node) {
			if stored.Shortened {
				return nil
			}
			complete = true
			for _, c := range stored.Checks {
				known = append(known, c.Name)
			}
		}
	}
	switch {
	case !complete || slices.Contains(known, name):
		return nil
	case len(known) == 0:
		return fmt.Errorf("no agent there has a check %q, or any other", name)
	}
	slices.Sort(known)
	return fmt.Errorf("no agent there has a check %q; %s", name, suggest.Hint(name, slices.Compact(known)))
}

// Silent returns the names of those Nodes on which no agent has reported lately.
func (r Reports) Silent(nodes []*corev1.Node, now time.Time) (names []string) {
	for _, node := range nodes {
		if !slices.ContainsFunc(r.Of(node), func(s *report.Stored) bool { return !s.Stale(now) }) {
			names = append(names, node.Name)
		}
	}
	return names
}
