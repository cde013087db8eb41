package agent

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
)

// world gathers the latest from each part. It changes nothing and waits for
// nothing. node is nil if there is none.
func (a *Agent) world(snapshot *sources.Snapshot, node *corev1.Node) rules.World {
	if node == nil {
		node = a.bareNode()
	}
	if last := a.outcome.Load(); a.opts.DryRun && last.decision != nil {
		// No memo is written, so a latch lasts only if it is carried along.
		node = node.DeepCopy()
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, plan.MemoAnnotation(snapshot.Config.Instance), last.decision.Desired.Memo)
	}
	return rules.World{
		Config: snapshot.Config, Version: a.opts.Version, Install: a.opts.Namespace, Now: time.Now(), Facts: snapshot.Facts,
		Results: a.checks.Results(), Node: node, Last: a.outcome.Load().seen,
		Grants: a.slots.Grants(), Turns: a.board.View(), Unlimited: a.opts.DryRun,
	}
}

// lastWorld has the Node as the latest pass left it, for use outside the loop.
func (a *Agent) lastWorld(snapshot *sources.Snapshot) rules.World {
	last := a.outcome.Load()
	world := a.world(snapshot, last.Node)
	world.Unseen = last.Node == nil && last.Err != nil && !errors.Is(last.Err, reconcile.ErrNoNode)
	return world
}
