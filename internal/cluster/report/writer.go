package report

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

const (
	// gather lets one event's several passes end, so that they cost one write.
	gather = time.Second
	// leastGap is the least time between writes.
	leastGap = 5 * time.Second
)

// Leases is the part of a client for one namespace's Leases that a [Writer] needs.
type Leases interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(ctx context.Context, lease *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// A Subject is what a report is made from.
type Subject struct {
	Node   *corev1.Node
	Config *config.Config
	Facts  facts.Set
	Report Report
	// Limits are those that the Node counts in.
	Limits []caps.Need
}

// A Writer keeps one agent's report current.
type Writer struct {
	leases  Leases
	crowd   *kube.Crowd
	offered chan Subject

	// The rest belongs to Run.
	written Subject
	lease   *coordinationv1.Lease // as last written, or nil
}

// NewWriter returns a Writer that has nothing to write yet.
func NewWriter(leases Leases, crowd *kube.Crowd) *Writer {
	return &Writer{leases: leases, crowd: crowd, offered: make(chan Subject, 1)}
}

// Offer says how things stand now. It does not wait. Call it from one goroutine.
func (w *Writer) Offer(s Subject) {
	select {
	case <-w.offered: // only the latest matters
	default:
	}
	w.offered <- s
}

// Run writes the report when it changes, and otherwise every [RenewEvery], until
// ctx ends. A failure is logged once, and stops nothing else.
func (w *Writer) Run(ctx context.Context) {
	var (
		latest Subject
		renew  <-chan time.Time
	)
	retries := kube.Backoff{Least: leastGap, Message: "Cannot write this agent's report, so a preview will leave this Node out; all else goes on"}
	for {
		select {
		case <-ctx.Done():
			return
		case latest = <-w.offered:
			if !latest.differs(w.written) {
				continue
			}
			if !sleep.For(ctx, gather) {
				return
			}
		case <-renew:
		}
		if !w.crowd.GiveWay(ctx) {
			return
		}
		w.crowd.Recount(ctx) // here, so that an idle agent is not woken for it
		select {
		case latest = <-w.offered:
		default:
		}
		delay := retries.After(ctx, w.write(ctx, latest))
		// The jitter spreads out a fleet that has reported one event together.
		renew = time.After(cmp.Or(delay, wait.Jitter(RenewEvery, 0.08)))
		sleep.For(ctx, max(delay, leastGap))
	}
}

// differs ignores wording, such as a probe's output, which the next renewal brings up to date.
func (s Subject) differs(other Subject) bool {
	return other.Node == nil || s.Node.UID != other.Node.UID || !s.Facts.Equal(other.Facts) ||
		!slices.Equal(s.Limits, other.Limits) || !reflect.DeepEqual(s.Report.gist(), other.Report.gist())
}

func (r Report) gist() Report {
	unworded := func(changes []plan.Change) []plan.Change {
		changes = slices.Clone(changes)
		for i := range changes {
			changes[i].Why = ""
		}
		return changes
	}
	r.Keys, r.Rollout.Waiting, r.Checks = unworded(r.Keys), unworded(r.Rollout.Waiting), slices.Clone(r.Checks)
	for i := range r.Checks {
		r.Checks[i].Message = ""
	}
	if r.Error != "" {
		r.Error = "failed"
	}
	return r
}

func (w *Writer) write(ctx context.Context, s Subject) error {
	want := w.leaseFor(s)
	known := w.lease
	w.written = s

	var err error
	if known != nil {
		known, err = w.update(ctx, known, want)
	}
	if err == nil && known == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		w.lease = nil
		known, err = w.replace(ctx, want)
	}
	if err != nil {
		return fmt.Errorf("write Lease %s: %w", want.Name, err)
	}
	known.ManagedFields = nil
	w.lease = known
	return nil
}

// replace writes a Lease whose version is not known, if it has one.
func (w *Writer) replace(ctx context.Context, want *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	old, err := w.leases.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return w.leases.Create(ctx, want, metav1.CreateOptions{FieldManager: "muster"})
	}
	if err != nil {
		return nil, err
	}
	return w.update(ctx, old, want)
}

func (w *Writer) update(ctx context.Context, old, want *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	want = want.DeepCopy()
	want.ResourceVersion, want.Finalizers = old.ResourceVersion, old.Finalizers
	return w.leases.Update(ctx, want, metav1.UpdateOptions{FieldManager: "muster"})
}

func (w *Writer) leaseFor(s Subject) *coordinationv1.Lease {
	account := packAccount(s.Report)
	room := MaxSize - len(account)
	var packed string
	if w.lease != nil && s.Config == w.written.Config && s.Facts.Equal(w.written.Facts) {
		packed = w.lease.Annotations[factsAnnotation] // compressing them takes a megabyte
	}
	if packed == "" || len(packed) > room {
		packed = packFacts(s.Facts, s.Config.Demand(), room)
	}
	labels := map[string]string{Label: s.Config.Instance, nodeLabel: plan.LabelSafe(s.Node.Name)}
	for _, limit := range s.Limits {
		if key, value := limit.Label(); limit.Percent > 0 {
			labels[key] = value
		}
	}
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            Name(s.Node.Name, s.Config.Instance),
			Labels:          labels,
			Annotations:     map[string]string{reportAnnotation: account, factsAnnotation: packed},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: s.Node.Name, UID: s.Node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &s.Node.Name, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(StaleAfter / time.Second)),
		},
	}
}

// Lease returns the object that a Writer would store for s.
func Lease(s Subject) *coordinationv1.Lease { return new(Writer).leaseFor(s) }
