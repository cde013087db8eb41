package config

import (
	"errors"
	"strings"

	"github.com/muster/muster/internal/facts"
)

// A Template is a value with facts to fill in.
type Template []Part

// A Part is literal text, or the name of a fact.
type Part struct{ Text, Fact string }

func literal(text string) Template { return Template{{Text: text}} }

// parseTemplate reads text with ${fact} in it. "$${" stands for "${".
func parseTemplate(text string) (Template, error) {
	var t Template
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return append(t, Part{Text: text}), nil
		}
		if strings.HasSuffix(before, "$") {
			t, text = append(t, Part{Text: before + "{"}), after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed {
			return nil, errors.New(`"${" is not closed; write "$${" for the text itself`)
		}
		name = strings.TrimSpace(name)
		if _, err := facts.SourceOf(name); err != nil {
			return nil, err
		}
		t, text = append(t, Part{Text: before}, Part{Fact: name}), rest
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

// Fill returns the text, with each fact replaced by its value.
func (t Template) Fill(value func(fact string) string) string {
	if len(t) == 1 {
		return t[0].Text
	}
	var text strings.Builder
	for _, part := range t {
		if text.WriteString(part.Text); part.Fact != "" {
			text.WriteString(value(part.Fact))
		}
	}
	return text.String()
}

// sample is a value of t's shape, for validating the literal parts.
func (t Template) sample() string { return t.Fill(func(string) string { return "1" }) }
