package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/sources"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

// An outcome is the latest pass, as other goroutines see it.
type outcome struct {
	reconcile.Pass
	succeeded time.Time // the last time that one did
	notes     map[string]plan.CheckNote
	slots     map[string]string // by check
}

// told is what has been reported already, so that each thing is said once.
type told struct {
	err, problem, slot string
	skipped            map[plan.Key]plan.Op
	mode               Mode
	// slotErr is why the latest plan could not ask for a slot.
	slotErr error
}

// news reports whether err is an error, and not the one last seen.
func news(last *string, err error) bool {
	before := *last
	if *last = ""; err != nil {
		*last = err.Error()
	}
	return err != nil && *last != before
}

func (a *Agent) onWrite(w reconcile.Write) {
	log, reason := a.opts.Log, "Reconciled"
	switch {
	case w.Created:
		reason = "Registered"
		log.Info("Created the Node", "node", w.Node.Name)
	case len(w.Repairs) > 0:
		reason = "Repaired"
	}
	kind, lines := corev1.EventTypeNormal, make([]string, len(w.Changes))
	for i, c := range w.Changes {
		lines[i] = c.String()
		log.Info(lines[i])
		if c.Key == plan.AttachDetach && register.KubeletReported(w.Node) {
			kind = corev1.EventTypeWarning
			log.Error(nil, "Overrode the kubelet's attach-detach setting; volume mounts hang unless its enableControllerAttachDetach agrees")
		}
	}
	if len(lines) == 0 {
		lines = []string{"updated the ownership record"}
	}
	a.metrics.countWrite(w)
	a.events.observe(w.Node)
	a.events.post(kind, reason, lines...)
	a.reportRecord(w.Problem)
}

func (a *Agent) onPass(ctx context.Context, pass reconcile.Pass) {
	defer a.busySince.Store(nil)
	a.events.observe(pass.Node)
	before := a.outcome.Load()
	now := &outcome{Pass: pass, succeeded: before.succeeded, notes: a.notes, slots: map[string]string{}}
	now.Err = a.credential.Explain(pass.Err)
	if pass.Plan == nil && pass.Node != nil {
		now.Plan = before.Plan // the last that is known
	}
	if pass.Err == nil {
		now.succeeded = time.Now()
		a.metrics.passDuration.Observe(pass.Duration.Seconds())
		a.reportPlan(pass.Plan)
		a.reportMode(now.mode())
	}
	if pass.Err == nil || errors.Is(pass.Err, reconcile.ErrNoNode) {
		if err := errors.Join(a.told.slotErr, a.freeSlots(ctx, pass.Node)); news(&a.told.slot, err) && ctx.Err() == nil {
			a.opts.Log.Error(err, "Cannot reach the budget; retrying", "namespace", a.opts.Namespace)
		}
	}
	for _, c := range a.snapshot.Load().Config.Checks {
		if slot, ok := a.slots.Held(c.Name); ok {
			now.slots[c.Name] = slot.Name
		}
	}
	a.outcome.Store(now)
	a.reportErr(now.Err)
}

func (a *Agent) reportErr(err error) {
	failing := a.told.err != ""
	switch {
	case errors.Is(err, reconcile.ErrNotConnected), errors.Is(err, register.ErrNameTaken):
	case !news(&a.told.err, err):
		if failing && err == nil {
			a.opts.Log.Info("The Node is reconciled again")
		}
	case errors.Is(err, reconcile.ErrNoNode):
		a.opts.Log.Info("Waiting for the Node to exist", "node", a.opts.Name)
	default:
		a.opts.Log.Error(err, "Cannot reconcile the Node")
	}
}

func (a *Agent) reportMode(mode Mode) {
	if mode == a.told.mode {
		return
	}
	if a.told.mode = mode; mode == Standalone {
		a.opts.Log.Info("Standalone: reporting Ready until a kubelet does", "node", a.opts.Name)
	} else {
		a.opts.Log.Info("Beside a kubelet: Ready and the Lease are the kubelet's", "node", a.opts.Name)
	}
}

func (a *Agent) reportRecord(problem error) {
	if news(&a.told.problem, problem) {
		a.opts.Log.Error(problem, "The ownership record cannot be used as it is")
		a.events.post(corev1.EventTypeWarning, "RecordUnusable", problem.Error())
	}
}

func (a *Agent) reportPlan(p *plan.Plan) {
	a.reportRecord(p.Problem)
	before := a.told.skipped
	a.told.skipped = map[plan.Key]plan.Op{}
	// A contested key is right between its rounds, and is no news in the next.
	for _, c := range p.Kept {
		if before[c.Key] == plan.Contested {
			a.told.skipped[c.Key] = plan.Contested
		}
	}
	var lines []string
	for _, c := range p.Skipped {
		if a.told.skipped[c.Key] = c.Op; before[c.Key] == c.Op {
			continue
		}
		if c.Op == plan.Held || c.Op == plan.Foreign {
			a.opts.Log.V(2).Info(c.String())
			continue
		}
		lines = append(lines, c.String())
		a.opts.Log.Error(nil, c.String())
	}
	if len(lines) > 0 {
		a.events.post(corev1.EventTypeWarning, "KeysNotWritten", lines...)
	}
}

func (a *Agent) onVerdict(name string, result check.Result) {
	a.wake()
	a.opts.Log.Info("Check is "+string(result.State), "check", name, "output", result.Message)
	for _, c := range a.snapshot.Load().Config.Checks {
		if c.Name == name && c.Event && result.State == check.Failing {
			a.events.post(corev1.EventTypeWarning, c.Reason, result.Message)
		}
	}
}

func (a *Agent) reportSources(before, now *sources.Snapshot) {
	log := a.opts.Log
	if now.ConfigErr != nil && (before.ConfigErr == nil || before.ConfigErr.Error() != now.ConfigErr.Error()) {
		log.Error(now.ConfigErr, "The config is broken; keeping the last good one", "hash", now.Config.Hash())
		a.events.post(corev1.EventTypeWarning, "ConfigInvalid", strings.Split(now.ConfigErr.Error(), "\n")...)
	}
	if now.Config != before.Config || now.ConfigErr == nil && before.ConfigErr != nil {
		log.Info("Loaded the config", "hash", now.Config.Hash())
		for _, note := range now.Config.Notes {
			log.Info(note)
		}
	}
	for _, source := range now.Facts.Sorted() {
		was := before.Facts[source.Name]
		switch {
		case fmt.Sprint(source.Err) == fmt.Sprint(was.Err):
		case source.Err == nil:
			log.Info("A source can be read again", "source", source.Name)
		case source.Invalid:
			log.Error(source.Err, "A source is malformed; holding its keys", "source", source.Name)
			a.events.post(corev1.EventTypeWarning, "SourceInvalid", source.Err.Error())
		default:
			log.Info("A source cannot be read; holding its keys", "source", source.Name, "err", source.Err)
		}
		for _, note := range source.Notes {
			if !slices.Contains(was.Notes, note) {
				log.Error(nil, note)
			}
		}
	}
}
