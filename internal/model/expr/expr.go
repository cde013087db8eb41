// Package expr has conditions over facts, and text with facts filled in. It
// does no I/O.
//
// A condition is true, false or unknown. It is unknown when a fact that it
// needs cannot be read, unless the terms that are known settle the answer.
package expr

import (
	"slices"

	"github.com/muster/muster/internal/model/facts"
)

// Truth is the value of a condition.
type Truth int8

// The values, in an order that makes "and" the least and "or" the greatest.
const (
	False Truth = iota - 1
	Unknown
	True
)

// A Result is a condition's value, and what decided it.
type Result struct {
	Truth Truth
	// Reasons has the facts that decided or, for Unknown, why they are in doubt.
	Reasons []string
}

// Env is what conditions and templates read.
type Env interface {
	// Lookup returns a fact. If it is not found, doubt says why it may exist
	// all the same, and is empty if it is known not to.
	Lookup(name string) (fact facts.Fact, found bool, doubt string)
}

// A Condition is a plain value that can be asked about a machine.
type Condition interface {
	Eval(Env) Result
	// Facts names every fact that Eval may look up.
	Facts() []string
}

// All is true if each of its conditions is. With none, it is true.
type All []Condition

// Eval implements [Condition].
func (c All) Eval(env Env) Result { return combine(c, env, False) }

// Facts implements [Condition].
func (c All) Facts() []string { return factsOf(c) }

// Any is true if one of its conditions is. With none, it is false.
type Any []Condition

// Eval implements [Condition].
func (c Any) Eval(env Env) Result { return combine(c, env, True) }

// Facts implements [Condition].
func (c Any) Facts() []string { return factsOf(c) }

// Not is the opposite of a condition. The opposite of unknown is unknown.
type Not struct{ Condition }

// Eval implements [Condition].
func (c Not) Eval(env Env) Result {
	result := c.Condition.Eval(env)
	result.Truth = -result.Truth
	return result
}

// combine evaluates "and" and "or". One part with the decisive value settles
// the answer alone, whatever is in doubt. Failing that, one unknown part makes
// the answer unknown. Otherwise all the parts agree, and decide together.
func combine(parts []Condition, env Env, decisive Truth) Result {
	combined := Result{Truth: -decisive}
	for _, part := range parts {
		result := part.Eval(env)
		switch {
		case result.Truth == decisive:
			return result
		case combined.Truth == Unknown:
		case result.Truth == Unknown:
			combined = result
		default:
			combined.Reasons = append(combined.Reasons, result.Reasons...)
		}
	}
	return combined
}

func factsOf(parts []Condition) []string {
	var names []string
	for _, part := range parts {
		names = append(names, part.Facts()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func known(isTrue bool, reasons ...string) Result { return Result{truthOf(isTrue), reasons} }

func unknown(doubt string) Result { return Result{Unknown, []string{doubt}} }
