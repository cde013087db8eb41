package configfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/internal/parse/nfdfile"
	"github.com/muster/muster/pkg/plan"
)

// nfdDoc has the fields of the file that name NodeFeatureRules.
type nfdDoc struct {
	NFDRules  []scalar `yaml:"nfdRules" doc:"Files, or globs, of node-feature-discovery's NodeFeatureRules."`
	NFDTaints scalar   `yaml:"nfdTaints" type:"boolean" doc:"Let NodeFeatureRules set taints. The default is false."`
	NFDBudget scalar   `yaml:"nfdBudget" doc:"The one of budgets that caps the taints of NodeFeatureRules."`
}

// nfd loads the NodeFeatureRules. The checks must have been loaded.
func (l *loader) nfd(doc *document) {
	l.config.NFD = config.NFD{Taints: l.boolean(doc.NFDTaints), Budget: l.namedBudget(doc.NFDBudget)}
	l.needs("nfdBudget", doc.NFDBudget, "nfdTaints", doc.NFDTaints)

	var objects []nfd.Object
	l.readParts(doc.NFDRules, "nfdRules", len(l.paths), func(path string, text []byte) { objects = append(objects, l.nfdFile(path, text)...) })
	sorting.Sort(objects, func(a, b nfd.Object) int { return strings.Compare(a.Name, b.Name) })
	uses := map[string]int{}
	for i, object := range objects {
		if i > 0 && objects[i-1].Name == object.Name {
			l.warnf(lineIn(object, object.Line), "NodeFeatureRule %q is also at %s; both run, where a cluster would keep one", object.Name, lineIn(objects[i-1], objects[i-1].Line))
		}
		for _, rule := range object.Rules {
			source := config.FromNFD + plan.LabelSafe(object.Name) + "/" + plan.LabelSafe(rule.Name)
			rule.Source, rule.Where = source, lineIn(object, rule.Line).String()
			if uses[source]++; uses[source] > 1 {
				rule.Source = fmt.Sprintf("%s#%d", source, uses[source])
			}
			l.reviewNFDRule(&rule, lineIn(object, rule.Line), doc.NFDTaints)
			l.config.NFD.Rules = append(l.config.NFD.Rules, rule)
		}
	}
}

func (l *loader) nfdFile(path string, text []byte) []nfd.Object {
	l.paths = append(l.paths, path)
	objects, warnings, failure := nfdfile.Parse(text, &l.values)
	if failure != nil {
		l.failf(config.Line{File: path, Number: failure.Line}, "%s", failure.Text)
	}
	for _, warning := range warnings {
		l.warnf(config.Line{File: path, Number: warning.Line}, "%s", warning.Text)
	}
	for i := range objects {
		objects[i].File = path
	}
	return objects
}

func lineIn(object nfd.Object, number int) config.Line {
	return config.Line{File: object.File, Number: number}
}

// reviewNFDRule holds a rule to the rest of the config, and takes its taints
// away unless they are allowed.
func (l *loader) reviewNFDRule(rule *nfd.Rule, line config.Line, optIn scalar) {
	if l.config.FeatureFiles == "" && rule.Demand.Sources()[facts.Feature] {
		l.warnf(line, "rule %q reads feature files, and featureFiles is not set", rule.Name)
	}
	isTaint := func(s nfd.Setting) bool { return s.Key.Kind == plan.Taint }
	if !l.config.NFD.Taints {
		if !optIn.given() && slices.ContainsFunc(rule.Keys, isTaint) {
			l.warnf(line, "rule %q: its taints are left out; set nfdTaints to true to allow them, or to false to say so", rule.Name)
		}
		rule.Keys = slices.DeleteFunc(rule.Keys, isTaint)
	}
	for _, s := range rule.Keys {
		if err := l.sharedTaint(s.Key); err != nil {
			l.failf(line, "rule %q: %w", rule.Name, err)
		}
	}
}
