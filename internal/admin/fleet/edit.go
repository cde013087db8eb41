package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/taint"
)

// An Edit is a change to taints or to labels, in kubectl's grammar.
type Edit struct {
	added, removed Outcome
	apply          func(node *corev1.Node, overwrite bool) error
}

// ParseTaints reads the arguments of "kubectl taint".
func ParseTaints(specs []string) (Edit, error) {
	edits, err := taint.ParseEdits(specs)
	return Edit{Tainted, Untainted, func(node *corev1.Node, overwrite bool) (err error) {
		if node.Spec.Taints, err = taint.Apply(node.Spec.Taints, edits, overwrite); errors.Is(err, taint.ErrExists) {
			err = fmt.Errorf("%w; give --overwrite to replace it", err)
		}
		return err
	}}, err
}

// ParseLabels reads the arguments of "kubectl label".
func ParseLabels(specs []string) (Edit, error) {
	values := map[string]*string{} // nil removes
	for _, spec := range specs {
		key, value, set := strings.Cut(spec, "=")
		if !set {
			var remove bool
			if key, remove = strings.CutSuffix(spec, "-"); !remove {
				return Edit{}, fmt.Errorf("label %q: write key=value to set it, or key- to remove it", spec)
			}
		}
		if err := (plan.Key{Kind: plan.Label, Name: key}).Validate(value); err != nil {
			return Edit{}, fmt.Errorf("label %q: %w", spec, err)
		}
		if _, twice := values[key]; twice {
			return Edit{}, fmt.Errorf("label %s is given twice", key)
		}
		if values[key] = nil; set {
			values[key] = &value
		}
	}
	return Edit{Labeled, Unlabeled, func(node *corev1.Node, overwrite bool) error {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			switch have, there := node.Labels[key]; {
			case values[key] == nil:
				delete(node.Labels, key)
			case there && have != *values[key] && !overwrite:
				return fmt.Errorf("label %s already has another value (%q); give --overwrite to replace it", key, have)
			default:
				metav1.SetMetaDataLabel(&node.ObjectMeta, key, *values[key])
			}
		}
		return nil
	}}, nil
}

// on edits node, and returns how that changed it.
func (e Edit) on(node *corev1.Node, overwrite bool) ([]plan.Change, error) {
	before := Keys(node)
	if err := e.apply(node, overwrite); err != nil {
		return nil, err
	}
	after := Keys(node)
	var changes []plan.Change
	for key, to := range after {
		if from, there := before[key]; !there {
			changes = append(changes, plan.Change{Op: plan.Add, Key: key, To: to})
		} else if from != to {
			changes = append(changes, plan.Change{Op: plan.Update, Key: key, From: from, To: to})
		}
	}
	for key, from := range before {
		if _, there := after[key]; !there {
			changes = append(changes, plan.Change{Op: plan.Remove, Key: key, From: from})
		}
	}
	plan.Sort(changes)
	return changes, nil
}

// Keys returns each key that is on node, with its value.
func Keys(node *corev1.Node) map[plan.Key]string {
	values := map[plan.Key]string{}
	for name, value := range node.Labels {
		values[plan.Key{Kind: plan.Label, Name: name}] = value
	}
	for name, value := range node.Annotations {
		values[plan.Key{Kind: plan.Annotation, Name: name}] = value
	}
	for _, t := range node.Spec.Taints {
		values[plan.TaintKey(t)] = t.Value
	}
	for _, c := range node.Status.Conditions {
		values[plan.Key{Kind: plan.Condition, Name: string(c.Type)}] = string(c.Status)
	}
	for name, amount := range node.Status.Capacity {
		values[plan.Key{Kind: plan.Resource, Name: string(name)}] = amount.String()
	}
	return values
}

func (e Edit) outcome(changes []plan.Change) Outcome {
	only := func(op plan.Op) bool {
		return !slices.ContainsFunc(changes, func(c plan.Change) bool { return c.Op != op })
	}
	switch {
	case len(changes) == 0:
		return Unchanged
	case only(plan.Add):
		return e.added
	case only(plan.Remove):
		return e.removed
	}
	return Modified
}

// Verify reports whether each Node is already as the edit would leave it.
func (e Edit) Verify(nodes []*corev1.Node) []Result {
	results := make([]Result, len(nodes))
	for i, node := range nodes {
		changes, err := e.on(node.DeepCopy(), true)
		if results[i] = (Result{Node: node.Name, Outcome: Matches, Changes: changes}); len(changes) > 0 {
			results[i].Outcome = Differs
		}
		results[i].fail(err)
	}
	return results
}

// Edit makes the edit on each Node. Changing a value needs overwrite.
func (w Writer) Edit(ctx context.Context, nodes []*corev1.Node, edit Edit, overwrite bool) []Result {
	return w.updateEach(ctx, nodes, func(node *corev1.Node, result *Result) error {
		changes, err := edit.on(node, overwrite)
		result.Outcome, result.Changes = edit.outcome(changes), changes
		owned := Owners(node)
		for _, c := range changes {
			if source, ok := owned[c.Key]; ok {
				result.Warnings = append(result.Warnings,
					fmt.Sprintf("muster owns %s %s (from %s), so its agent will put it back", c.Kind, c.Name, source))
			}
		}
		return err
	})
}
