package configfile

import (
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
)

func (l *loader) scope(d scopeDoc, at scalar) config.Scope {
	scope := config.Scope{When: l.condition(d.When, "when"), Hosts: l.globs(d.Hosts)}
	for i, glob := range scope.Hosts {
		scope.Hosts[i] = strings.ToLower(glob)
	}
	if d.Hosts != nil && len(d.Hosts) == 0 {
		l.failf(at.line, "hosts is empty; list a host, or leave hosts out to match them all")
	}
	return scope
}

// condition returns nil if d is not given.
func (l *loader) condition(d whenDoc, field string) expr.Condition {
	parts := func(list []whenDoc) []expr.Condition {
		var conditions []expr.Condition
		for _, item := range list {
			if condition := l.condition(item, field); condition != nil {
				conditions = append(conditions, condition)
			}
		}
		return conditions
	}
	given := 0
	for _, list := range [][]whenDoc{d.Any, d.All, d.Not} {
		if list != nil {
			given++
		}
	}
	switch {
	case !d.Self.given():
		return nil
	case given == 0:
		return l.selector(d.Self, field)
	case given > 1:
		l.failf(d.Self.line, "%s: give just one of any, all and not; to join them, list them under all", field)
	case len(d.Any) > 0:
		return expr.Any(parts(d.Any))
	case len(d.All) > 0:
		return expr.All(parts(d.All))
	case len(d.Not) == 1:
		return expr.Not{Condition: expr.All(parts(d.Not))}
	default:
		l.failf(d.Self.line, "%s: any and all need at least one condition, and not needs exactly one", field)
	}
	return expr.All{}
}

func (l *loader) selector(s scalar, field string) expr.Condition {
	if strings.TrimSpace(s.value) == "" {
		l.failf(s.line, "%s is empty; leave it out to match every machine", field)
	}
	terms, err := expr.Parse(s.value)
	if err != nil {
		l.failf(s.line, "%s: %w", field, err)
	}
	for _, name := range terms.Facts() {
		if _, err := facts.SourceOf(name); err != nil {
			l.failf(s.line, "%s: %w", field, err)
		} else {
			l.use(name, field, s.line)
		}
	}
	return terms
}
