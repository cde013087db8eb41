package expr

import (
	"cmp"
	"errors"
	"strings"

	"github.com/muster/muster/internal/model/facts"
)

// A Template is text with facts to fill in.
type Template []Part

// A Part is literal text, or a fact.
type Part struct {
	Text, Fact string
	// HasDefault is set if Text stands in for a Fact that does not exist.
	HasDefault bool
}

// Literal returns a Template that is always text.
func Literal(text string) Template { return Template{{Text: text}} }

// ParseTemplate reads text with ${fact} and ${fact:-default} in it. "$${"
// stands for "${".
func ParseTemplate(text string) (Template, error) {
	var t Template
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return append(t, Part{Text: text}), nil
		}
		if strings.HasSuffix(before, "$") {
			t = append(t, Part{Text: before + "{"})
			text = after
			continue
		}
		inside, rest, closed := strings.Cut(after, "}")
		if !closed {
			return nil, errors.New(`"${" is not closed; write "$${" for the text itself`)
		}
		name, fallback, hasDefault := strings.Cut(inside, ":-")
		name = strings.TrimSpace(name)
		if _, err := facts.SourceOf(name); err != nil {
			return nil, err
		}
		t = append(t, Part{Text: before}, Part{Fact: name, Text: strings.TrimSpace(fallback), HasDefault: hasDefault})
		text = rest
	}
}

// Facts returns the facts that t reads.
func (t Template) Facts() []string {
	var names []string
	for _, part := range t {
		if part.Fact != "" {
			names = append(names, part.Fact)
		}
	}
	return names
}

// IsLiteral reports whether t reads no fact.
func (t Template) IsLiteral() bool { return len(t.Facts()) == 0 }

// Filled is a Template's text on one machine.
type Filled struct {
	// Text is of use only if Missing and Doubt are empty.
	Text string
	// Missing names a fact that does not exist and has no default.
	Missing string
	// Doubt is why a fact cannot be known.
	Doubt string
	// Reasons has each fact that went in, with its value.
	Reasons []string
}

// Fill replaces each fact with its value. A default stands in for a fact that
// does not exist, and never for one that cannot be read.
func (t Template) Fill(env Env) Filled {
	var filled Filled
	filled.Text = t.Expand(func(part Part) string {
		fact, found, doubt := env.Lookup(part.Fact)
		switch {
		case found:
			filled.Reasons = append(filled.Reasons, describe(part.Fact, fact))
			return fact.Value
		case doubt != "":
			filled.Doubt = cmp.Or(filled.Doubt, doubt)
		case part.HasDefault:
			filled.Reasons = append(filled.Reasons, "no "+part.Fact)
		default:
			filled.Missing = cmp.Or(filled.Missing, part.Fact)
		}
		return part.Text
	})
	return filled
}

// Expand returns the text, with each fact replaced by what value gives for it.
func (t Template) Expand(value func(Part) string) string {
	if len(t) == 1 && t[0].Fact == "" {
		return t[0].Text
	}
	var text strings.Builder
	for _, part := range t {
		if part.Fact == "" {
			text.WriteString(part.Text)
		} else {
			text.WriteString(value(part))
		}
	}
	return text.String()
}

// Sample is a text of t's shape, for validating the literal parts.
func (t Template) Sample() string { return t.Expand(func(Part) string { return "1" }) }
