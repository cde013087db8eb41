// Package nfdfile reads files of node-feature-discovery's NodeFeatureRules.
package nfdfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/internal/model/reserved"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/parse/yamlfile"
	"github.com/muster/muster/pkg/plan"
)

const (
	ruleKind   = "NodeFeatureRule"
	apiVersion = "nfd.k8s-sigs.io/v1alpha1"
	// OpenShift's operator has the same objects in a group of its own.
	openShiftVersion = "nfd.openshift.io/v1alpha1"
)

// Parse reads a file of NodeFeatureRules, or of Lists of them. It fails if it
// cannot tell which rules the file has, or one sets a key of muster's own.
// A rule with a mistake in it is
// returned as Invalid, with a warning.
func Parse(text []byte, budget *yamlfile.Budget) (objects []nfd.Object, warnings []nfd.Problem, failure *nfd.Problem) {
	p := &fileParser{budget: budget}
	p.Failf = p.fail
	roots, ok := p.Documents(text, budget)
	if ok && len(roots) == 0 {
		// It is more likely a failed download than an order to remove keys.
		p.Failf(1, "the file is empty; remove it, or give it a %s", ruleKind)
	}
	for _, root := range roots {
		p.object(root)
	}
	if p.problem != nil {
		return nil, nil, p.problem
	}
	return p.objects, p.warnings, nil
}

type fileParser struct {
	decoder
	budget   *yamlfile.Budget
	objects  []nfd.Object
	warnings []nfd.Problem
}

func (p *fileParser) object(n *yaml.Node) {
	fields := p.mapping(n, "the document")
	kind, version := p.text(fields["kind"], "kind"), p.text(fields["apiVersion"], "apiVersion")
	isOurs := version == apiVersion || version == openShiftVersion
	_, hasItems := fields["items"]
	switch {
	case kind == "List" || kind == ruleKind+"List":
		if !hasItems {
			p.Failf(n.Line, "the %s has no items", kind)
		}
		for _, item := range p.list(fields["items"], "items") {
			p.object(item)
		}
	case kind == ruleKind && isOurs:
		p.rules(n.Line, fields)
	case kind == ruleKind:
		p.Failf(n.Line, "apiVersion %q is not %s", version, apiVersion)
	case kind == "":
		p.Failf(n.Line, "kind is missing; expected a %s", ruleKind)
	case hasItems && !strings.HasSuffix(kind, "List"):
		// To ignore it would remove the keys of every rule in it.
		p.Failf(n.Line, "kind %q has items, and is not List", kind)
	case isOurs && kind != "NodeFeature" && kind != "NodeFeatureGroup":
		p.Failf(n.Line, "kind %q is not %s", kind, ruleKind)
	default:
		p.warnings = append(p.warnings, nfd.Problem{Line: n.Line, Text: fmt.Sprintf("a %q is ignored; only a %s is read", kind, ruleKind)})
	}
}

func (p *fileParser) rules(line int, fields map[string]*yaml.Node) {
	object := nfd.Object{Line: line, Name: p.text(p.mapping(fields["metadata"], "metadata")["name"], "name")}
	rules := p.mapping(fields["spec"], "spec", "rules")["rules"]
	if rules == nil {
		p.Failf(line, "the %s has no spec.rules", ruleKind)
	}
	for _, n := range p.list(rules, "rules") {
		r := ruleParser{decoder: decoder{Walker: p.Walker}, file: p, rule: nfd.Rule{Line: n.Line}}
		r.Failf = r.fail
		r.parse(n)
		if r.problem != nil {
			r.rule.Invalid = r.problem.Error()
			r.warnings = []nfd.Problem{{Line: r.problem.Line, Text: "it cannot run, so its keys are held: " + r.problem.Text}}
		}
		for _, w := range r.warnings {
			p.warnings = append(p.warnings, nfd.Problem{Line: w.Line, Text: fmt.Sprintf("rule %q: %s", r.rule.Name, w.Text)})
		}
		object.Rules = append(object.Rules, r.rule)
	}
	p.objects = append(p.objects, object)
}

type ruleParser struct {
	decoder
	file     *fileParser
	rule     nfd.Rule
	warnings []nfd.Problem
}

func (p *ruleParser) warnf(line int, format string, args ...any) {
	p.warnings = append(p.warnings, nfd.Problem{Line: line, Text: fmt.Sprintf(format, args...)})
}

func (p *ruleParser) parse(n *yaml.Node) {
	r := &p.rule
	fields := p.mapping(n, "the rule",
		"annotations", "extendedResources", "labels", "labelsTemplate", "matchAny", "matchFeatures", "name", "taints", "vars", "varsTemplate")
	r.Name = p.text(fields["name"], "name")

	var anyOf expr.Any
	for _, entry := range p.list(fields["matchAny"], "matchAny") {
		terms := p.mapping(entry, "matchAny", "matchFeatures")["matchFeatures"]
		if terms == nil {
			p.Failf(entry.Line, "matchAny: an entry has no matchFeatures")
		}
		anyOf = append(anyOf, p.group(terms))
	}
	var all expr.All
	if terms := fields["matchFeatures"]; len(p.list(terms, "matchFeatures")) > 0 {
		all = p.group(terms)
	}
	if len(anyOf) > 0 {
		all = append(all, anyOf)
	}
	r.When = all

	r.Labels = p.settings(plan.Label, fields["labels"], "labels")
	p.settings(plan.Annotation, fields["annotations"], "annotations")
	p.settings(plan.Resource, fields["extendedResources"], "extendedResources")
	for _, taint := range p.list(fields["taints"], "taints") {
		p.taint(taint)
	}
	r.Vars = p.values(fields["vars"], "vars")
	r.LabelsTemplate = p.template(fields["labelsTemplate"], "labelsTemplate")
	r.VarsTemplate = p.template(fields["varsTemplate"], "varsTemplate")
}

// group reads a list of terms, which must all hold.
func (p *ruleParser) group(n *yaml.Node) expr.All {
	var terms []nfd.Term
	var all expr.All
	for _, item := range p.list(n, "matchFeatures") {
		t := p.term(item)
		terms, all = append(terms, t), append(all, t.Feature)
	}
	p.rule.Groups = append(p.rule.Groups, terms)
	return all
}

func (p *ruleParser) term(n *yaml.Node) nfd.Term {
	fields := p.mapping(n, "matchFeatures", "feature", "matchExpressions", "matchName")
	name := p.text(fields["feature"], "feature")
	if name == "" {
		p.Failf(n.Line, "matchFeatures: a term has no feature")
	}
	t := nfd.Term{Feature: expr.Feature{Name: strings.ToLower(name)}}
	t.Domain, t.Field, _ = strings.Cut(name, ".")
	p.reads(n.Line, t.Name)

	if list := fields["matchExpressions"]; list != nil {
		expressions, lines := p.mapping(list, "matchExpressions"), p.keyLines(list, "matchExpressions")
		t.Expressions = []expr.Expression{}
		for _, element := range slices.Sorted(maps.Keys(expressions)) {
			line := lines[element]
			test := p.test(expressions[element], line, fmt.Sprintf("%q", element))
			t.Expressions = append(t.Expressions, expr.Expression{Element: element, Test: test})
			p.readsElement(line, t.Name, element)
		}
	}
	if name := fields["matchName"]; name != nil {
		t.MatchName = new(p.test(name, name.Line, "matchName"))
	}
	return t
}

func (p *ruleParser) reads(line int, feature string) {
	known := facts.FeatureNames()
	switch {
	case slices.Contains(known, feature):
		p.rule.Demand.Features = append(p.rule.Demand.Features, feature)
	case feature != nfd.BackReference:
		p.warnf(line, "no machine has the feature %q; %s", feature, suggest.Hint(feature, append(known, nfd.BackReference)))
	}
}

func (p *ruleParser) readsElement(line int, feature, element string) {
	if known := facts.ElementNames(feature); len(known) > 0 && !slices.Contains(known, element) {
		p.warnf(line, "%s has no element %q on any machine; %s", feature, element, suggest.Hint(element, known))
	}
	if fact, ok := facts.FactOf(feature, element); ok {
		p.rule.Demand.Facts = append(p.rule.Demand.Facts, fact)
	}
}

func (p *ruleParser) test(n *yaml.Node, line int, what string) expr.Test {
	if n == nil || n.Kind != yaml.MappingNode {
		p.Failf(line, "%s: expected an op and its values, as in {op: In, value: [a]}", what)
		return expr.Test{}
	}
	fields := p.mapping(n, what, "op", "type", "value")
	var values []string
	for _, value := range p.list(fields["value"], "value") {
		values = append(values, p.text(value, "value"))
	}
	valueType := p.text(fields["type"], "type")
	if valueType != "" && valueType != "version" {
		p.Failf(line, "%s: type %q is not version", what, valueType)
	}
	op := p.text(fields["op"], "op")
	if op == "InRegexp" && slices.ContainsFunc(values, func(pattern string) bool { return !p.file.budget.Spend(compiledSize(pattern)) }) {
		p.file.Failf(line, "%s: the rules have more regular expressions, or larger ones, than the limit of about 5,000 plain ones", what)
		return expr.Test{}
	}
	test, err := expr.NewTest(op, values, valueType == "version")
	if err != nil {
		p.Failf(line, "%s: %v", what, err)
	}
	return test
}

// compiledSize is about how many YAML values take the memory of a regular expression.
func compiledSize(pattern string) int {
	const overhead = 30
	return overhead + nfd.ProgramSize(pattern)
}

func (p *ruleParser) values(n *yaml.Node, what string) map[string]string {
	entries, values := p.mapping(n, what), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		values[name] = p.text(entries[name], what)
	}
	return values
}

// settings adds the keys in a mapping, and returns it as it was written.
func (p *ruleParser) settings(kind plan.Kind, n *yaml.Node, what string) map[string]string {
	values, lines := p.values(n, what), p.keyLines(n, what)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key := nfd.KeyOf(kind, name)
		if _, inFull := values[key.Name]; !inFull || key.Name == name { // the name with its prefix wins
			p.add(lines[name], nfd.Setting{Key: key, Value: values[name]})
		}
	}
	return values
}

func (p *ruleParser) taint(n *yaml.Node) {
	fields := p.mapping(n, "taints", "effect", "key", "timeAdded", "value")
	name := p.text(fields["key"], "key") + ":" + p.text(fields["effect"], "effect")
	p.add(n.Line, nfd.Setting{Key: nfd.KeyOf(plan.Taint, name), Value: p.text(fields["value"], "value")})
}

func (p *ruleParser) add(line int, s nfd.Setting) {
	if err := s.Validate(); errors.Is(err, reserved.ErrKey) {
		p.file.Failf(line, "%s %q: %v", s.Key.Kind, s.Key.Name, err)
		return
	} else if err != nil {
		p.warnf(line, "%s %q is left out: %v", s.Key.Kind, s.Key.Name, err)
		return
	}
	if feature, element, isReference := s.Reference(); isReference {
		p.reads(line, feature)
		p.readsElement(line, feature, element)
	}
	p.rule.Keys = append(p.rule.Keys, s)
}

func (p *ruleParser) template(n *yaml.Node, what string) *nfd.Template {
	text := p.text(n, what)
	if text == "" {
		return nil
	}
	t, problem := nfd.ParseTemplate(text)
	if problem != nil {
		line := n.Line
		if n.Style&yaml.LiteralStyle != 0 {
			line += problem.Line
		}
		p.Failf(line, "%s: %s", what, problem.Text)
	}
	if len(p.rule.Groups) == 0 {
		p.warnf(n.Line, "%s has no effect without matchFeatures or matchAny", what)
	}
	for _, feature := range facts.FeatureNames() {
		if strings.Contains(text, "@"+feature) {
			p.rule.Demand.Features = append(p.rule.Demand.Features, feature)
		}
	}
	return t
}
