package rules

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

// capacity matters only to a standalone Node; beside a kubelet it is dropped.
func (e *evaluation) capacity() {
	measured := func(name corev1.ResourceName, fact, unit string) {
		if f, ok, doubt := e.Facts.Lookup(fact); ok {
			e.desired.Set(plan.Key{Kind: plan.Resource, Name: string(name)}, plan.Want{Value: f.Value + unit, Why: fact})
		} else if doubt != "" {
			e.hold(plan.Key{Kind: plan.Resource, Name: string(name)}, doubt)
		}
	}
	measured(corev1.ResourceCPU, "cpu-count", "")
	measured(corev1.ResourceMemory, "memory-kib", "Ki")
	for name, q := range e.Config.Capacity {
		e.desired.Set(plan.Key{Kind: plan.Resource, Name: string(name)}, plan.Want{Value: q.String(), Source: config.FromFlags, Why: "--resources"})
	}
}

func (e *evaluation) publish() {
	if len(e.Config.Publish) == 0 {
		return
	}
	for _, source := range e.Facts {
		if source.Name == facts.Feature || strings.HasPrefix(source.Name, facts.Feature+"/") {
			continue
		}
		if doubt := source.Doubt(); doubt != "" {
			e.holdPublished(source.Name, doubt)
		}
		for name, fact := range source.Facts {
			if e.published(name, fact.Hidden) {
				e.label(facts.LabelPrefix+name, name, fact, source.Name, true)
			}
		}
	}
	for name, fact := range e.Config.Attributes {
		if _, overridden, doubt := e.Facts.Lookup(name); !overridden && doubt == "" && e.published(name, false) {
			e.label(facts.LabelPrefix+name, name, fact, facts.Attribute, true)
		}
	}
}

func (e *evaluation) holdPublished(source, doubt string) {
	for key, from := range e.record.Keys {
		if name, ok := strings.CutPrefix(key.Name, facts.LabelPrefix); ok && from == source && e.published(name, false) {
			e.hold(key, doubt)
		}
	}
}

func (e *evaluation) published(name string, hidden bool) bool {
	for _, glob := range e.Config.Publish {
		if glob == name {
			return true
		} else if hidden {
			continue
		}
		if ok, _ := path.Match(glob, name); ok {
			return true
		}
	}
	return false
}

func (e *evaluation) featureFiles() {
	for _, file := range e.Facts.Features() {
		if file.Name == facts.Feature {
			continue
		}
		e.holdFrom(file)
		for key, fact := range file.Labels {
			e.label(key, "", fact, file.Name, true)
		}
	}
	e.holdFrom(e.Facts[facts.Feature]) // last, since the file that is gone may have been the last
}

func (e *evaluation) attributes() {
	set := func(all map[string]facts.Fact, source string) {
		for name, fact := range all {
			e.label(e.Config.AttributePrefix+strings.TrimPrefix(name, "attribute-"), "", fact, source, false)
		}
	}
	set(e.Config.Attributes, config.FromFile)
	e.holdFrom(e.Facts[facts.Attribute])
	set(e.Facts[facts.Attribute].Facts, facts.Attribute)
}

// label wants a fact as a label. An optional one gives way if not all keys fit on the Node.
func (e *evaluation) label(key, name string, fact facts.Fact, source string, optional bool) {
	safe, why := labelSafe(fact.Value), cmp.Or(fact.Where, "fact "+name)
	if safe != fact.Value {
		why = fmt.Sprintf("%s, made label-safe from %q", why, fact.Value)
	}
	e.desired.Set(plan.Key{Kind: plan.Label, Name: key}, plan.Want{Value: safe, Source: source, Why: why, Optional: optional})
}

// holdFrom holds the keys that came from a source in doubt. Call it before
// setting those that the source still has.
func (e *evaluation) holdFrom(source facts.Source) {
	doubt := source.Doubt()
	if doubt == "" {
		return
	}
	for key, from := range e.record.Keys {
		// The feature directory answers for the files that it no longer lists.
		_, listed := e.Facts[from]
		if from == source.Name || !listed && strings.HasPrefix(from, source.Name+"/") {
			e.hold(key, doubt)
		}
	}
}
