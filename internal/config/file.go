package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/mesos"
	"github.com/muster/muster/pkg/plan"
)

func (l *loader) loadFile(text []byte) {
	root, ok := l.parse(text)
	if !ok {
		return
	}
	var doc document
	if l.budget, l.bangs = maxNodes, loneBangs(text); root != nil {
		l.decode(root, reflect.ValueOf(&doc).Elem(), "the file")
	}
	if l.gaveUp() {
		return // what was not decoded would be reported as missing
	}
	if !doc.APIVersion.given() {
		l.failf(1, "apiVersion is missing; start the file with %q", "apiVersion: "+apiVersion)
	} else if doc.APIVersion.value != apiVersion {
		l.failf(doc.APIVersion.line, "apiVersion %q is not %s", doc.APIVersion.value, apiVersion)
	}

	c := l.config
	top := Rule{Entries: l.entries(doc.keysDoc)}
	if doc.AttachDetach.given() {
		top.Entries = append(top.Entries, attachDetach(l.boolean(doc.AttachDetach), FromFile, l.where(doc.AttachDetach.line)))
	}
	c.Rules = []Rule{top}
	for _, rule := range doc.Rules {
		c.Rules = append(c.Rules, l.rule(rule))
	}
	c.TakeOver, c.Publish = l.globs(doc.TakeOver), l.globs(doc.Publish)
	l.sources(&doc)
	l.checks(&doc)
	l.checkReads()
}

func (l *loader) sources(doc *document) {
	c := l.config
	for _, glob := range doc.Publish {
		// A source is named before the first "-", or for the kernel's before the first ".".
		family, _, _ := strings.Cut(glob.value, "-")
		source := family
		if family == "kernel" {
			source, _, _ = strings.Cut(glob.value, ".")
		}
		if slices.Contains([]string{facts.Label, facts.Check, facts.Feature}, family) {
			l.failf(glob.line, "publish: %s-* facts cannot be published; give one a label with a rule", family)
		} else if _, err := facts.SourceOf(glob.value); err != nil && !strings.ContainsAny(source, "*?[") {
			l.failf(glob.line, "publish: %w", err)
		}
	}
	c.Attributes = map[string]facts.Fact{}
	for _, name := range slices.Sorted(maps.Keys(doc.Attributes)) {
		value := doc.Attributes[name]
		if err := mesos.CheckAttributes([]mesos.Item{{Name: name, Value: value.value}}, l.flags.AttributePrefix); err != nil {
			l.failf(value.line, "%w", err)
		} else if value.value == "" || strings.Contains(value.value, "${") {
			l.failf(value.line, "attribute %q needs a plain value", name)
		}
		c.Attributes["attribute-"+name] = facts.Fact{Value: value.value, Where: l.where(value.line)}
	}
	if inventory := doc.Inventory; inventory.Self.given() {
		c.Inventory = Inventory{l.resolve(cmp.Or(inventory.File.value, inventory.Self.value)), cmp.Or(inventory.HostColumn.value, "host")}
		if c.Inventory.File == "" {
			l.failf(inventory.Self.line, "inventory needs a file")
		}
		if facts.ColumnName(c.Inventory.HostColumn) == "" {
			l.failf(inventory.HostColumn.line, "hostColumn needs a Latin letter or a digit in it; rename the column")
		}
	}
	c.FeatureFiles = l.resolve(doc.FeatureFiles.value)
}

func (l *loader) rule(doc ruleDoc) Rule {
	rule := Rule{Entries: l.entries(doc.keysDoc), Hosts: l.globs(doc.Hosts), whenLine: doc.When.line}
	for i, glob := range rule.Hosts {
		rule.Hosts[i] = strings.ToLower(glob)
	}
	if doc.Hosts != nil && len(doc.Hosts) == 0 {
		l.failf(doc.Self.line, "hosts is empty; list a host, or leave hosts out to match them all")
	}
	if doc.When.given() && strings.TrimSpace(doc.When.value) == "" {
		l.failf(doc.When.line, "when is empty; leave it out to match every machine")
	}
	var err error
	if rule.When, err = labels.ParseToRequirements(doc.When.value); err != nil {
		reason, _, _ := strings.Cut(err.Error(), " (e.g.")
		if strings.Contains(doc.When.value, ">=") || strings.Contains(doc.When.value, "<=") {
			reason = "there is no >= or <=; use > or < with the next whole number"
		}
		l.failf(doc.When.line, "when: %q is not a label selector: %s", doc.When.value, reason)
	}
	for _, requirement := range rule.When {
		if _, err := facts.SourceOf(requirement.Key()); err != nil {
			l.failf(doc.When.line, "when: %w", err)
		}
	}
	return rule
}

func (l *loader) entries(doc keysDoc) []Entry {
	var entries []Entry
	lines := map[plan.Key]int{}
	add := func(key plan.Key, s scalar) {
		value, err := parseTemplate(s.value)
		if err == nil {
			err = validate(key, value.sample())
		}
		if first, ok := lines[key]; ok {
			err = fmt.Errorf("given twice, here and on line %d", first)
		}
		if lines[key] = s.line; err != nil {
			l.failf(s.line, "%s %q: %w", key.Kind, key.Name, err)
			return
		}
		entries = append(entries, Entry{Key: key, Value: value, Source: FromFile, Where: l.where(s.line), line: s.line})
	}
	addAll := func(kind plan.Kind, values map[string]scalar) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			add(plan.Key{Kind: kind, Name: name}, values[name])
		}
	}
	addAll(plan.Label, doc.Labels)
	addAll(plan.Annotation, doc.Annotations)
	addAll(plan.Resource, doc.Resources)
	for _, t := range doc.Taints {
		add(t.split())
	}
	return entries
}

// split returns a taint's key and its value, neither validated.
func (t taintDoc) split() (plan.Key, scalar) {
	key, value, effect := t.Key.value, t.Value.value, t.Effect.value
	if t.Self.value != "" {
		var pair string
		pair, effect, _ = strings.Cut(t.Self.value, ":")
		key, value, _ = strings.Cut(pair, "=")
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
	case key.Kind == plan.Resource && key.Kubelets():
		return errors.New("an extended resource needs a domain, as in example.com/dongles; give CPU, memory and pods with --resources")
	case key.Kind == plan.Condition && key.Kubelets():
		return errors.New("this condition is the kubelet's; choose another, or use required: true for a standalone Node's Ready")
	}
	return key.Validate(value)
}

func attachDetach(on bool, source, where string) Entry {
	return Entry{Key: plan.AttachDetach, Value: literal("true"), Absent: !on, Source: source, Where: where}
}

func (l *loader) globs(list []scalar) []string {
	var globs []string
	for _, s := range list {
		if err := validGlob(s.value); err != nil {
			l.failf(s.line, "%w", err)
		}
		globs = append(globs, s.value)
	}
	return globs
}

func validGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" || strings.ContainsAny(glob, ", ") {
		return fmt.Errorf("%q is not one name or glob", glob)
	}
	return nil
}

func (l *loader) boolean(s scalar) bool {
	switch strings.ToLower(s.value) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		if s.given() {
			l.failf(s.line, "%q is not true or false", s.value)
		}
	}
	return false
}

func (l *loader) count(s scalar, otherwise int) int {
	n, err := strconv.Atoi(s.value)
	if !s.given() {
		return otherwise
	} else if err != nil || n < 1 {
		l.failf(s.line, "%q is not a whole number of 1 or more", s.value)
	}
	return n
}
