package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// A term is a condition on one fact.
type term struct {
	fact string
	// operator is "" if the fact must exist, and "!" if it must not.
	operator string
	// values are those that a selector lists. Without them, operand is the other side.
	values  []string
	operand Template
}

func (t term) Facts() []string { return append(t.operand.Facts(), t.fact) }

func (t term) Eval(env Env) Result {
	fact, found, doubt := env.Lookup(t.fact)
	operand := t.operand.Fill(env)
	if doubt = cmp.Or(doubt, operand.Doubt); doubt != "" {
		return unknown(doubt)
	}
	if operand.Missing != "" {
		return unknown(fmt.Sprintf("there is no %s to compare %s with", operand.Missing, t.fact))
	}
	// A host with no such device has no count, and its inventory says 0.
	if !found && strings.HasSuffix(t.fact, ".count") && !t.operand.IsLiteral() {
		fact.Value, found = "0", true
	}
	isCheck := strings.HasPrefix(t.fact, facts.Check+"-")
	negated := t.operator == "!" || t.operator == "!=" || t.operator == "notin"
	if !found {
		// A check that does not apply here neither passes nor fails.
		return known(negated && !isCheck, "no "+t.fact)
	}

	reasons := append([]string{describe(t.fact, fact)}, operand.Reasons...)
	switch t.operator {
	case "", "!":
		// "check-disk" asks whether the check passes, not whether it exists.
		return known((!isCheck || fact.Value == "true") != negated, reasons...)
	case "=", "==", "!=", "in", "notin":
		return known(t.equals(fact.Value, operand.Text) != negated, reasons...)
	}
	bound, ok := parseVersion(operand.Text)
	if !ok {
		return unknown(fmt.Sprintf("%s cannot be compared with %.80q, which is not a number", t.fact, operand.Text))
	}
	value, ok := parseVersion(fact.Value)
	return known(ok && t.accepts(value.compare(bound)), reasons...)
}

// foldCell takes out what differs between people and exports that mean the
// same: letter case, and the ".0" of a whole number.
func foldCell(text string) string {
	text = strings.ToLower(text)
	whole := strings.TrimSuffix(text, ".0")
	if _, err := strconv.Atoi(whole); err == nil {
		return whole
	}
	return text
}

// equals folds both sides if one comes from the inventory.
func (t term) equals(value, operand string) bool {
	fold := func(text string) string { return text }
	if slices.ContainsFunc(t.Facts(), func(name string) bool { return strings.HasPrefix(name, facts.InventoryPrefix) }) {
		fold = foldCell
	}
	value = fold(value)
	if t.values == nil {
		return value == fold(operand)
	}
	if _, err := strconv.Atoi(value); err != nil { // or -1 would be 1
		value = plan.LabelSafe(value)
	}
	return slices.ContainsFunc(t.values, func(listed string) bool { return fold(listed) == value })
}

func (t term) accepts(order int) bool {
	switch {
	case order < 0:
		return strings.HasPrefix(t.operator, "<")
	case order > 0:
		return strings.HasPrefix(t.operator, ">")
	}
	return strings.HasSuffix(t.operator, "=")
}

func describe(name string, fact facts.Fact) string {
	text := name + "=" + fact.Value
	if plan.LabelSafe(fact.Value) != fact.Value {
		text = fmt.Sprintf("%s=%.80q", name, fact.Value)
	}
	if fact.Where != "" {
		text += " from " + fact.Where
	}
	return text
}
