package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

const (
	// maxRounds allows for each claim of a turn, then a budget's slots, and then freeing the old ones.
	maxRounds = 16
	// soakEvery is how often a single run looks at the Node during its soak.
	soakEvery = 5 * time.Second
)

// ErrHeld means that a single run has left an edit waiting or halted.
var ErrHeld = errors.New("the rollout is not done")

// Once runs each probe once and makes the Node right. It fails if a key was
// refused or a source is malformed, although the rest has landed.
//
// It takes a turn only if one is free, and then stays through its soak.
func (a *Agent) Once(ctx context.Context) error {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, a.opts.Log))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	if !a.opts.DryRun {
		if err := a.refuseBesideAgent(ctx); err != nil {
			return err
		}
		workers.Go(func() { a.events.deliver(ctx) })
	}
	a.announcer.sources(&sources.Snapshot{}, a.snapshot.Load())
	writer := a.writer()
	pass, slotErr := a.settle(ctx, writer)
	for pass.Err == nil && !a.rollout().SoaksUntil.IsZero() {
		if !sleep.For(ctx, min(soakEvery, time.Until(a.rollout().SoaksUntil))) {
			return ctx.Err()
		}
		pass, slotErr = a.settle(ctx, writer)
	}
	if pass.Err != nil {
		return errors.Join(a.credential.Explain(pass.Err), a.board.Leave(ctx))
	}

	errs := []error{a.snapshot.Load().Invalid(), slotErr, pass.Refused(), a.board.Leave(ctx)}
	if a.credential != nil && !a.opts.DryRun {
		errs = append(errs, a.credential.Renew(ctx, a.client))
	}
	if err, status := errors.Join(errs...), a.rollout(); err != nil || a.opts.DryRun || !status.Waits() && !status.Halting {
		return err
	}
	return ErrHeld
}

func (a *Agent) rollout() rollout.Status { return a.outcome.Load().decision.Rollout }

// settle runs each probe once, and then writes and asks for Leases until neither changes anything.
func (a *Agent) settle(ctx context.Context, writer *reconcile.Reconciler) (pass reconcile.Pass, slotErr error) {
	if len(a.snapshot.Load().Config.Checks) > 0 {
		node, err := a.readNode(ctx)
		if err != nil {
			return reconcile.Pass{Err: err}, nil
		}
		a.probeOnce(ctx, node)
	}
	for range maxRounds {
		if pass = writer.Once(ctx); pass.Err != nil {
			return pass, nil
		}
		grants, view := a.slots.Grants(), a.board.View()
		slotErr = a.slots.Sync(ctx)
		_ = a.board.Sync(ctx) // the view has the error, and the rollout's status says what it means
		if slices.Equal(grants, a.slots.Grants()) && view.SaysTheSame(a.board.View()) {
			break
		}
	}
	if apierrors.IsForbidden(slotErr) && len(a.slots.Grants()) == 0 {
		slotErr = nil // it needs no slot, and a kubelet's credentials may not look for old ones
	}
	return pass, slotErr
}

// Plan runs each probe once and returns what a pass would do, and the Node that
// it would do it to, which is nil if it would create one. With no cluster it
// plans for a new Node. It writes nothing, so it takes every budget to have room.
func (a *Agent) Plan(ctx context.Context) (p *plan.Plan, node *corev1.Node, err error) {
	if a.client != nil {
		if node, err = a.readNode(ctx); err != nil {
			return nil, nil, err
		}
	} else if a.registrar == nil {
		node = a.bareNode()
	}
	a.probeOnce(ctx, node)
	p, err = reconcile.New(nil, reconcile.Options{
		Name: a.opts.Name, Registrar: a.registrar,
		Source: func(_ context.Context, node *corev1.Node) (plan.Desired, error) {
			world := a.world(a.snapshot.Load(), node)
			world.Unlimited = true
			return rules.Decide(world).Desired, nil
		},
	}).Plan(ctx, node)
	return p, node, err
}

// readNode returns nil if there is no Node.
func (a *Agent) readNode(ctx context.Context) (*corev1.Node, error) {
	node, err := a.client.Nodes().Get(ctx, a.opts.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read Node %s: %w", a.opts.Name, a.credential.Explain(err))
	}
	return node, nil
}

func (a *Agent) probeOnce(ctx context.Context, node *corev1.Node) {
	a.checks.Observe(ctx, node)
	a.checks.Once(ctx, rules.Decide(a.world(a.snapshot.Load(), node)).Probes)
}

func (a *Agent) bareNode() *corev1.Node { return register.Machine{Name: a.opts.Name}.NewNode() }
