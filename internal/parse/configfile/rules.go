package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/reserved"
	"github.com/muster/muster/pkg/plan"
)

func (l *loader) rule(d ruleDoc) config.Rule {
	if d.Budget.given() && len(d.Taints) == 0 {
		l.failf(d.Budget.line, "budget has no effect without taints")
	}
	return config.Rule{Scope: l.scope(d.scopeDoc, d.Self), Entries: l.entries(d.keysDoc, l.namedBudget(d.Budget))}
}

// entries returns the keys in d. Its taints get the budget, which may be nil.
func (l *loader) entries(d keysDoc, budget *config.Budget) []config.Entry {
	entries := slices.Grow([]config.Entry(nil), len(d.Labels)+len(d.Annotations)+len(d.Taints)+len(d.Resources))
	lines := map[plan.Key]config.Line{}
	add := func(key plan.Key, value scalar) {
		entry, err := parseEntry(key, value.value)
		if first, twice := lines[key]; twice {
			err = fmt.Errorf("given twice, here and on %s", otherLine(first, value.line))
		}
		lines[key] = value.line
		if err != nil {
			l.failf(value.line, "%s %q: %w", key.Kind, key.Name, err)
			return
		}
		entry.Where, entry.Line = value.line.String(), value.line
		if key.Kind == plan.Taint {
			entry.Budget = budget
		}
		l.review(entry)
		entries = append(entries, entry)
	}
	addAll := func(kind plan.Kind, values map[string]scalar) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			add(plan.Key{Kind: kind, Name: name}, values[name])
		}
	}
	addAll(plan.Label, d.Labels)
	addAll(plan.Annotation, d.Annotations)
	addAll(plan.Resource, d.Resources)
	for _, t := range d.Taints {
		add(t.split())
	}
	return entries
}

func parseEntry(key plan.Key, value string) (entry config.Entry, err error) {
	entry = config.Entry{Key: key, Source: config.FromFile}
	if key.Kind == plan.Label && strings.Contains(key.Name, "${") {
		if entry.KeyTemplate, err = expr.ParseTemplate(key.Name); err != nil {
			return entry, err
		}
		// While its facts cannot be read, only the record can say which label it made.
		entry.Source = config.FromFile + "/" + key.Name
		key.Name = entry.KeyTemplate.Sample()
	}
	if entry.Value, err = expr.ParseTemplate(value); err != nil {
		return entry, err
	}
	return entry, validate(key, entry.Value.Sample())
}

// review looks at an entry that the API would take, for what it would do there.
func (l *loader) review(e config.Entry) {
	name := fmt.Sprintf("%s %q", e.Key.Kind, e.Key.Name)
	for _, fact := range e.Facts() {
		l.use(fact, name, e.Line)
	}
	if restricted(e.Key) {
		l.warnf(e.Line, "%s: %s", name, restrictedAdvice)
	}
}

const restrictedAdvice = "no agent may write a node-restriction.kubernetes.io label; set it as an admin, with `muster label`"

func restricted(key plan.Key) bool {
	return key.Kind == plan.Label && strings.Contains("."+key.Name, "."+corev1.LabelNamespaceNodeRestriction+"/")
}

// split returns a taint's key and its value, neither validated.
func (t taintDoc) split() (plan.Key, scalar) {
	key, value, effect := t.Key.value, t.Value.value, t.Effect.value
	if spec := t.Self.value; spec != "" {
		// The colon in ${fact:-default} does not start the effect.
		afterFacts := strings.LastIndex(spec, "}") + 1
		var rest string
		rest, effect, _ = strings.Cut(spec[afterFacts:], ":")
		key, value, _ = strings.Cut(spec[:afterFacts]+rest, "=")
	}
	if effect != "" {
		key += ":" + effect
	}
	return plan.Key{Kind: plan.Taint, Name: key}, scalar{value, t.Self.line}
}

// validate adds to the API's rules those on what a user may configure.
func validate(key plan.Key, value string) error {
	switch {
	case key == plan.AttachDetach:
		return errors.New("use controllerManagedAttachDetach or --enable-controller-attach-detach")
	case key.Kind == plan.Resource && key.KubeletOwned():
		return errors.New("an extended resource needs a domain, as in example.com/dongles; give CPU, memory and pods with --resources")
	case key.Kind == plan.Condition && key.KubeletOwned():
		return errors.New("this condition is the kubelet's; choose another, or use required: true for a standalone Node's Ready")
	}
	return cmp.Or(reserved.Check(key), key.Validate(value))
}

func attachDetach(on bool, source, where string) config.Entry {
	return config.Entry{Key: plan.AttachDetach, Value: expr.Literal("true"), Absent: !on, Source: source, Where: where}
}

func (l *loader) scope(d scopeDoc, at scalar) config.Scope {
	scope := config.Scope{When: l.condition(d.When, "when"), Hosts: l.globs(d.Hosts)}
	for i, glob := range scope.Hosts {
		scope.Hosts[i] = strings.ToLower(glob)
	}
	if d.Hosts != nil && len(d.Hosts) == 0 {
		l.failf(at.line, "hosts is empty; list a host, or leave hosts out to match them all")
	}
	return scope
}

// condition returns nil if d is not given.
func (l *loader) condition(d whenDoc, field string) expr.Condition {
	parts := func(list []whenDoc) []expr.Condition {
		var conditions []expr.Condition
		for _, item := range list {
			if condition := l.condition(item, field); condition != nil {
				conditions = append(conditions, condition)
			}
		}
		return conditions
	}
	given := 0
	for _, list := range [][]whenDoc{d.Any, d.All, d.Not} {
		if list != nil {
			given++
		}
	}
	switch {
	case !d.Self.given():
		return nil
	case given == 0:
		return l.selector(d.Self, field)
	case given > 1:
		l.failf(d.Self.line, "%s: give just one of any, all and not; to join them, list them under all", field)
	case len(d.Any) > 0:
		return expr.Any(parts(d.Any))
	case len(d.All) > 0:
		return expr.All(parts(d.All))
	case len(d.Not) == 1:
		return expr.Not{Condition: expr.All(parts(d.Not))}
	default:
		l.failf(d.Self.line, "%s: any and all need at least one condition, and not needs exactly one", field)
	}
	return expr.All{}
}

func (l *loader) selector(s scalar, field string) expr.Condition {
	if strings.TrimSpace(s.value) == "" {
		l.failf(s.line, "%s is empty; leave it out to match every machine", field)
	}
	terms, err := expr.Parse(s.value)
	if err != nil {
		l.failf(s.line, "%s: %w", field, err)
	}
	for _, name := range terms.Facts() {
		if _, err := facts.SourceOf(name); err != nil {
			l.failf(s.line, "%s: %w", field, err)
		} else {
			l.use(name, field, s.line)
		}
	}
	return terms
}
