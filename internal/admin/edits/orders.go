package edits

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
)

const (
	// An order about a fleet's edit lasts ordersLast. The hosts' edits share one
	// id, so a waiver of theirs would cover later ones if it lasted as long.
	ordersLast     = 30 * 24 * time.Hour
	hostWaiverLast = 24 * time.Hour
	// maxApprovedWaits keeps the orders well within a Lease's annotations.
	maxApprovedWaits = 12_000
	// agentsReact is ample for a running agent to withdraw a halt that is waived.
	agentsReact = 5 * time.Second
)

// An Install is where the orders go.
type Install struct {
	Client    *kube.Client
	Namespace string
}

func (in Install) leases() *kube.Leases { return in.Client.Leases(in.Namespace) }

// Status reads how the rollout stands on the Nodes that a selector picks.
func (in Install) Status(ctx context.Context, selector string) (*Status, error) {
	view, err := budget.ReadRollout(ctx, in.leases())
	if err != nil {
		return nil, err
	}
	snapshot, err := fleet.TakeSnapshot(ctx, in.Client, in.Namespace, fleet.Selection{Selector: selector})
	if err != nil {
		return nil, err
	}
	return Summarize(snapshot, in.Namespace, view)
}

// Pause stops all turns, in one write.
func (in Install) Pause(ctx context.Context, order orders.Order) error {
	return budget.ChangeOrders(ctx, in.leases(), func(given *turns.Orders) { given.Pause = &order })
}

// Resumed is what [Install.Resume] has ended.
type Resumed struct {
	Pause *orders.Order `json:"pause,omitempty"`
	Halts []turns.Halt  `json:"halts"`
}

// Resume ends a pause and every halt. A check that halted an edit no longer halts it on any Node.
func (in Install) Resume(ctx context.Context) (Resumed, error) {
	view, err := budget.ReadRollout(ctx, in.leases())
	resumed := Resumed{Pause: view.Orders.Pause, Halts: append([]turns.Halt{}, view.Halts(view.At)...)}
	if err != nil || resumed.Pause == nil && len(resumed.Halts) == 0 {
		return resumed, err
	}
	err = budget.ChangeOrders(ctx, in.leases(), func(given *turns.Orders) {
		given.Pause, given.Waivers = nil, waive(given.Waivers, resumed.Halts, view.At)
	})
	if err != nil || len(resumed.Halts) == 0 {
		return resumed, err
	}

	// An agent that runs withdraws its own halt, and a canary then passes. The rest are dead.
	var standing []turns.Halt
	_ = wait.PollUntilContextTimeout(ctx, agentsReact/25, agentsReact, true, func(context.Context) (bool, error) {
		view, err = budget.ReadRollout(ctx, in.leases())
		standing = slices.DeleteFunc(view.Halts(view.At), func(h turns.Halt) bool { return !slices.Contains(resumed.Halts, h) })
		return !slices.ContainsFunc(standing, func(h turns.Halt) bool { return h.Cause != turns.Silent }), nil
	}) // running out of time is the answer for a dead Node
	if err != nil || len(standing) == 0 {
		return resumed, err
	}
	return resumed, budget.FreeClaims(ctx, in.leases(), func(c turns.Claim) bool {
		return slices.ContainsFunc(standing, func(h turns.Halt) bool { return h.Edit == c.Edit && h.Node == c.Node })
	})
}

// waive adds a waiver for each halt, and drops those that have ended.
func waive(waivers []turns.Waiver, halts []turns.Halt, now time.Time) []turns.Waiver {
	for _, h := range halts {
		w := turns.Waiver{Edit: h.Edit, Cause: h.Cause, Until: now.Add(ordersLast).UTC().Truncate(time.Second)}
		if h.Edit == turns.HostEdit {
			w.Until = w.Until.Add(hostWaiverLast - ordersLast)
		}
		switch h.Cause {
		case turns.NotReady, turns.Silent: // a Node that comes back may not be Ready
			w.Cause, w.Node = turns.NotReady, h.Node
		case turns.TakenBack:
			w.Until = now.Add(turns.HaltAfterRevert)
		}
		waivers = slices.DeleteFunc(waivers, func(old turns.Waiver) bool { return old.Edit == w.Edit && old.Cause == w.Cause && old.Node == w.Node })
		waivers = append(waivers, w)
	}
	return slices.DeleteFunc(waivers, func(w turns.Waiver) bool { return !now.Before(w.Until) })
}

// Approved is one edit, and the Nodes that were waiting with it.
type Approved struct {
	Edit  string   `json:"edit"`
	Nodes []string `json:"nodes"`
}

// Approve approves the edits that some Nodes wait with. If those are all the
// Nodes, a fleet's edit is approved also where it has yet to arrive.
func (in Install) Approve(ctx context.Context, nodes []*corev1.Node, all bool, approval turns.Approval) ([]Approved, error) {
	reports, err := fleet.ReadReports(ctx, in.Client, in.Namespace, nodes)
	if err != nil {
		return nil, err
	}
	var (
		approved = []Approved{}
		reported bool
		errs     []error
	)
	for _, node := range nodes {
		for _, a := range agentsOn(fleet.Host{Node: node, Reports: reports.Of(node)}, in.Namespace) {
			w := a.memory.Wait
			if w.ID == "" {
				continue
			}
			approved = addTo(approved, w.Edit, node.Name)
			if !all || w.Mixed || w.Edit == turns.HostEdit {
				approval.Waits = append(approval.Waits, w.ID)
			} else if !slices.Contains(approval.Edits, w.Edit) {
				approval.Edits = append(approval.Edits, w.Edit)
			}
			reported = reported || a.report != nil
			if a.report == nil && approval.Now {
				errs = append(errs, in.approveOnNode(ctx, node, w.ID))
			}
		}
	}
	if len(approved) == 0 {
		return approved, nil
	}
	err = budget.ChangeOrders(ctx, in.leases(), func(given *turns.Orders) { given.Approvals = withApproval(given.Approvals, approval) })
	if reported || !approval.Now { // with no install there is nowhere to write orders, and no agent that reads them
		errs = append(errs, err)
	}
	return approved, errors.Join(errs...)
}

func addTo(approved []Approved, edit, node string) []Approved {
	i := slices.IndexFunc(approved, func(a Approved) bool { return a.Edit == edit })
	if i < 0 {
		return append(approved, Approved{Edit: edit, Nodes: []string{node}})
	}
	approved[i].Nodes = append(approved[i].Nodes, node)
	return approved
}

// approveOnNode reaches an agent that may not read Leases.
func (in Install) approveOnNode(ctx context.Context, node *corev1.Node, wait string) error {
	_, err := fleet.Writer{Client: in.Client}.Update(ctx, node, func(node *corev1.Node) error {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, rollout.ApprovedAnnotation, wait)
		return nil
	})
	return err
}

// withApproval adds an approval as the latest, and drops the oldest that have ended or have no room.
func withApproval(approvals []turns.Approval, added turns.Approval) []turns.Approval {
	if n := len(approvals); n > 0 && !added.At.After(approvals[n-1].At) {
		added.At = approvals[n-1].At.Add(time.Millisecond)
	}
	room := maxApprovedWaits - len(added.Waits)
	kept := []turns.Approval{added}
	for _, a := range slices.Backward(approvals) {
		const frame = 20 // an approval's other fields, in ids
		if room -= len(a.Waits) + frame; room < 0 || added.At.Sub(a.At) > ordersLast {
			break
		}
		kept = append(kept, a)
	}
	slices.Reverse(kept)
	return kept
}
