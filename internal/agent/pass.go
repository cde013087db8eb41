package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
)

// loopState belongs to the reconcile loop's goroutine.
type loopState struct {
	// decision is the latest in this pass, or nil. It was made from snapshot.
	decision *rules.Decision
	snapshot *sources.Snapshot
	// The Node and the boot that the checks' passes count for.
	node types.UID
	boot string
	// announced has, by check, the last match that has had its Event.
	announced map[string]int64
	timer     *time.Timer
	// presence is nil unless the agent stays, and writes.
	presence *presence
}

// An outcome is the latest pass, as other goroutines see it.
type outcome struct {
	reconcile.Pass
	succeeded time.Time       // the last time that one did
	decision  *rules.Decision // the last that was made, or nil
	// seen outlasts the Node, so that the next one gets its faults.
	seen health.Sighting
}

// decide is the loop's step before each write. It shows the checks the Node, and
// keeps the Decision for onWrite and onPass to hand on.
func (a *Agent) decide(ctx context.Context, node *corev1.Node) (plan.Desired, error) {
	a.busySince.CompareAndSwap(nil, new(time.Now()))
	snapshot := a.snapshot.Load()
	a.forgetOldPasses(node.UID, snapshot.Facts.Value("host-boot_id"))
	a.checks.Observe(ctx, node)
	if a.loop.presence != nil {
		a.loop.presence.show(ctx, node.UID, snapshot.Config.Instance)
	}

	world := a.world(snapshot, node)
	world.Announced = a.loop.announced
	a.loop.decision, a.loop.snapshot = new(rules.Decide(world)), snapshot
	a.checks.Recall(a.loop.decision.Probes)
	return a.loop.decision.Desired, nil
}

// forgetOldPasses keeps a pass for an earlier Node or boot from opening a gate.
func (a *Agent) forgetOldPasses(node types.UID, boot string) {
	newNode := a.loop.node != "" && node != a.loop.node
	newBoot := a.loop.boot != "" && boot != "" && boot != a.loop.boot
	if newNode || newBoot {
		a.checks.ForgetPasses()
	}
	a.loop.node, a.loop.boot = node, cmp.Or(boot, a.loop.boot)
}

func (a *Agent) onWrite(w reconcile.Write) {
	a.metrics.countWrite(w)
	a.events.setNode(w.Node)
	a.announcer.write(w, a.loop.snapshot.Config)
	a.postNotices(true)
}

// postNotices posts the decision's notices. One that a restart could repeat
// waits until the Node remembers it.
func (a *Agent) postNotices(remembered bool) {
	for _, notice := range a.loop.decision.Notices {
		// A dry run carries the memo along, but not the record, which has the conditions.
		if notice.Repeatable && !remembered || notice.Position == 0 && a.opts.DryRun {
			continue
		}
		a.loop.announced[notice.Check] = max(a.loop.announced[notice.Check], notice.Position)
		a.announcer.notice(notice)
		a.metrics.countNotice(notice)
	}
}

func (a *Agent) onPass(pass reconcile.Pass) {
	defer a.busySince.Store(nil)
	before, decision := a.outcome.Load(), a.loop.decision
	now := &outcome{Pass: pass, succeeded: before.succeeded, decision: cmp.Or(decision, before.decision)}
	now.seen = sighting(before.seen, pass)
	now.Err = a.credential.Explain(pass.Err)
	if pass.Plan == nil && pass.Node != nil {
		now.Plan = before.Plan // the last that is known
	}
	a.events.setNode(pass.Node)

	var next time.Time
	if pass.Err == nil {
		now.succeeded, next = time.Now(), decision.Next
		a.metrics.passDuration.Observe(pass.Duration.Seconds())
		a.announcer.pass(now, a.opts.DryRun)
		a.postNotices(a.opts.DryRun)
	}
	a.outcome.Store(now)
	a.announcer.failure(now.Err)
	a.loop.decision = nil
	a.wakeBy(next)
	a.passOnNeeds(pass, decision)
	if decision == nil {
		return
	}
	for i, c := range a.loop.snapshot.Config.Checks {
		if judgedInPass(c) {
			a.announcer.verdict(decision.Checks[i])
		}
	}
	if !sameChecks(decision.Probes, a.checks.Results()) {
		sleep.Wake(a.rescope)
	}
	if pass.Node != nil {
		a.reports.Offer(a.reportOn(now, a.loop.snapshot))
	}
}

// sighting returns what is known of the Node after a pass. A new Node takes the
// last one's place only once it has been given that one's faults.
func sighting(before health.Sighting, pass reconcile.Pass) health.Sighting {
	switch {
	case pass.Node == nil, pass.Err != nil && before.Before(pass.Node) != nil:
		return before
	case pass.Err != nil:
		return health.Sighting{Node: pass.Node, At: before.At}
	}
	return health.Sighting{Node: pass.Node, At: time.Now()}
}

func (a *Agent) passOnNeeds(pass reconcile.Pass, decision *rules.Decision) {
	switch {
	case a.opts.DryRun:
	case errors.Is(pass.Err, reconcile.ErrNoNode):
		a.slots.Need(caps.Needs{})
		a.board.Want(turns.Want{})
	case decision != nil && pass.Node != nil && pass.Node.UID == decision.Needs.Node:
		needs := decision.Needs
		// A write that failed may have landed, and put on a taint that needs its slot.
		needs.KeepOthers = needs.KeepOthers || pass.Err != nil
		a.slots.Need(needs)
		if pass.Err == nil { // the claims go by the memo, so they wait until the Node has it
			a.board.Want(decision.Turns)
		}
	}
}

func sameChecks(wanted []check.Spec, running map[string]check.Result) bool {
	return len(wanted) == len(running) && !slices.ContainsFunc(wanted, func(spec check.Spec) bool {
		result, ok := running[spec.Name]
		return !ok || result.Demand != spec.Demand
	})
}

func (a *Agent) reportOn(o *outcome, snapshot *sources.Snapshot) report.Subject {
	r := report.Report{
		Version: a.opts.Version, ConfigHash: snapshot.Config.Hash(), InventoryHash: snapshot.Facts[facts.Inventory].Version.Hash(),
		ConfigError: text(snapshot.ConfigErr), Error: text(o.Err), Standalone: o.Standalone, Flags: &snapshot.Config.Flags,
		FeatureFiles: snapshot.Config.FeatureFiles, Checks: o.decision.Checks, Rollout: o.decision.Rollout, Capped: o.decision.Capped,
	}
	if o.Plan != nil {
		for _, c := range o.Plan.Kept {
			if c.Kind == plan.Taint {
				r.Keys = append(r.Keys, c)
			}
		}
		r.Keys = append(r.Keys, o.Plan.Skipped[:min(len(o.Plan.Skipped), report.MaxKeys)]...)
	}
	return report.Subject{Node: o.Node, Config: snapshot.Config, Facts: snapshot.Facts, Report: r, Limits: o.decision.Limits}
}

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
