package expr

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/muster/muster/internal/model/facts"
)

// A FeatureEnv is an Env that also has node-feature-discovery's features.
type FeatureEnv interface {
	Env
	// Elements is as in [facts.Set.Elements].
	Elements(feature string) (e facts.Elements, found bool, doubt string)
	// MayHave reports whether a feature that is in doubt may have an element
	// which Elements did not return.
	MayHave(feature, element string) bool
}

// A Feature is one term of a NodeFeatureRule. It needs a [FeatureEnv].
type Feature struct {
	// Name is in lower case, as in "pci.device".
	Name string
	// Expressions must all hold, for one instance if the feature has instances.
	// They are in the order of their elements. It is nil if none were asked
	// for, and empty to select every instance.
	Expressions []Expression
	// MatchName, if set, must hold for the name of some element.
	MatchName *Test
}

// An Expression tests the element with a name.
type Expression struct {
	Element string
	Test
}

// Matches are the elements that a Feature picked: an instance's attributes, a
// flag's "Name", or an attribute's "Name" and "Value".
type Matches struct {
	Elements []map[string]string
	// Doubt is why there may be more.
	Doubt string
}

// Facts implements [Condition]. A feature is not read as facts.
func (f Feature) Facts() []string { return nil }

// Eval implements [Condition].
func (f Feature) Eval(env Env) Result {
	features, ok := env.(FeatureEnv)
	if !ok {
		return unknown("the feature " + f.Name + " cannot be read here")
	}
	return f.match(features, nil)
}

// Match is Eval, and also lists what matched.
func (f Feature) Match(env FeatureEnv) (Result, Matches) {
	var matches Matches
	return f.match(env, &matches), matches
}

// match stops at the first hit if matches is nil.
func (f Feature) match(env FeatureEnv, matches *Matches) Result {
	elements, found, doubt := env.Elements(f.Name)
	switch {
	case !found && doubt != "":
		return unknown(doubt)
	case !found:
		return known(false, "no "+f.Name)
	}
	m := matcher{Feature: f, env: env, elements: elements, missing: doubt, matches: matches}
	truth := True
	switch {
	case f.Expressions == nil:
	case isInstances(f.Name):
		truth = m.instances(m.expressionsOf)
	default:
		truth = m.named()
	}
	if f.MatchName != nil && truth != False {
		truth = min(truth, m.names())
	}
	if matches != nil {
		matches.Doubt = m.doubt
	}
	switch truth {
	case Unknown:
		return unknown(m.doubt)
	case False:
		return known(false, "no match in "+f.Name)
	}
	return known(true, f.Name+" matches")
}

// isInstances goes by the name, since a list with no device in it must not be
// taken for a set of flags, in which DoesNotExist would hold.
func isInstances(feature string) bool {
	switch feature {
	case "memory.nv", "network.device", "network.virtual", "pci.device", "storage.block", "usb.device":
		return true
	}
	return false
}

// A matcher is one evaluation of a Feature.
type matcher struct {
	Feature
	env      FeatureEnv
	elements facts.Elements
	// missing is why elements may be incomplete.
	missing string

	matches *Matches
	// doubt is why the first thing that could not be decided could not.
	doubt string
	// recent has each expression's last answer. Devices come in runs of one kind.
	recent []answer
}

type answer struct {
	value string
	truth Truth
	given bool
}

func (m *matcher) unknown(doubt string) Truth {
	m.doubt = cmp.Or(m.doubt, doubt)
	return Unknown
}

func (m *matcher) test(t *Test, element, value string) Truth {
	truth := t.holds(value)
	if truth == Unknown {
		return m.unknown(fmt.Sprintf("%s: %s is %.80q, which %s cannot compare", m.Name, element, value, t.Op))
	}
	return truth
}

// named evaluates the expressions over flags and attributes.
func (m *matcher) named() Truth {
	truth := True
	for i := range m.Expressions {
		e := &m.Expressions[i]
		value, isAttribute := m.elements.Attributes[e.Element]
		isFlag := m.elements.Flags[e.Element]
		switch {
		case isAttribute:
			truth = min(truth, m.test(&e.Test, e.Element, value))
		case isFlag:
			truth = min(truth, truthOf(e.Op == opExists))
		case m.missing != "" && m.env.MayHave(m.Name, e.Element):
			truth = min(truth, m.unknown(m.missing))
		default:
			truth = min(truth, truthOf(e.Op == opDoesNotExist))
		}
		if truth == False {
			break
		}
		m.pickNamed(e.Element)
	}
	return truth
}

func (m *matcher) pickNamed(name string) {
	if m.matches == nil {
		return
	}
	element := map[string]string{"Name": name}
	if value, isAttribute := m.elements.Attributes[name]; isAttribute || len(m.elements.Flags) == 0 {
		element["Value"] = value
	}
	m.matches.Elements = append(m.matches.Elements, element)
}

// instances is true if holds is for some instance.
func (m *matcher) instances(holds func(map[string]string) Truth) Truth {
	truth := False
	if m.missing != "" {
		truth = m.unknown(m.missing)
	}
	for _, instance := range m.elements.Instances {
		one := holds(instance)
		truth = max(truth, one)
		if one != True {
			continue
		}
		if m.matches == nil {
			break
		}
		m.matches.Elements = append(m.matches.Elements, instance)
	}
	return truth
}

func (m *matcher) expressionsOf(instance map[string]string) Truth {
	if m.recent == nil {
		m.recent = make([]answer, len(m.Expressions))
	}
	undecided := -1
	for i := range m.Expressions {
		e, recent := &m.Expressions[i], &m.recent[i]
		value, present := instance[e.Element]
		if !present {
			if e.Op != opDoesNotExist {
				return False
			}
			continue
		}
		if !recent.given || recent.value != value {
			*recent = answer{value, e.holds(value), true}
		}
		switch recent.truth {
		case False:
			return False
		case Unknown:
			undecided = i
		}
	}
	if undecided < 0 {
		return True
	}
	e := &m.Expressions[undecided]
	return m.test(&e.Test, e.Element, instance[e.Element])
}

// names evaluates MatchName.
func (m *matcher) names() Truth {
	truth := m.instances(func(instance map[string]string) Truth { return m.someName(maps.Keys(instance), nil) })
	var hits []string
	truth = max(truth, m.someName(maps.Keys(m.elements.Flags), &hits), m.someName(maps.Keys(m.elements.Attributes), &hits))
	slices.Sort(hits)
	for _, name := range hits {
		m.pickNamed(name)
	}
	return truth
}

func (m *matcher) someName(names iter.Seq[string], hits *[]string) Truth {
	truth := False
	for name := range names {
		one := m.MatchName.holds(name)
		truth = max(truth, one)
		if one == True && hits != nil {
			*hits = append(*hits, name)
		}
	}
	if truth == Unknown {
		return m.unknown(fmt.Sprintf("%s has names that %s cannot compare", m.Name, m.MatchName.Op))
	}
	return truth
}

func truthOf(isTrue bool) Truth {
	if isTrue {
		return True
	}
	return False
}
