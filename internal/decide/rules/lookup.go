package rules

import (
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// Lookup is [facts.Set.Lookup] with the facts that are not read from the machine.
func (e *evaluation) Lookup(name string) (fact facts.Fact, found bool, doubt string) {
	switch source, rest, _ := strings.Cut(name, "-"); source {
	case facts.Label:
		if e.Unseen {
			return fact, false, "the Node's labels have not been read yet"
		}
		label := e.plannedLabel(rest)
		return facts.Fact{Value: label.value}, label.there, ""
	case facts.Check:
		return e.checkFact(rest)
	case facts.Feature:
		// If its label is held, the file that had the last word is in doubt.
		if !strings.Contains(rest, "/") {
			rest = facts.LabelPrefix + rest
		}
		if want := e.desired.Keys[plan.Key{Kind: plan.Label, Name: rest}]; want.State == plan.Hold && strings.HasPrefix(want.Source, facts.Feature+"/") {
			return fact, false, want.Why
		}
	}
	if fact, found, doubt = e.Facts.Lookup(name); found || doubt != "" {
		return fact, found, doubt
	}
	fact, found = e.Config.Attributes[name]
	return fact, found, ""
}

// checkFact is never called before the checks are assessed: the config lets no
// check depend on another.
func (e *evaluation) checkFact(name string) (fact facts.Fact, found bool, doubt string) {
	switch state := e.health.State(name); state {
	case health.NotApplicable:
		return fact, false, ""
	case check.Passing, check.Failing:
		return facts.Fact{Value: strconv.FormatBool(state == check.Passing)}, true, ""
	default:
		return fact, false, "check " + name + " is " + string(state)
	}
}

type plannedLabel struct {
	value string
	there bool
}

// plannedLabel returns a label as it is about to be. If rules saw it as it is, a
// label that had drifted would take the keys that depend on it along for one write.
//
// It evaluates only the entries that set this label, and only once, so a chain
// of rules costs its length. The config has no cycles.
func (e *evaluation) plannedLabel(name string) plannedLabel {
	if label, ok := e.labels[name]; ok {
		return label
	}
	if e.writers == nil {
		e.writers = &labelWriters{e.Config.LabelWriters(), map[*config.WriterGroup]map[plan.Key]writtenLabel{}}
	}
	key := plan.Key{Kind: plan.Label, Name: name}
	want, order := wantOf(e.desired, key), 0
	for _, group := range e.writers.Of(name) {
		if written, ok := e.writtenBy(group)[key]; ok && written.order > order {
			want, order = written.want, written.order
		}
	}
	e.labels[name] = e.landing(key, want)
	return e.labels[name]
}

// labelWriters keeps what each group of entries wants, once it has been asked.
type labelWriters struct {
	config.Writers
	written map[*config.WriterGroup]map[plan.Key]writtenLabel
}

type writtenLabel struct {
	want  plan.Want
	order int
}

func (e *evaluation) writtenBy(group *config.WriterGroup) map[plan.Key]writtenLabel {
	if e.writers.written[group] == nil {
		labels := map[plan.Key]writtenLabel{}
		for _, w := range group.Writers {
			e.evaluate(w.Entry, e.applies(w.Rule.Scope), func(key plan.Key, want plan.Want) { labels[key] = writtenLabel{want, w.Order} })
		}
		e.writers.written[group] = labels
	}
	return e.writers.written[group]
}

// landing returns what a label will be after a pass that wants this of it. It
// leaves ownership to a plan for a Node with that label alone.
func (e *evaluation) landing(key plan.Key, want plan.Want) plannedLabel {
	have, there := key.Value(e.Node)
	_, ours := e.record.Keys[key]
	switch {
	case want.State == plan.Absent && ours:
		return plannedLabel{}
	case want.State != plan.Present || there && have == want.Value:
		return plannedLabel{have, there}
	}
	node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: e.Node.Status.NodeInfo}}
	if there && !ours {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key.Name, have)
	}
	desired := plan.Desired{Keys: map[plan.Key]plan.Want{key: want}, TakeOver: e.desired.TakeOver}
	if len(plan.Compute(node, desired, time.Time{}).Changes) == 0 {
		return plannedLabel{have, there}
	}
	return plannedLabel{want.Value, true}
}
