// Package nfd reads node-feature-discovery's NodeFeatureRules, and works out
// which keys they ask for. It does no I/O.
package nfd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

const (
	// backReference is the feature that holds what earlier rules gave.
	backReference = "rule.matched"
	maxAnnotation = 1024
)

// An Object is one NodeFeatureRule.
type Object struct {
	Name  string
	Line  int
	Rules []Rule
}

// A Rule is a plain value, and is not modified once it is in a config.
type Rule struct {
	Name string
	Line int
	// Source goes in the ownership record, and Where names the file and the
	// line. Whoever loads the rule sets them.
	Source, Where string
	// Invalid is why the rule cannot run. It then has what could be read of its output.
	Invalid string

	// Keys are those that no template makes.
	Keys []Setting
	// Demand is all that the rule may read.
	Demand facts.Demand

	// groups are the entries of matchAny and then, if there is one, matchFeatures.
	groups [][]term
	when   expr.Condition
	// labels and vars are as they were written, which is how later rules see them.
	labels, vars                 map[string]string
	labelsTemplate, varsTemplate *template
}

// MayMake reports whether the rule could ask for a key that is not among its Keys.
func (r *Rule) MayMake(key plan.Key) bool {
	return r.Invalid != "" || r.labelsTemplate != nil && key.Kind == plan.Label
}

// A term is a condition on one feature.
type term struct {
	expr.Feature
	// domain and field are the feature's name as it was spelt, for templates.
	domain, field string
}

// A Setting is a key, with its prefix, and its value.
type Setting struct {
	Key   plan.Key
	Value string
	// Doubt is why the value is not known.
	Doubt string
}

// keyOf gives a name without a domain the default one.
func keyOf(kind plan.Kind, name string) plan.Key {
	if kind != plan.Taint && !strings.Contains(name, "/") {
		name = facts.LabelPrefix + name
	}
	return plan.Key{Kind: kind, Name: name}
}

// reference splits a value such as "@kernel.version.major", if that is what it is.
func (s Setting) reference() (feature, element string, isReference bool) {
	path, found := strings.CutPrefix(s.Value, "@")
	parts := strings.SplitN(path, ".", 3)
	if !found || len(parts) < 3 || s.Key.Kind != plan.Label && s.Key.Kind != plan.Resource {
		return "", "", false
	}
	return parts[0] + "." + parts[1], parts[2], true
}

// validate returns why a rule may not make this setting. A vendor's rule must
// not be able to claim a role or a zone.
func (s Setting) validate() error {
	domain, _, hasDomain := strings.Cut(s.Key.Name, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	allowed := under("feature.node.kubernetes.io") || s.Key.Kind == plan.Label && under("profile.node.kubernetes.io")
	switch {
	case !hasDomain:
		return errors.New("it needs a domain, as in example.com/gpu")
	case under("kubernetes.io") && !allowed:
		return fmt.Errorf("a NodeFeatureRule cannot set keys under %s", domain)
	case s.Key.Kind == plan.Annotation && len(s.Value) > maxAnnotation:
		return fmt.Errorf("its value is longer than the limit of %d bytes", maxAnnotation)
	}
	if _, _, isReference := s.reference(); isReference {
		return s.Key.Validate("1")
	}
	return s.Key.Validate(s.Value)
}
