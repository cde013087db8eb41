package rules

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
)

// poolLabels returns the labels that budgets are per, as they are about to be.
func (e *evaluation) poolLabels() map[string]string {
	labels := map[string]string{}
	add := func(b *config.Budget) {
		if b == nil || b.Per == "" {
			return
		}
		key := plan.Key{Kind: plan.Label, Name: b.Per}
		want, wanted := e.desired.Keys[key]
		if !wanted {
			want.State = plan.Absent
		}
		labels[b.Per] = e.landing(key, want).value
	}
	for _, b := range e.budgets {
		add(b)
	}
	for _, c := range e.Config.Checks {
		add(c.Budget)
	}
	return labels
}

// limitTaints applies the rules' budgets.
func (e *evaluation) limitTaints(slots *health.Slots) {
	for key, b := range e.budgets {
		want, _ := slots.Limit(b, key, e.desired.Keys[key])
		e.desired.Set(key, want)
	}
}

// freeze holds every key that would change, and every other that muster owns.
func (e *evaluation) freeze(why string) {
	for key := range e.desired.Keys {
		e.hold(key, why)
	}
	for key := range e.record.Keys {
		e.hold(key, why)
	}
	// Bringing Ready back from Unknown is a part of the heartbeat, which goes on.
	switch ready, _ := plan.Ready.Value(e.Node); corev1.ConditionStatus(ready) {
	case corev1.ConditionFalse:
		e.hold(plan.Ready, why)
	case corev1.ConditionTrue:
		delete(e.desired.Keys, plan.Ready)
	}
}
