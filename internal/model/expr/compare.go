package expr

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A comparison is a term that a label selector cannot express.
type comparison struct {
	fact, operator string
	operand        Template
}

func parseComparison(term string) (comparison, error) {
	term = strings.TrimSpace(term)
	at := strings.IndexAny(term, "<>=!")
	if at <= 0 {
		return comparison{}, fmt.Errorf("%q is not a fact, an operator and a value, as in cpu-count >= 4", term)
	}
	c := comparison{fact: strings.TrimSpace(term[:at])}
	operand := strings.TrimLeft(term[at:], "<>=!")
	c.operator = term[at : len(term)-len(operand)]
	operand = strings.TrimSpace(operand)

	if strings.ContainsAny(c.fact, " \t${}()") {
		return c, fmt.Errorf("%q is not the name of a fact", c.fact)
	}
	var err error
	if c.operand, err = ParseTemplate(operand); err != nil {
		return c, err
	}
	switch c.operator {
	case "=", "==", "!=":
	case "<", "<=", ">", ">=":
		if !isNumber(c.operand.Sample()) {
			return c, fmt.Errorf("%s needs a whole number or a dotted version, and found %q", c.operator, operand)
		}
	default:
		return c, fmt.Errorf("%q is not one of =, !=, <, <=, > and >=", c.operator)
	}
	return c, nil
}

func (c comparison) Facts() []string { return append(c.operand.Facts(), c.fact) }

func (c comparison) Eval(env Env) Result {
	fact, found, doubt := env.Lookup(c.fact)
	operand := c.operand.Fill(env)
	if doubt = cmp.Or(doubt, operand.Doubt); doubt != "" {
		return unknown(doubt)
	}
	if operand.Missing != "" {
		return unknown(fmt.Sprintf("there is no %s to compare %s with", operand.Missing, c.fact))
	}
	// A host with no such device has no count, and its inventory says 0.
	if !found && strings.HasSuffix(c.fact, ".count") && !c.operand.IsLiteral() {
		fact.Value, found = "0", true
	}
	if !found {
		return known(c.operator == "!=", "no "+c.fact)
	}
	reasons := append([]string{describe(c.fact, fact)}, operand.Reasons...)
	switch c.operator {
	case "=", "==":
		return known(fact.Value == operand.Text, reasons...)
	case "!=":
		return known(fact.Value != operand.Text, reasons...)
	}
	if !isNumber(operand.Text) {
		return unknown(fmt.Sprintf("%s cannot be compared with %.80q, which is not a number", c.fact, operand.Text))
	}
	order, comparable := compareNumbers(fact.Value, operand.Text)
	return known(comparable && c.accepts(order), reasons...)
}

func (c comparison) accepts(order int) bool {
	switch {
	case order < 0:
		return strings.HasPrefix(c.operator, "<")
	case order > 0:
		return strings.HasPrefix(c.operator, ">")
	}
	return strings.HasSuffix(c.operator, "=")
}

// compareNumbers orders whole numbers and dotted versions, in which a missing
// part is 0.
func compareNumbers(a, b string) (order int, ok bool) {
	x, okX := numberParts(a)
	y, okY := numberParts(b)
	if !okX || !okY {
		return 0, false
	}
	part := func(parts []int64, i int) int64 {
		if i < len(parts) {
			return parts[i]
		}
		return 0
	}
	for i := 0; order == 0 && i < max(len(x), len(y)); i++ {
		order = cmp.Compare(part(x, i), part(y, i))
	}
	return order, true
}

func isNumber(text string) bool {
	_, ok := numberParts(text)
	return ok
}

// numberParts reads "-3", "6.10" or "v1.2". After a dotted version it ignores a
// suffix, as in "6.1.0-18-amd64".
func numberParts(text string) (parts []int64, ok bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return []int64{n}, true
	}
	text = strings.TrimPrefix(text, "v")
	suffix := strings.TrimLeft(text, "0123456789.")
	for digits := range strings.SplitSeq(strings.TrimSuffix(text[:len(text)-len(suffix)], "."), ".") {
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return nil, false
		}
		parts = append(parts, n)
	}
	return parts, len(parts) > 1
}
