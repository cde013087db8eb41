// Package nfd has node-feature-discovery's NodeFeatureRules, and works out
// which keys they ask for.
package nfd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/reserved"
	"github.com/muster/muster/pkg/plan"
)

const (
	// BackReference is the feature that holds what earlier rules gave.
	BackReference = "rule.matched"
	maxAnnotation = 1024
)

// An Object is one NodeFeatureRule.
type Object struct {
	Name, File string
	Line       int
	Rules      []Rule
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

	// Groups are the entries of matchAny and then, if there is one, matchFeatures.
	Groups [][]Term
	When   expr.Condition
	// Labels and Vars are as they were written, which is how later rules see them.
	Labels, Vars                 map[string]string
	LabelsTemplate, VarsTemplate *Template
}

// MayMake reports whether the rule could ask for a key that is not among its Keys.
func (r *Rule) MayMake(key plan.Key) bool {
	return r.Invalid != "" || r.LabelsTemplate != nil && key.Kind == plan.Label
}

// A Term is a condition on one feature.
type Term struct {
	expr.Feature
	// Domain and Field are the feature's name as it was spelt, for templates.
	Domain, Field string
}

// A Setting is a key, with its prefix, and its value.
type Setting struct {
	Key   plan.Key
	Value string
	// Doubt is why the value is not known.
	Doubt string
}

// KeyOf gives a name without a domain the default one.
func KeyOf(kind plan.Kind, name string) plan.Key {
	if kind != plan.Taint && !strings.Contains(name, "/") {
		name = facts.LabelPrefix + name
	}
	return plan.Key{Kind: kind, Name: name}
}

// Reference splits a value such as "@kernel.version.major", if that is what it is.
func (s Setting) Reference() (feature, element string, isReference bool) {
	path, found := strings.CutPrefix(s.Value, "@")
	parts := strings.SplitN(path, ".", 3)
	if !found || len(parts) < 3 || s.Key.Kind != plan.Label && s.Key.Kind != plan.Resource {
		return "", "", false
	}
	return parts[0] + "." + parts[1], parts[2], true
}

// Validate returns why a rule may not make this setting. A vendor's rule must
// not be able to claim a role or a zone.
func (s Setting) Validate() error {
	domain, _, hasDomain := strings.Cut(s.Key.Name, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	allowed := under("feature.node.kubernetes.io") || s.Key.Kind == plan.Label && under("profile.node.kubernetes.io")
	switch err := reserved.Check(s.Key); {
	case err != nil:
		return err
	case !hasDomain:
		return errors.New("it needs a domain, as in example.com/gpu")
	case under("kubernetes.io") && !allowed:
		return fmt.Errorf("a NodeFeatureRule cannot set keys under %s", domain)
	case s.Key.Kind == plan.Annotation && len(s.Value) > maxAnnotation:
		return fmt.Errorf("its value is longer than the limit of %d bytes", maxAnnotation)
	}
	if _, _, isReference := s.Reference(); isReference {
		return s.Key.Validate("1")
	}
	return s.Key.Validate(s.Value)
}

// A Problem is something wrong at a line of a file.
type Problem struct {
	Line int
	Text string
}

func (p *Problem) Error() string { return fmt.Sprintf("line %d: %s", p.Line, p.Text) }
