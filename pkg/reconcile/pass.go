package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/plan"
)

const (
	requestTimeout = 10 * time.Second
	passTimeout    = 2 * time.Minute
	// maxSteps bounds a pass that keeps losing races.
	maxSteps     = 16
	fieldManager = "muster"
)

// pass plans and writes until there is nothing left to write.
func (r *Reconciler) pass(ctx context.Context) (pass Pass) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	defer func(began time.Time) {
		pass.Node, pass.Standalone, pass.Duration = r.view(), r.standalone(), time.Since(began)
	}(time.Now())

	retry := raceBackoff
	for step := range maxSteps {
		var done bool
		pass.Plan, done, pass.Err = r.step(ctx)
		switch {
		case done, wroteNothing(pass.Err):
			return pass
		case pass.Err == nil:
			continue
		}
		r.stale = r.stale || !apierrors.IsTooManyRequests(pass.Err) // a write may have landed although its reply did not
		if !r.lostRace(ctx, pass, step) {
			return pass
		}
		sleep.For(ctx, retry.Step())
		if retry.Duration > staleAfter {
			r.stale = true
		}
	}
	if pass.Err == nil {
		pass.Err = fmt.Errorf("writes to Node %s do not last; is an admission webhook changing them?", r.opts.Name)
	}
	return pass
}

// lostRace reports whether a step failed only because another writer was
// first, so that planning again will help. A server that answers 409 or 404
// while the Node stays as it was is failing, and gets a failure's back-off.
func (r *Reconciler) lostRace(ctx context.Context, failed Pass, step int) bool {
	if !apierrors.IsConflict(failed.Err) && !apierrors.IsAlreadyExists(failed.Err) && !apierrors.IsNotFound(failed.Err) {
		return false
	}
	if failed.Plan == nil {
		return step < 2 // the race was for the Lease, which comes before the plan and has few writers
	}
	planned := versionOf(r.node)
	return r.refresh(ctx) == nil && versionOf(r.node) != planned
}

func versionOf(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.ResourceVersion
}

// step makes at most one write.
func (r *Reconciler) step(ctx context.Context) (p *plan.Plan, done bool, err error) {
	if err := r.prepare(ctx); err != nil {
		return nil, false, err
	}
	view := r.view()
	p, instance, err := r.plan(ctx, view, r.running)
	if err != nil || r.opts.DryRun {
		return p, err == nil, err
	}
	now := time.Now()
	r.history.review(p, r.node == nil, now)
	recordWaits := r.memory.review(p, now)
	plan.Sort(p.Skipped)
	if recordWaits && len(p.Changes) == 0 {
		return p, true, nil
	}

	changes := p.Changes
	if r.node != nil {
		changes = plan.NextWrite(changes)
	}
	want := p.Apply(changes)
	r.memory.sending(view, want, instance)
	node, err := r.send(ctx, want, false)
	switch {
	case isRefusal(err) && len(changes) > 0:
		return p, false, r.isolate(ctx, p, changes, err)
	case err != nil:
		return p, false, err
	case node == nil:
		r.memory.settled()
		return p, true, nil
	}
	now = time.Now()
	write := Write{
		Node: slim(node), Created: r.node == nil, Changes: changes, Repairs: r.history.wrote(changes, now),
		RecordRestored: view != r.node, Problem: p.Problem,
	}
	r.memory.wrote(r.node, node, now)
	r.node = node
	if r.opts.OnWrite != nil {
		r.opts.OnWrite(write)
	}
	return p, false, nil
}

// view returns the Node to plan from: the cached one, with whatever a running
// Reconciler's record and memo have lost put back.
func (r *Reconciler) view() *corev1.Node {
	if !r.running {
		return r.node
	}
	return r.memory.restore(r.node)
}

// refresh reads the Node again.
func (r *Reconciler) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch node, err := r.nodes.Get(ctx, r.opts.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		r.node = nil
	case err != nil:
		return fmt.Errorf("read Node %s: %w", r.opts.Name, err)
	default:
		r.node = slim(node)
	}
	r.stale = false
	return nil
}

// prepare makes sure that the cached Node is usable, and ours to write.
func (r *Reconciler) prepare(ctx context.Context) error {
	if r.stale {
		if err := r.refresh(ctx); err != nil {
			return err
		}
	}
	if r.opts.Registrar == nil {
		return nil
	}
	r.opts.Registrar.SetNode(r.node)
	if r.node == nil || r.opts.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	return r.opts.Registrar.Claim(ctx, r.node)
}

// send creates or patches the Node to be want. It returns nil if nothing differs.
func (r *Reconciler) send(ctx context.Context, want *corev1.Node, dryRun bool) (node *corev1.Node, err error) {
	var dry []string
	if dryRun {
		dry = []string{metav1.DryRunAll}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if r.node == nil {
		node, err = r.nodes.Create(ctx, want, metav1.CreateOptions{DryRun: dry, FieldManager: fieldManager})
	} else if patch := plan.Diff(r.node, want); dryRun || !patch.Empty {
		opts := metav1.PatchOptions{DryRun: dry, FieldManager: fieldManager}
		node, err = r.nodes.Patch(ctx, r.opts.Name, types.MergePatchType, patch.Data, opts, patch.Subresources...)
	}
	if err != nil {
		return nil, fmt.Errorf("write Node %s: %w", r.opts.Name, err)
	}
	return node, nil
}

// isolate finds which of a refused write's changes are at fault, by halving
// them in dry runs, and sets those aside for a while.
func (r *Reconciler) isolate(ctx context.Context, p *plan.Plan, changes []plan.Change, refusal error) error {
	// If an empty write is refused too, no key is at fault.
	if _, err := r.send(ctx, p.Apply(nil), true); err != nil {
		return err
	}
	var accepted []plan.Change
	var try func(some []plan.Change) error
	try = func(some []plan.Change) error {
		_, err := r.send(ctx, p.Apply(slices.Concat(accepted, some)), true)
		switch {
		case err == nil:
			accepted = append(accepted, some...)
			return nil
		case !isRefusal(err):
			return err
		case len(some) == 1:
			r.history.refuse(some[0], explain(err), time.Now())
			return nil
		}
		if err := try(some[:len(some)/2]); err != nil {
			return err
		}
		return try(some[len(some)/2:])
	}
	if err := try(changes); err != nil || len(accepted) < len(changes) {
		return err
	}
	return refusal
}

func isRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch status.Status().Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

// explain gives the server's reason for refusing a key, and the remedy.
func explain(err error) string {
	reason := errors.Unwrap(err).Error()
	if strings.Contains(reason, "is not allowed to") { // NodeRestriction's wording
		return reason + "; a kubelet's credentials cannot write this key: run muster as the DaemonSet, or with credentials from `muster enroll`"
	}
	return reason + "; allow the key, or drop it from the config"
}
