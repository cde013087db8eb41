package rules_test

import (
	"testing"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

func (w *world) featureFile(name string, labels ...string) {
	w.source(facts.Feature)
	w.Facts["feature/"+name] = facts.Source{Name: "feature/" + name, Labels: factsOf(labels)}
}

func TestPublish(t *testing.T) {
	for globs, want := range map[string][]string{
		"[]":                      nil,
		"[cpu-*]":                 {published + "cpu-cpuid.AVX2=true"},
		"[cpu-model.name]":        {published + "cpu-model.name=Xeon_R"},
		"['*-swap', kernel-*]":    {published + "memory-swap=true"},
		"['*']":                   {published + "cpu-cpuid.AVX2=true", published + "memory-swap=true"},
		"[kernel-config.NO_HZ_*]": nil,
	} {
		t.Run(globs, func(t *testing.T) {
			w := newWorld(t, "publish: "+globs)
			w.source("cpu", "cpu-cpuid.AVX2=true")
			w.Facts["cpu"].Facts["cpu-model.name"] = facts.Fact{Value: "Xeon(R)", Hidden: true}
			w.source("memory", "memory-swap=true")
			w.source("feature/a", "feature-x=true")
			w.wantLabels(want...)
		})
	}
}

func TestAnUnreadableSourceHoldsExactlyItsKeys(t *testing.T) {
	const text = `
labels: {a: "${pci-10de.count}", b: "${usb-ff_0001_0002.count}"}
rules:
- {when: pci-10de.count, labels: {c: 1}}
- {when: usb-ff_0001_0002.count, labels: {d: 1}}
- {when: "!pci-10de.count", labels: {e: 1}}
`
	w := newWorld(t, text+"publish: [pci-*, usb-*]")
	w.source("pci", "pci-10de.count=1")
	w.source("usb", "usb-ff_0001_0002.count=1")
	w.pass()

	w.breakSource("pci")
	w.wantNoWrite()
	equal(t, plan.Change{Op: plan.Held, Key: labelA, From: "1", Source: "config", Why: errUnreadable.Error()}, w.change(labelA))
	w.source("usb")
	w.wantLabels("a=1", "c=1", published+"pci-10de.count=1")

	w.configure(text) // what is no longer configured goes, readable or not
	w.wantLabels("a=1", "c=1")
	w.source("pci")
	w.wantLabels("e=1")
}

func TestAttributesFromTheFlagWinAndHold(t *testing.T) {
	const prefix = "attribute.example.com/"
	w := newWorld(t, "attributes: {rack: file, tier: file}\nlabels: {a: '${attribute-rack}'}")
	w.source("attribute", "attribute-rack=r 1", "attribute-ports=[1-5]")
	w.wantLabels(prefix+"rack=r_1", prefix+"ports=1-5", prefix+"tier=file", "a=r_1")
	w.breakSource("attribute")
	w.wantNoWrite()
	w.source("attribute")
	w.wantLabels(prefix+"rack=file", prefix+"tier=file", "a=file")
}

func TestABrokenFeatureFileHoldsOnlyItsOwnKeys(t *testing.T) {
	w := newWorld(t, "featureFiles: d")
	w.featureFile("1", "one=1", "shared=1")
	w.featureFile("2", "two=2", "shared=2")
	w.wantLabels("one=1", "two=2", "shared=2")

	w.breakSource("feature/2")
	w.featureFile("1", "shared=1")
	w.wantLabels("two=2", "shared=2")
	w.featureFile("3", "shared=3")
	w.wantLabels("two=2", "shared=3")
}

func TestAnUnreadableFeatureDirectoryHoldsOnlyItsFiles(t *testing.T) {
	w := newWorld(t, "featureFiles: d\nlabels: {a: 1}")
	w.featureFile("1", "one=1")
	w.pass()
	clear(w.Facts)
	w.breakSource("feature")
	w.configure("featureFiles: d")
	w.wantLabels("one=1")
}

func TestADeletedFeatureFileGivesWayToAnEarlierOne(t *testing.T) {
	w := newWorld(t, "featureFiles: d")
	w.featureFile("1", "shared=1")
	w.featureFile("2", "two=2", "shared=2")
	w.pass()
	delete(w.Facts, "feature/2")
	w.wantLabels("shared=1")
}

func TestCapacity(t *testing.T) {
	cpu, memory := plan.Key{Kind: plan.Resource, Name: "cpu"}, plan.Key{Kind: plan.Resource, Name: "memory"}
	w := newWorld(t, "")
	w.source("cpu", "cpu-count=8")
	w.source("memory", "memory-kib=1025")
	w.want(cpu, "8")
	w.want(memory, "1025Ki")

	w.flags.Resources = "cpus:6"
	w.configure("")
	w.breakSource("memory")
	w.want(cpu, "6")
	equal(t, plan.Held, w.change(memory).Op)

	w.Node.Status.NodeInfo.KubeletVersion = "v1.37.0"
	w.flags.Resources = "cpus:2;example.com/d:3"
	w.configure("")
	w.want(cpu, "6")
	w.want(plan.Key{Kind: plan.Resource, Name: "example.com/d"}, "3")
}

func TestAnEarlierFeatureFileDoesNotAnswerForOneInDoubt(t *testing.T) {
	const tier = published + "tier"
	w := newWorld(t, "featureFiles: d\nrules: [{when: feature-tier=gold, labels: {gold: 1}}]")
	for name, value := range map[string]string{"1": "bronze", "2": "gold"} {
		w.featureFile(name, tier+"="+value)
		source := w.Facts["feature/"+name]
		source.Facts = factsOf([]string{"feature-tier=" + value})
		w.Facts[source.Name] = source
	}
	w.wantLabels(tier+"=gold", "gold=1")
	w.breakSource("feature/2")
	w.wantNoWrite()
	w.featureFile("2")
	w.wantLabels(tier + "=bronze")
}
