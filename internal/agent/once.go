package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

// maxRounds allows for a rollout slot, then a budget's, and then freeing the old ones.
const maxRounds = 4

// Once runs each probe once and makes the Node right. It fails if a key was
// refused or a source is malformed, although the rest has landed.
func (a *Agent) Once(ctx context.Context) error {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, a.opts.Log))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	if !a.opts.DryRun {
		workers.Go(func() { a.events.deliver(ctx) })
	}
	a.announcer.sources(&sources.Snapshot{}, a.snapshot.Load())
	if len(a.snapshot.Load().Config.Checks) > 0 {
		node, err := a.readNode(ctx)
		if err != nil {
			return err
		}
		a.probeOnce(ctx, node)
	}

	var (
		writer  = a.writer()
		pass    reconcile.Pass
		slotErr error
	)
	for range maxRounds {
		if pass = writer.Once(ctx); pass.Err != nil {
			return a.credential.Explain(pass.Err)
		}
		before := a.slots.Grants()
		slotErr = a.slots.Sync(ctx)
		if slices.Equal(before, a.slots.Grants()) {
			break
		}
	}
	if apierrors.IsForbidden(slotErr) && len(a.slots.Grants()) == 0 {
		slotErr = nil // it needs no slot, and a kubelet's credentials may not look for old ones
	}
	errs := []error{a.snapshot.Load().Invalid(), slotErr, pass.Refused()}
	if a.credential != nil && !a.opts.DryRun {
		errs = append(errs, a.credential.Renew(ctx, a.client))
	}
	return errors.Join(errs...)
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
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
