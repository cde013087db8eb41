// Package rules works out what a Node should have from the config, the facts
// and the checks. It does no I/O and has no clock.
//
// Its logic has three values: a key whose facts cannot be known is held.
package rules

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/pkg/plan"
)

// Input is everything that is known at one moment.
type Input struct {
	Config *config.Config
	// ConfigSettling is set while the config may be half written.
	ConfigSettling bool
	Facts          facts.Set
	Checks         map[string]check.Result
	// Node has no UID if it is about to be created.
	Node *corev1.Node
	// Admit asks whether a failing check with a budget may taint the Node. Its
	// pool is the value of the budget's label. If Admit is nil, it may.
	Admit func(c *config.Check, pool string) (bool, error)
}

// Evaluate returns what is wanted of the Node.
func Evaluate(in Input) plan.Desired {
	e := evaluation{Input: in, labels: in.Node.Labels}
	var err error // the plan reports it
	if e.record, err = plan.ReadRecord(in.Node, in.Config.Instance); errors.Is(err, plan.ErrNewerRecord) {
		e.Admit = nil // nothing will be written, so a slot would be wasted
	}
	if in.Node.UID == "" {
		e.prepareCreation()
	}
	e.keys()
	// Rules see the labels as they are about to be, or a label that had
	// drifted would take the keys that depend on it along for one write. The
	// config has no cycles, so each round settles at least one more key.
	for round := 0; e.readLabels && round <= len(e.desired.Keys); round++ {
		planned := e.plannedLabels()
		if maps.Equal(planned, e.labels) {
			break
		}
		e.labels = planned
		e.keys()
	}
	e.checks()
	if e.ConfigSettling {
		e.holdUnmentioned()
	}
	return e.desired
}

const configChanged = "the config has just changed"

type evaluation struct {
	Input
	record  plan.Record
	desired plan.Desired

	labels     map[string]string // what label-* facts see
	readLabels bool
}

// prepareCreation allows for a Node that has nothing yet: nothing on it can
// flap, and it will have the standard labels.
func (e *evaluation) prepareCreation() {
	e.ConfigSettling, e.Facts = false, e.Facts.Settled()
	e.Node = e.Node.DeepCopy()
	e.Node.Labels = map[string]string{
		corev1.LabelHostname: plan.LabelSafe(e.Node.Name), corev1.LabelOSStable: "linux", corev1.LabelArchStable: e.Facts.Value("host-arch"),
	}
	e.labels = e.Node.Labels
}

func (e *evaluation) plannedLabels() map[string]string {
	p := plan.Compute(e.Node, e.desired, time.Time{})
	return p.Apply(slices.DeleteFunc(p.Changes, func(c plan.Change) bool {
		return e.ConfigSettling && c.Op == plan.Remove // it will be held
	})).Labels
}

// keys evaluates everything but the checks, in layers of which the later wins.
func (e *evaluation) keys() {
	e.desired = plan.Desired{TakeOver: e.Config.TakeOver, Instance: e.Config.Instance, Keys: make(map[plan.Key]plan.Want, len(e.record.Keys)+16)}
	e.capacity()
	e.publish()
	e.featureFiles()
	e.attributes()
	for _, rule := range e.Config.Rules {
		e.rule(rule)
	}
}

func (e *evaluation) hold(key plan.Key, why string) {
	e.desired.Set(key, plan.Want{State: plan.Hold, Source: e.record.Keys[key], Why: why})
}

// holdFrom holds the keys that came from a source in doubt. Call it before
// setting those that the source still has.
func (e *evaluation) holdFrom(source facts.Source) {
	doubt := source.Doubt()
	if doubt == "" {
		return
	}
	for key, from := range e.record.Keys {
		// The feature directory answers for the files that it no longer lists.
		_, listed := e.Facts[from]
		if from == source.Name || !listed && strings.HasPrefix(from, source.Name+"/") {
			e.hold(key, doubt)
		}
	}
}

func (e *evaluation) holdUnmentioned() {
	for key := range e.record.Keys {
		if _, ok := e.desired.Keys[key]; !ok {
			e.hold(key, configChanged)
		}
	}
	for name, note := range e.record.Checks {
		if !slices.ContainsFunc(e.Config.Checks, func(c config.Check) bool { return c.Name == name && (c.Gate != "" || note.Gate == "") }) {
			e.desired.Checks[name] = note
		}
	}
}
