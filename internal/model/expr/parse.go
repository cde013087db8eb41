package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/pkg/plan"
)

// termSyntax cuts a term into "!", a fact, and either an operator and its
// operand or "in" and its list.
var termSyntax = regexp.MustCompile(`(?s)^(!?)\s*([^\s<>=!(){}$]+)(?:\s*([<>=!]+)\s*(.*)|\s+(in|notin)\s*\((.*)\))?$`)

// Parse reads a label selector over facts. Its terms may also compare with >=
// and <=, with a version, or with another fact written as ${fact}.
func Parse(text string) (All, error) {
	text = strings.ReplaceAll(text, "\u00a0", " ") // as pasted from a web page
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var all All
	for _, text := range splitTerms(text) {
		t, err := parseTerm(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// splitTerms cuts at each comma that is not inside "in (a, b)" or "${...}".
func splitTerms(text string) (terms []string) {
	depth, start := 0, 0
	for i, r := range text {
		switch {
		case r == '(' || r == '{':
			depth++
		case r == ')' || r == '}':
			depth--
		case r == ',' && depth == 0:
			terms = append(terms, text[start:i])
			start = i + 1
		}
	}
	return append(terms, text[start:])
}

func parseTerm(text string) (t term, err error) {
	parts := termSyntax.FindStringSubmatch(text)
	if text == "" {
		return t, errors.New("there is nothing on one side of a comma")
	} else if parts == nil || parts[1] != "" && parts[3]+parts[5] != "" {
		return t, fmt.Errorf("%q is not a fact, an operator and a value, as in cpu-count >= 4 or host-arch in (amd64, arm64)", text)
	}
	t = term{fact: parts[2], operator: parts[1] + parts[3] + parts[5]}
	if t.operand, err = ParseTemplate(parts[4]); err != nil {
		return t, err
	}
	switch t.operator {
	case "", "!":
	case "in", "notin":
		t.values = strings.Split(parts[6], ",")
	case "=", "==", "!=":
		if t.operand.IsLiteral() {
			t.values = []string{parts[4]}
		}
	case "<", "<=", ">", ">=":
		if _, ok := parseVersion(t.operand.Sample()); !ok {
			return t, fmt.Errorf("%s needs a whole number or a dotted version, and found %q", t.operator, parts[4])
		}
	default:
		return t, fmt.Errorf("%q is not one of =, !=, <, <=, > and >=", t.operator)
	}
	for i, value := range t.values {
		if t.values[i] = strings.TrimSpace(value); len(content.IsLabelValue(t.values[i])) > 0 {
			return t, fmt.Errorf("%q cannot be a label's value; values are compared in their label-safe form, here %q", t.values[i], plan.LabelSafe(value))
		}
	}
	return t, nil
}
