package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

// The most lines that one write, and one pass's troubles, add to the log.
const (
	maxChangeLines  = 200
	maxProblemLines = 10
)

// An announcer says what happens, in the log and as Events, and says each thing once.
type announcer struct {
	log    klog.Logger
	events *events
	node   string

	// verdicts has each check's state, which its own goroutine may announce.
	verdicts sync.Map

	// The rest is what the loop's goroutine has said already.
	err, problem string
	skipped      map[plan.Key]plan.Op
	wouldWrite   map[plan.Change]bool
	standing     map[statement]bool
}

// isNew reports whether err is an error, and not the one last seen.
func isNew(last *string, err error) bool {
	before := *last
	*last = text(err)
	return err != nil && *last != before
}

func (a *announcer) write(w reconcile.Write, c *config.Config) {
	kind, reason := corev1.EventTypeNormal, "Reconciled"
	var lines []string
	for _, change := range w.Changes {
		lines = append(lines, change.String())
		if _, byCheck := health.CheckOf(change.Source); byCheck && change.Kind == plan.Taint && change.Op == plan.Add && !w.Created {
			kind, reason = corev1.EventTypeWarning, "Tainted"
		}
		if change.Key == plan.AttachDetach && register.KubeletReported(w.Node) {
			kind = corev1.EventTypeWarning
			a.log.Error(nil, "Overrode the kubelet's attach-detach setting; volume mounts hang unless its enableControllerAttachDetach agrees")
		}
	}
	switch {
	case w.Created:
		reason = "Registered"
		a.log.Info("Created the Node", "node", w.Node.Name)
		for _, change := range CreateTaints(c) {
			lines = append(lines, change.String())
		}
	case len(w.Repairs) > 0:
		reason = "Repaired"
	}
	for _, line := range firstOf(lines, maxChangeLines) {
		a.log.Info(line)
	}
	if len(lines) > 0 {
		a.events.post(event{kind: kind, reason: reason, message: summarize(lines)})
	}
	if w.RecordRestored {
		a.warn("RecordRestored", "Put back the ownership record, which someone had deleted or damaged; to give keys up, stop the agent first")
	}
	a.record(w.Problem)
}

// CreateTaints returns the taints that a new Node gets and muster then leaves alone.
func CreateTaints(c *config.Config) (changes []plan.Change) {
	for _, t := range c.CreateTaints {
		changes = append(changes, plan.Change{
			Op: plan.Add, Key: plan.TaintKey(t), To: t.Value, Source: config.FromFlags, Why: "--register-with-taints, at creation only",
		})
	}
	return changes
}

func firstOf(lines []string, most int) []string {
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most:most], fmt.Sprintf("and %d more; `muster status` lists them all", len(lines)-most))
}

func (a *announcer) warn(reason, message string) {
	a.log.Error(nil, message)
	a.events.post(event{kind: corev1.EventTypeWarning, reason: reason, message: summarize([]string{message})})
}

func (a *announcer) notice(n health.Notice) {
	a.log.Info("Check found a problem", "check", n.Check, "reason", n.Reason, "output", n.Message)
	a.events.post(event{kind: corev1.EventTypeWarning, reason: n.Reason, message: summarize([]string{n.Message}), component: n.Component})
}

func (a *announcer) failure(err error) {
	wasFailing := a.err != ""
	switch {
	case errors.Is(err, reconcile.ErrNotConnected), errors.Is(err, register.ErrNameTaken):
	case !isNew(&a.err, err):
		if wasFailing && err == nil {
			a.log.Info("The Node is reconciled again")
		}
	case errors.Is(err, reconcile.ErrNoNode):
		a.log.Info("Waiting for the Node to exist", "node", a.node)
	default:
		a.log.Error(err, "Cannot reconcile the Node")
	}
}

// pass announces what is new in a pass that succeeded.
func (a *announcer) pass(o *outcome, dryRun bool) {
	a.record(o.Plan.Problem)
	a.unwritten(o.Plan)
	all := statementsOf(o.decision)
	if o.Standalone {
		all[statement{message: "Standalone: reporting Ready until a kubelet does"}] = true
	} else {
		all[statement{message: "Beside a kubelet: Ready and the Lease are the kubelet's"}] = true
	}
	a.statements(all)
	if dryRun {
		a.dryRun(o.Plan.Changes)
	}
}

func (a *announcer) record(problem error) {
	if isNew(&a.problem, problem) {
		a.log.Error(problem, "The ownership record cannot be used as it is")
		a.events.post(event{kind: corev1.EventTypeWarning, reason: "RecordUnusable", message: problem.Error()})
	}
}

func (a *announcer) unwritten(p *plan.Plan) {
	before := a.skipped
	a.skipped = map[plan.Key]plan.Op{}
	// A contested key is right between its rounds, and is no news in the next.
	for _, c := range p.Kept {
		if before[c.Key] == plan.Contested {
			a.skipped[c.Key] = plan.Contested
		}
	}
	var lines []string
	for _, c := range p.Skipped {
		a.skipped[c.Key] = c.Op
		switch {
		case before[c.Key] == c.Op:
		case c.Op == plan.Held || c.Op == plan.Foreign:
			a.log.V(2).Info(c.String())
		default:
			lines = append(lines, c.String())
		}
	}
	for _, line := range firstOf(lines, maxProblemLines) {
		a.log.Error(nil, line)
	}
	if len(lines) > 0 {
		a.events.post(event{kind: corev1.EventTypeWarning, reason: "KeysNotWritten", message: summarize(lines)})
	}
}

func (a *announcer) dryRun(changes []plan.Change) {
	before := a.wouldWrite
	a.wouldWrite = map[plan.Change]bool{}
	var lines []string
	for _, c := range changes {
		line := c.String()
		c.Why = ""
		a.wouldWrite[c] = true
		if !before[c] {
			lines = append(lines, line)
		}
	}
	for _, line := range firstOf(lines, maxChangeLines) {
		a.log.Info("Would write: " + line)
	}
}

// A statement is something that is so for a while. It is announced when it
// becomes so, and its ending, if it has one, when it no longer is.
type statement struct {
	kind, reason, message string
	ending                string
}

func statementsOf(d *rules.Decision) map[statement]bool {
	all := map[statement]bool{}
	addFaultStatements(all, d)
	normal, warning := corev1.EventTypeNormal, corev1.EventTypeWarning
	for _, problem := range d.Orders.Malformed {
		all[statement{warning, "AnnotationInvalid", problem, ""}] = true
	}
	for _, problem := range d.RuleProblems {
		all[statement{message: "Warning: " + problem}] = true
	}
	if pause := d.Orders.Pause; pause != nil {
		all[statement{normal, "Paused", "Paused " + pause.String(), "The pause has ended"}] = true
	}
	for _, c := range d.Checks {
		if c.Silence != nil {
			all[statement{normal, "Silenced", "Check " + c.Name + " is silenced " + c.Silence.String(), "The silence of check " + c.Name + " has ended"}] = true
		}
	}
	for _, c := range d.Capped {
		if c.Waiting {
			all[statement{message: fmt.Sprintf("Taint %s waits: budget %s allows %s, and is full; raise its maxNodes, or give 100%% for no cap", c.Taint, c.Budget.Name, c.Budget.Cap())}] = true
		}
	}
	for i, line := range d.Rollout.Lines() {
		s := statement{message: "Rollout: " + line}
		switch first := i == 0; {
		case first && d.Rollout.Halting:
			s.kind, s.reason, s.ending = warning, "RolloutHalting", "This Node no longer halts the rollout"
		// A whole fleet waits for its turn at once, which is no news.
		case first && d.Rollout.For == rollout.Approval:
			s.kind, s.reason = warning, "RolloutAwaitingApproval"
		case first && d.Rollout.For == rollout.Access:
			s.kind, s.reason = warning, "RolloutBlocked"
		}
		all[s] = true
	}
	return all
}

func (a *announcer) statements(now map[statement]bool) {
	byMessage := func(x, y statement) int { return strings.Compare(x.message, y.message) }
	for _, s := range sorting.Sorted(maps.Keys(a.standing), byMessage) {
		if !now[s] && s.ending != "" {
			a.log.Info(s.ending)
		}
	}
	for _, s := range sorting.Sorted(maps.Keys(now), byMessage) {
		if a.standing[s] {
			continue
		}
		a.log.Info(s.message)
		if s.reason != "" {
			a.events.post(event{kind: s.kind, reason: s.reason, message: summarize([]string{s.message})})
		}
	}
	a.standing = now
}

func (a *announcer) verdict(s health.Status) {
	state := string(s.State)
	if s.Flapping {
		state = "flapping, and kept " + state + " until it is steady"
	}
	before, _ := a.verdicts.Swap(s.Name, state)
	if before != state && s.State != check.Undecided && s.State != health.NotApplicable {
		a.log.Info("Check is "+state, "check", s.Name, "output", s.Message)
	}
}

func (a *announcer) sources(before, now *sources.Snapshot) {
	if now.ConfigErr != nil && text(before.ConfigErr) != text(now.ConfigErr) {
		a.log.Error(now.ConfigErr, "The config is broken; keeping the last good one", "hash", now.Config.Hash())
		a.events.post(event{kind: corev1.EventTypeWarning, reason: "ConfigInvalid", message: summarize(strings.Split(now.ConfigErr.Error(), "\n"))})
	}
	if now.Config != before.Config || now.ConfigErr == nil && before.ConfigErr != nil {
		a.log.Info("Loaded the config", "hash", now.Config.Hash())
	}
	for _, warning := range now.Config.Warnings {
		if before.Config == nil || !slices.Contains(before.Config.Warnings, warning) {
			a.log.Info("Warning: " + warning)
		}
	}
	for _, source := range now.Facts.Sorted() {
		was := before.Facts[source.Name]
		switch {
		case text(source.Err) == text(was.Err):
		case source.Err == nil:
			a.log.Info("A source can be read again", "source", source.Name)
		case source.Invalid:
			a.log.Error(source.Err, "A source is malformed; holding its keys", "source", source.Name)
			a.events.post(event{kind: corev1.EventTypeWarning, reason: "SourceInvalid", message: summarize([]string{source.Err.Error()})})
		default:
			a.log.Info("A source cannot be read; holding its keys", "source", source.Name, "err", source.Err)
		}
		for _, note := range source.Notes {
			if !slices.Contains(was.Notes, note) {
				a.log.Error(nil, note)
			}
		}
	}
}

// addFaultStatements says what needs a person to bring the Node back.
func addFaultStatements(all map[statement]bool, d *rules.Decision) {
	if out := d.Orders.Out; out != nil {
		all[statement{corev1.EventTypeNormal, "TakenOut", "Taken out " + out.Given(), "The Node is back in service"}] = true
	}
	for _, c := range d.Checks {
		if c.Held == health.HeldForRepeats {
			message := "Check " + c.Name + " is held until `muster return`: " + c.Held.Explain(c.Repeats)
			all[statement{corev1.EventTypeWarning, "RepeatHeld", message, ""}] = true
		}
	}
	switch r := d.Memory.Return; r.State {
	case health.Proving:
		all[statement{message: "Returning: " + r.Why}] = true
	case health.ReturnFailed:
		all[statement{corev1.EventTypeWarning, "ReturnFailed", "The return failed: " + r.Why, ""}] = true
	}
}
