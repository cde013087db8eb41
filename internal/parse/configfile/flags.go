package configfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/parse/features"
	"github.com/muster/muster/internal/parse/mesos"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/taint"
)

// ValidateInstance reports why name cannot name an instance. Empty is the default one.
func ValidateInstance(name string) error {
	if name == "" {
		return nil
	}
	return ValidateName(name)
}

func (l *loader) loadFlags() {
	f, c := l.flags, l.config
	c.Flags = f
	c.Flags.Config = ""
	var rule config.Rule
	add := func(flag string, kind plan.Kind, name, value string) {
		key := plan.Key{Kind: kind, Name: name}
		if err := validate(key, value); err != nil {
			l.failFlag(flag, fmt.Errorf("%s %q: %w", kind, name, err))
		}
		l.failFlag(flag, l.sharedTaint(key))
		if restricted(key) {
			l.warn(fmt.Sprintf("%s: %s %q: %s", flag, kind, name, restrictedAdvice))
		}
		rule.Entries = append(rule.Entries, config.Entry{Key: key, Value: expr.Literal(value), Source: config.FromFlags, Where: flag})
	}
	for _, item := range items(f.Labels) {
		key, value, _ := strings.Cut(item, "=")
		add("--node-labels", plan.Label, strings.TrimSpace(key), strings.TrimSpace(value))
	}
	for _, item := range f.Annotations {
		key, value, ok := strings.Cut(item, "=")
		if !ok {
			l.failFlag("--node-annotation", fmt.Errorf("%q is not key=value", item))
			continue
		}
		add("--node-annotation", plan.Annotation, strings.TrimSpace(key), value)
	}
	for _, t := range l.taints("--node-taints", f.Taints) {
		add("--node-taints", plan.Taint, plan.TaintKey(t).Name, t.Value)
	}
	resources := l.resources()
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		if q := resources[name]; strings.Contains(string(name), "/") {
			add("--resources", plan.Resource, string(name), q.String())
			delete(resources, name)
		}
	}
	if f.AttachDetach != nil {
		rule.Entries = append(rule.Entries, attachDetach(*f.AttachDetach, config.FromFlags, "--enable-controller-attach-detach"))
	}
	c.Rules = append(c.Rules, rule)
	c.Capacity, c.CreateTaints = resources, l.taints("--register-with-taints", f.CreateTaints)

	for _, glob := range items(f.TakeOver) {
		l.failFlag("--take-over", validGlob(glob))
		c.TakeOver = append(c.TakeOver, glob)
	}
	c.Instance, c.AttributePrefix = f.Instance, f.AttributePrefix
	l.failFlag("--instance", ValidateInstance(f.Instance))
	if (plan.Key{Kind: plan.Label, Name: f.AttributePrefix + "a"}).Validate("") != nil {
		l.failFlag("--attribute-prefix", fmt.Errorf("%q cannot start a label key; write it like %s", f.AttributePrefix, config.DefaultAttributePrefix))
	} else if _, isFile := mesos.Path(f.Attributes); !isFile {
		l.failFlag("--attributes", errors.Unwrap(features.ReadAttributes(l.files, f.Attributes, f.AttributePrefix).Err))
	}
}

func (l *loader) taints(flag string, lists []string) []corev1.Taint {
	var taints []corev1.Taint
	for _, spec := range items(lists) {
		t, err := taint.Parse(spec)
		if _, twice := taint.Find(taints, t); twice && err == nil {
			err = fmt.Errorf("taint %s is given twice", plan.TaintKey(t).Name)
		}
		l.failFlag(flag, err)
		if err == nil {
			taints = append(taints, t)
		}
	}
	return taints
}

func (l *loader) resources() corev1.ResourceList {
	text, err := mesos.Read(l.files, l.flags.Resources)
	l.failFlag("--resources", err)
	if _, ok := mesos.Path(l.flags.Resources); ok {
		l.addToVersion([]byte(text))
	}
	l.config.Flags.Resources = text
	list, notes, err := mesos.ParseResources(text)
	l.failFlag("--resources", err)
	for _, note := range notes {
		l.warn(note)
	}
	return list
}

// failFlag reports each line of err, if there is one, after the file's errors.
func (l *loader) failFlag(flag string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		l.fail(fmt.Errorf("%s: %s", flag, strings.TrimPrefix(line, "line 1: ")))
	}
}

func items(lists []string) []string {
	var all []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			all = append(all, item)
		}
	}
	return all
}
