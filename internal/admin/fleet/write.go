package fleet

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

// Outcome is what happened to one Node.
type Outcome string

// The outcomes.
const (
	Tainted    Outcome = "tainted"
	Untainted  Outcome = "untainted"
	Labeled    Outcome = "labeled"
	Unlabeled  Outcome = "unlabeled"
	Modified   Outcome = "modified"
	Unchanged  Outcome = "unchanged"
	Matches    Outcome = "matches"
	Differs    Outcome = "differs"
	Cleaned    Outcome = "cleaned"
	Released   Outcome = "released"
	Paused     Outcome = "paused"
	Resumed    Outcome = "resumed"
	Silenced   Outcome = "silenced"
	Unsilenced Outcome = "unsilenced"
	Cleared    Outcome = "cleared"
	// Restored means that a running agent undid a cleanup.
	Restored Outcome = "restored"
	Failed   Outcome = "failed"
)

// A Result reports on one Node.
type Result struct {
	Node    string        `json:"node"`
	Outcome Outcome       `json:"outcome"`
	Changes []plan.Change `json:"changes,omitempty"`
	// Why says what a return waits for, or why it did not pass.
	Why string `json:"why,omitempty"`
	// Slots are the budget slots that were freed.
	Slots    []string `json:"slots,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

func (r *Result) fail(err error) {
	if err != nil {
		r.Outcome, r.Error = Failed, err.Error()
	}
}

// A Writer changes Nodes, a few at a time. One failure does not stop the rest.
type Writer struct {
	Client *kube.Client
	// Namespace is the install's, for the methods that use slots or reports.
	Namespace string
	// DryRun has the server check each write and store none.
	DryRun bool
	// OnDone, if set, is called after each Node, from any goroutine.
	OnDone func()
}

func (w Writer) forEach(nodes []*corev1.Node, do func(*corev1.Node) Result) []Result {
	results := make([]Result, len(nodes))
	Each(len(nodes), func(i int) {
		if results[i] = do(nodes[i]); w.OnDone != nil {
			w.OnDone()
		}
	})
	return results
}

// updateEach is [Writer.Update] for each Node. change also fills in the Node's result.
func (w Writer) updateEach(ctx context.Context, nodes []*corev1.Node, change func(*corev1.Node, *Result) error) []Result {
	return w.forEach(nodes, func(node *corev1.Node) (result Result) {
		_, err := w.Update(ctx, node, func(node *corev1.Node) error {
			result = Result{Node: node.Name}
			return change(node, &result)
		})
		if err != nil {
			return Result{Node: node.Name, Outcome: Failed, Error: err.Error()}
		}
		return result
	})
}

// Free gives up slots until one fails, and returns the names of those before it.
func (w Writer) Free(ctx context.Context, slots []budget.Slot) (freed []string, err error) {
	for _, slot := range slots {
		if !w.DryRun {
			if err := budget.Free(ctx, w.Client.Leases(w.Namespace), slot); err != nil {
				return freed, err
			}
		}
		freed = append(freed, slot.Name)
	}
	return freed, nil
}

var conflictBackoff = wait.Backoff{Duration: time.Millisecond, Factor: 2, Jitter: 3, Cap: 250 * time.Millisecond, Steps: math.MaxInt32}

// Update has change modify a copy of node, writes the difference and returns the
// result. If another writer got there first, it calls change again on the newer
// Node, so neither write is lost.
func (w Writer) Update(ctx context.Context, node *corev1.Node, change func(*corev1.Node) error) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // for all the tries
	defer cancel()
	opts := metav1.PatchOptions{FieldManager: "muster-admin"}
	if w.DryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	name := node.Name
	err := sleep.Retry(ctx, conflictBackoff, apierrors.IsConflict, func() (err error) {
		if node == nil {
			if node, err = getNode(ctx, w.Client, name); err != nil {
				return err
			}
		}
		want := node.DeepCopy()
		if err := change(want); err != nil {
			return err
		}
		if patch := plan.Diff(node, want); !patch.Empty {
			if node, err = w.Client.Nodes().Patch(ctx, name, types.MergePatchType, patch.Data, opts, patch.Subresources...); err != nil {
				node = nil // to be read again
			}
		}
		return err
	})
	return node, err
}
