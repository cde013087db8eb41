package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/suggest"
)

// A Test is one of node-feature-discovery's operators, with its values.
type Test struct {
	Op string

	values    []string
	patterns  []*regexp.Regexp
	bounds    []version
	asVersion bool
}

const (
	opExists       = "Exists"
	opDoesNotExist = "DoesNotExist"
)

// NewTest checks an operator and its values. With asVersion, it compares them
// as versions and not as whole numbers.
func NewTest(op string, values []string, asVersion bool) (Test, error) {
	t := Test{Op: op, values: values, asVersion: asVersion}
	switch op {
	case opExists, opDoesNotExist, "IsTrue", "IsFalse":
		if len(values) > 0 {
			return t, fmt.Errorf("%s takes no value", op)
		}
	case "In", "NotIn", "InRegexp":
		if len(values) == 0 {
			return t, fmt.Errorf("%s needs a value", op)
		}
		if op == "InRegexp" {
			return t.withPatterns()
		}
	case "Gt", "Ge", "Lt", "Le":
		return t.withBounds(1, "one value")
	case "GtLt", "GeLe":
		return t.withBounds(2, "two values")
	default:
		ops := strings.Fields("DoesNotExist Exists Ge GeLe Gt GtLt In InRegexp IsFalse IsTrue Le Lt NotIn")
		return t, fmt.Errorf("unknown op %q; %s", op, suggest.Hint(op, ops))
	}
	return t, nil
}

func (t Test) withPatterns() (Test, error) {
	for _, value := range t.values {
		pattern, err := regexp.Compile(value)
		if err != nil {
			return t, err
		}
		t.patterns = append(t.patterns, pattern)
	}
	return t, nil
}

func (t Test) withBounds(count int, inWords string) (Test, error) {
	if len(t.values) != count {
		return t, fmt.Errorf("%s needs %s, and has %d", t.Op, inWords, len(t.values))
	}
	for _, value := range t.values {
		bound, ok := t.number(value)
		switch {
		case !ok && t.asVersion:
			return t, fmt.Errorf("%q is not a version", value)
		case !ok:
			return t, fmt.Errorf("%q is not a whole number; to compare versions, add type: version", value)
		}
		t.bounds = append(t.bounds, bound)
	}
	if count == 2 && t.bounds[0].compare(t.bounds[1]) >= 0 {
		return t, fmt.Errorf("%s needs its first value to be below its second", t.Op)
	}
	return t, nil
}

// number reads a value as node-feature-discovery does: a version has at most
// three numbers, and its suffix does not count.
func (t *Test) number(text string) (v version, ok bool) {
	if !t.asVersion {
		n, err := strconv.ParseInt(text, 10, 64)
		return version{numbers: []piece{{number: n}}}, err == nil
	}
	if end := strings.IndexAny(text, "-+"); end >= 0 {
		text = text[:end]
	}
	v, ok = parseVersion(text)
	return version{numbers: v.numbers[:min(len(v.numbers), 3)]}, ok
}

// holds tests the value of an element that is present. It is Unknown if the
// operator needs a number and the value is not one.
func (t *Test) holds(value string) Truth {
	switch t.Op {
	case "In":
		return truthOf(slices.Contains(t.values, value))
	case "NotIn":
		return truthOf(!slices.Contains(t.values, value))
	case "InRegexp":
		return truthOf(slices.ContainsFunc(t.patterns, func(p *regexp.Regexp) bool { return p.MatchString(value) }))
	case opExists, opDoesNotExist:
		return truthOf(t.Op == opExists)
	case "IsTrue":
		return truthOf(value == "true")
	case "IsFalse":
		return truthOf(value == "false")
	}
	number, ok := t.number(value)
	if !ok {
		return Unknown
	}
	// The name has two letters for each bound, as in "Ge" and "Le".
	for i, bound := range t.bounds {
		order, op := number.compare(bound), t.Op[2*i:2*i+2]
		within := order > 0 && op[0] == 'G' || order < 0 && op[0] == 'L' || order == 0 && op[1] == 'e'
		if !within {
			return False
		}
	}
	return True
}
