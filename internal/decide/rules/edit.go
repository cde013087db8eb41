package rules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
)

// pace asks whether what is desired may land. If not, it holds the rules' keys,
// assesses the checks again with those that the edit touches on trial, and
// returns the changes that wait.
func (e *evaluation) pace(p *rollout.Pacer, checks health.Input) (waiting []plan.Change) {
	var effect rollout.Effect
	var ofRules []plan.Change
	switch {
	case p.Free() && !e.Unlimited:
	case p.Edited():
		checks.Trial = e.trial(p)
		effect, ofRules = e.effectOfEdit(p, checks)
	default:
		effect = e.lateEffect(p)
		ofRules = effect.Changes
	}
	if p.Consider(effect, e.heldKeys()) {
		return nil
	}
	p.Hold(&e.desired, ofRules)
	if len(checks.Trial) > 0 {
		e.health = health.Assess(checks)
	}
	return effect.Changes
}

func (e *evaluation) heldKeys() (held []plan.Key) {
	for key, want := range e.desired.Keys {
		if want.State == plan.Hold {
			held = append(held, key)
		}
	}
	return held
}

// trial returns the checks that an edit adds, changes or removes.
func (e *evaluation) trial(p *rollout.Pacer) map[string]bool {
	trial := p.Trial()
	configured := map[string]bool{}
	for _, c := range e.Config.Checks {
		configured[c.Name] = true
		// An earlier release left a record and no hashes. To stop all its checks
		// could lose a fault, so only one that is plainly new goes on trial.
		if p.Memory.Landed.Fleet == "" && len(e.record.Keys)+len(e.record.Checks) > 0 {
			trial[c.Name] = c.Condition != "" && !hasKey(e.record.Keys, plan.Key{Kind: plan.Condition, Name: c.Condition})
		}
	}
	for _, source := range e.record.Keys {
		if name, ok := health.CheckOf(source); ok && !configured[name] {
			trial[name] = true
		}
	}
	maps.DeleteFunc(trial, func(_ string, onTrial bool) bool { return !onTrial })
	return trial
}

// wantsOf returns what some checks want if every budget has room.
func (e *evaluation) wantsOf(checks health.Input) (plan.Desired, *health.Assessment) {
	var wants plan.Desired
	assessment := health.Assess(checks)
	assessment.Want(&wants, &health.Slots{Node: e.Node, Record: e.record, Unlimited: true, Out: e.health.Out()})
	return wants, assessment
}

// effectOfEdit compares the Node with the edit and without it. It also returns
// the changes that are to the rules' keys.
func (e *evaluation) effectOfEdit(p *rollout.Pacer, onTrial health.Input) (effect rollout.Effect, ofRules []plan.Change) {
	landed := onTrial
	landed.Trial = nil
	without, _ := e.wantsOf(onTrial)
	with, verdicts := e.wantsOf(landed)
	all := e.desired
	all.Keys = maps.Clone(all.Keys)
	maps.Copy(all.Keys, with.Keys)

	for _, c := range append(plan.Compute(e.Node, all, e.Now).Changes, p.Preempted(all)...) {
		// A key is the checks' to change only once it is theirs, or nobody's.
		source, ours := e.record.Keys[c.Key]
		_, wasChecks := health.CheckOf(source)
		switch isChecks := !ours && hasKey(with.Keys, c.Key) || wasChecks && !hasKey(e.desired.Keys, c.Key); {
		case !isKeyChange(c) || isChecks && sameWant(wantOf(with, c.Key), wantOf(without, c.Key)):
			continue
		case !isChecks && (p.IsDrift(c) && !hasKey(with.Keys, c.Key) || isMeasured(c)):
			continue
		case !isChecks:
			ofRules = append(ofRules, c)
		}
		e.weigh(&effect, p, c, verdicts)
	}
	// Nothing asks for a healthy Ready, so the plan does not show that it would come back.
	status, _ := plan.Ready.Value(e.Node)
	if hasKey(without.Keys, plan.Ready) && !hasKey(with.Keys, plan.Ready) && status == string(corev1.ConditionFalse) && e.Node.Status.NodeInfo.KubeletVersion == "" {
		e.weigh(&effect, p, plan.Change{Op: plan.Update, Key: plan.Ready, From: status, To: string(corev1.ConditionTrue), Why: "no failing check is required"}, verdicts)
	}

	for _, c := range onTrial.Checks {
		if !onTrial.Trial[c.Name] || c.Applies.Truth != expr.True {
			continue
		}
		isRead := slices.ContainsFunc(e.Config.Uses, func(use config.Use) bool { return use.Fact == facts.Check+"-"+c.Name })
		drivesKeys := c.Condition != "" || c.Required || c.Taint != nil && c.Gate == "" || isRead
		if drivesKeys && verdicts.State(c.Name) == check.Undecided {
			effect.Undecided = append(effect.Undecided, c.Name)
		}
		// A fault cannot wait for a person, so it is the check that is approved.
		if c.Budget != nil && c.Budget.Unlimited() && health.Evicts(plan.TaintKey(*c.Taint)) {
			effect.Harmful, effect.Evicts = true, true
		}
	}
	effect.Failing = failing(without.Checks)
	for _, f := range verdicts.Memory.OpenFaults() {
		// A check that is renamed keeps its fault, which is no news unless the last edit brought it.
		kept := func(old health.Fault) bool {
			halts := slices.Contains(p.Memory.Turn.Causes, turns.Cause(old.Check))
			return old.Since.Equal(f.Since) && !hasKey(verdicts.Memory.Checks, old.Check) && !halts
		}
		if slices.ContainsFunc(onTrial.Memory.OpenFaults(), kept) {
			effect.Failing = append(effect.Failing, f.Check)
		}
	}
	return effect, ofRules
}

func failing(notes map[string]plan.CheckNote) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(notes)), func(name string) bool { return !notes[name].Failing })
}

// lateEffect is what needs a turn although there is no edit: an eviction that
// nothing caps, and harm from the last edit that could not be seen when it landed.
func (e *evaluation) lateEffect(p *rollout.Pacer) (effect rollout.Effect) {
	suspect := len(p.Memory.Unsure)+len(p.Memory.Pending) > 0
	for key, budget := range e.budgets {
		have, there := key.Value(e.Node)
		suspect = suspect || isUncapped(budget) && health.Evicts(key) && (!there || have != e.desired.Keys[key].Value)
	}
	if !suspect {
		return effect
	}
	for _, c := range append(plan.Compute(e.Node, e.desired, e.Now).Changes, p.Preempted(e.desired)...) {
		if isKeyChange(c) && !p.IsDrift(c) && (e.evicts(c) || p.IsUnsure(c.Key) && !isMeasured(c)) {
			e.weigh(&effect, p, c, e.health)
		}
	}
	effect.Failing = failing(e.record.Checks)
	return effect
}

// isKeyChange leaves out bookkeeping, a condition's new wording, and what an
// agent writes whatever its config is.
func isKeyChange(c plan.Change) bool {
	reworded := c.Op == plan.Update && c.From == c.To
	return c.Op != plan.Release && !reworded && c.Source != "standalone" && c.Source != health.OrderSource
}

// isMeasured reports whether a change is to a capacity that no operator gave.
func isMeasured(c plan.Change) bool {
	return c.Kind == plan.Resource && c.KubeletOwned() && c.Source == ""
}

// wantOf takes a key that is not mentioned for one that is to be absent.
func wantOf(d plan.Desired, key plan.Key) plan.Want {
	if want, mentioned := d.Keys[key]; mentioned {
		return want
	}
	return plan.Want{State: plan.Absent}
}

func sameWant(a, b plan.Want) bool {
	return a.State == b.State && (a.State == plan.Absent || a.Value == b.Value)
}

// weigh adds a change to an effect.
func (e *evaluation) weigh(effect *rollout.Effect, p *rollout.Pacer, c plan.Change, verdicts *health.Assessment) {
	if e.health.Out() && c.Op == plan.Add && health.Evicts(c.Key) {
		return // it is kept off until the Node returns, and is weighed then
	}
	harmless := c.Op == plan.Claim
	if c.Op == plan.Add && !p.Overrules(c) {
		switch c.Kind {
		case plan.Label:
			harmless = !KubernetesActsOn(c.Name) && !p.Regroups(c.Name)
		case plan.Annotation, plan.Resource:
			harmless = true
		case plan.Condition:
			name, _ := health.CheckOf(c.Source)
			harmless = verdicts.State(name) == check.Passing
		}
	}
	effect.Changes = append(effect.Changes, c)
	effect.Harmful = effect.Harmful || !harmless
	effect.Evicts = effect.Evicts || e.evicts(c)
}

// evicts reports whether a change brings a rule's NoExecute taint that no budget caps.
func (e *evaluation) evicts(c plan.Change) bool {
	budget, ofRule := e.budgets[c.Key]
	brings := c.Op == plan.Update || c.Op == plan.Add && !hasKey(e.record.Keys, c.Key)
	return brings && ofRule && isUncapped(budget) && health.Evicts(c.Key)
}

func isUncapped(b *config.Budget) bool { return b == nil || b.Unlimited() }

// KubernetesActsOn takes any label in Kubernetes' own domains for one that may
// move traffic or pods, but for the two that are known only to describe a Node.
func KubernetesActsOn(label string) bool {
	domain, _, hasDomain := strings.Cut(label, "/")
	under := func(parent string) bool { return hasDomain && strings.HasSuffix("."+domain, "."+parent) }
	describes := under("feature.node.kubernetes.io") || under("profile.node.kubernetes.io") || under("node-role.kubernetes.io")
	return (under("kubernetes.io") || under("k8s.io")) && !describes
}

// soakHealth says which checks count against the Node's last turn.
func soakHealth(statuses []health.Status) (h rollout.Health) {
	for _, s := range statuses {
		switch {
		case s.Silence != nil:
		case s.Trial:
			h.OnTrial = append(h.OnTrial, s.Name)
		case s.State == check.Undecided:
			h.Undecided = append(h.Undecided, s.Name)
		case s.State == check.Unknown:
			h.Unknown = append(h.Unknown, s.Name)
		case s.State == check.Failing:
			h.Failing = append(h.Failing, s.Name)
		}
	}
	return h
}
