package configfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/parse/mesos"
)

func (l *loader) loadFile(path string, text []byte) {
	doc := l.gather(path, text)
	if l.undecoded || len(l.problems) > maxProblems {
		return // what was not decoded would be reported as missing
	}
	c := l.config
	l.limits(doc)
	top := config.Rule{Entries: l.entries(doc.keysDoc, nil)}
	if doc.AttachDetach.given() {
		top.Entries = append(top.Entries, attachDetach(l.boolean(doc.AttachDetach), config.FromFile, doc.AttachDetach.line.String()))
	}
	c.Rules = []config.Rule{top}
	for _, rule := range doc.Rules {
		c.Rules = append(c.Rules, l.rule(rule))
	}
	c.TakeOver, c.Publish = l.globs(doc.TakeOver), l.globs(doc.Publish)
	c.FeatureFiles = l.pathOf(doc.FeatureFiles)
	l.checkPublish(doc.Publish)
	l.attributes(doc.Attributes)
	l.inventory(doc.Inventory)
	checkLines := l.checks(doc)
	l.nfd(doc)

	l.checkCounts(checkLines)
	l.checkSharing(checkLines)
	l.checkFileTaints()
	l.checkReads()
	l.checkDependencies(checkLines)
}

func (l *loader) checkPublish(globs []scalar) {
	for _, glob := range globs {
		// A source is named before the first "-", or for the kernel's before the first ".".
		family, _, _ := strings.Cut(glob.value, "-")
		source := family
		if family == "kernel" {
			source, _, _ = strings.Cut(glob.value, ".")
		}
		if slices.Contains([]string{facts.Label, facts.Check, facts.Feature}, family) {
			l.failf(glob.line, "publish: %s-* facts cannot be published; give one a label with a rule", family)
		} else if _, err := facts.SourceOf(glob.value); err != nil && !strings.ContainsAny(source, "*?[") {
			l.failf(glob.line, "publish: %w", err)
		} else if err := facts.CheckName(glob.value); err != nil {
			l.failf(glob.line, "publish: %w", err)
		}
	}
}

func (l *loader) attributes(values map[string]scalar) {
	l.config.Attributes = map[string]facts.Fact{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		if err := mesos.CheckAttributes([]mesos.Item{{Name: name, Value: value.value}}, l.flags.AttributePrefix); err != nil {
			l.failf(value.line, "%w", err)
		} else if value.value == "" || strings.Contains(value.value, "${") {
			l.failf(value.line, "attribute %q needs a plain value", name)
		}
		l.config.Attributes["attribute-"+name] = facts.Fact{Value: value.value, Where: value.line.String()}
	}
}

func (l *loader) inventory(d inventoryDoc) {
	if !d.Self.given() {
		return
	}
	inventory := facts.InventoryFile{
		Path: cmp.Or(l.pathOf(d.File), l.pathOf(d.Self)), HostColumn: cmp.Or(d.HostColumn.value, "host"),
		IgnoreMissingRow: d.MissingRow.value == "ignore",
	}
	if inventory.Path == "" {
		l.failf(d.Self.line, "inventory needs a file")
	}
	if facts.ColumnName(inventory.HostColumn) == "" {
		l.failf(d.HostColumn.line, "hostColumn needs a Latin letter or a digit in it; rename the column")
	}
	if choices := []string{"hold", "ignore"}; d.MissingRow.given() && !slices.Contains(choices, d.MissingRow.value) {
		l.failf(d.MissingRow.line, "missingRow cannot be %q; %s", d.MissingRow.value, suggest.Hint(d.MissingRow.value, choices))
	}
	for _, column := range d.Required {
		name := facts.ColumnName(column.value)
		if name == "" {
			l.failf(column.line, "required: %q is not the name of a column", column.value)
		}
		inventory.Required = append(inventory.Required, name)
	}
	l.config.Inventory = inventory
}
