// Package rules decides what a Node should have. [Decide] is one pure function
// of a [World], so the agent and a preview of a whole fleet run the same code.
//
// Its logic has three values: a key whose facts cannot be known is held.
package rules

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
)

// A World is everything that is known at one moment, as plain values.
type World struct {
	// Config is left out of JSON, where its own files stand for it.
	Config *config.Config `json:"-"`
	// Version is the agent's. A new one is rolled out like a new config.
	Version string `json:"version,omitempty"`
	// Install is the namespace of the agent's Leases.
	Install string    `json:"install,omitempty"`
	Now     time.Time `json:"now"`
	Facts   facts.Set `json:"facts"`
	// Results and Announced are by check. Announced is the last match that has had its Event.
	Results   map[string]check.Result `json:"results,omitempty"`
	Announced map[string]int64        `json:"announced,omitempty"`

	// Node has no UID if it is about to be created, or if it is Unseen.
	Node *corev1.Node `json:"node"`
	// Last is the Node as the agent's last pass left it.
	Last health.Sighting `json:"-"`
	// Unseen is set until the API server has first said whether the Node exists.
	Unseen bool        `json:"unseen,omitempty"`
	Grants caps.Grants `json:"grants,omitempty"`
	Turns  turns.View  `json:"-"`
	// Unlimited takes every budget and the rollout to have room, for a preview.
	Unlimited bool `json:"unlimited,omitempty"`
}

// A Decision is all that follows from a World.
type Decision struct {
	Desired plan.Desired
	Needs   caps.Needs
	Turns   turns.Want
	// Limits are the rollout and the budgets that the Node counts in.
	Limits []caps.Need
	// Probes are the checks to run on this machine.
	Probes []check.Spec
	// Notices are Events to post once Desired has been written.
	Notices []health.Notice
	// Next is when time alone will change the decision, or zero.
	Next time.Time

	Checks []health.Status
	// Memory has the faults, and how a return stands.
	Memory  health.Memory
	Rollout rollout.Status
	// Forecast is given in place of Rollout if the World is Unlimited.
	Forecast rollout.Forecast
	Capped   []health.Capped
	Orders   orders.Orders
	// RuleProblems are the mistakes in NodeFeatureRules that show only on a machine.
	RuleProblems []string
}

// Decide returns what follows from w. It changes nothing that w refers to.
func Decide(w World) Decision {
	e := newEvaluation(w)
	d := Decision{Orders: e.orders}
	before := e.lastMemo()

	// The keys come in layers, of which the later wins.
	e.capacity()
	e.publish()
	e.featureFiles()
	d.RuleProblems = e.nfdRules()
	e.attributes()
	checks := e.checks()
	pasts := e.recall(checks, before.Pasts, d.Orders.Clears)
	input := health.Input{
		Checks: checks, Node: e.Node, Record: e.record, Memory: before.Memory, Orders: d.Orders, Boot: w.Facts.Value("host-boot_id"), Now: w.Now,
		Last: w.Last, Instance: w.Config.Instance, TakeOver: w.Config.TakeOver,
	}
	e.health = health.Assess(input)
	for i := range w.Config.Rules {
		e.rule(&w.Config.Rules[i])
	}

	// Then come the limits on them: whether an edit may land, and the budgets.
	frozen := d.Orders.Pause != nil || errors.Is(e.recordErr, plan.ErrNewerRecord)
	pacer := rollout.New(rollout.Input{
		Memory: before.Rollout, Offered: e.revision(), Node: e.Node, Install: w.Install, Instance: w.Config.Instance, Record: e.record,
		View: w.Turns, Now: w.Now, Paused: frozen, Out: e.health.Out(), Preview: w.Unlimited,
	}, e.desired)
	waiting := e.pace(pacer, input)
	slots := &health.Slots{
		Node: e.Node, Record: e.record, Grants: w.Grants, Earlier: pacer.Earlier(), Unlimited: w.Unlimited, Frozen: frozen, Out: e.health.Out(),
	}
	slots.Labels = e.poolLabels(slots.Earlier)
	e.limitTaints(slots)
	e.health.Want(&e.desired, slots)
	d.Needs, d.Capped, d.Checks = slots.Needs(e.desired), slots.Capped(), e.health.Statuses()
	// Any slot may be standing for a taint if there is no record to go by, or if an edit takes its budget away.
	d.Needs.KeepOthers = d.Needs.KeepOthers || e.recordErr != nil || slices.ContainsFunc(waiting, func(c plan.Change) bool {
		return c.Kind == plan.Taint && c.Op == plan.Remove
	})
	pacer.Soak(soakHealth(d.Checks))
	d.Rollout, d.Forecast, d.Turns = pacer.Status, pacer.Forecast, pacer.Want
	d.Limits = append(pacer.Limits(), e.limits(slots, d.Checks)...)
	if d.Orders.Pause != nil {
		e.freeze("paused " + d.Orders.Pause.String())
	}

	e.desired.Memo = memo{Memory: e.health.Memory, Rollout: pacer.Memory, Pasts: pasts.toStore(e.health)}.encode()
	d.Desired, d.Probes, d.Notices, d.Memory = e.desired, e.probes(), e.health.Notices, e.health.Memory
	pasts.give(d.Probes)
	d.Next = earliest(e.health.Next, d.Orders.NextEnd, pacer.Next)
	return d
}

// An evaluation is a decision in the making.
type evaluation struct {
	World
	record    plan.Record
	recordErr error // which the plan reports
	orders    orders.Orders
	health    *health.Assessment

	desired plan.Desired
	// budgets has the budget, or nil, of each of the rules' taints in desired.
	budgets map[plan.Key]*config.Budget

	writers *labelWriters           // made on first use
	labels  map[string]plannedLabel // those that have been looked up
}

func newEvaluation(w World) *evaluation {
	e := &evaluation{World: w, budgets: map[plan.Key]*config.Budget{}, labels: map[string]plannedLabel{}}
	e.record, e.recordErr = plan.ReadRecord(w.Node, w.Config.Instance)
	e.orders = orders.Read(w.Node, w.Now)
	e.desired = plan.Desired{TakeOver: w.Config.TakeOver, Instance: w.Config.Instance, Keys: make(map[plan.Key]plan.Want, len(e.record.Keys)+16)}
	e.desired.MemoVersion = MemoVersion
	if err := plan.CheckMemo(w.Node, w.Config.Instance, MemoVersion); err != nil {
		e.recordErr = err
	}
	if w.Node.UID == "" { // it will be created with the standard labels
		e.Node = w.Node.DeepCopy()
		e.Node.Labels = map[string]string{
			corev1.LabelHostname: plan.LabelSafe(w.Node.Name), corev1.LabelOSStable: "linux", corev1.LabelArchStable: w.Facts.Value("host-arch"),
		}
	}
	return e
}

func (e *evaluation) holding(key plan.Key, why string) plan.Want {
	return plan.Want{State: plan.Hold, Source: e.record.Keys[key], Why: why}
}

func (e *evaluation) hold(key plan.Key, why string) { e.desired.Set(key, e.holding(key, why)) }

// earliest takes the zero time for never.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
