package rules_test

import (
	"testing"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

var (
	labelA = plan.Key{Kind: plan.Label, Name: "a"}
	taintK = plan.Key{Kind: plan.Taint, Name: "k:NoSchedule"}
)

func TestWhichRulesMatch(t *testing.T) {
	const yes, no, held = plan.Add, plan.Op(""), plan.Held
	for rule, want := range map[string]plan.Op{
		"when: pci-0302_10de.present":                   yes,
		"when: pci-0302_1002.present":                   no,
		"when: '!pci-0302_1002.present'":                yes,
		"when: pci-0302_10de.present, memory-gib > 255": yes,
		"when: pci-0302_10de.present, memory-gib > 256": no,
		"when: memory-gib < 1000":                       yes,
		"when: inventory-floor < 0":                     yes,
		"when: inventory-model > 1":                     no,
		"when: inventory-model = R750_xa":               yes,
		"when: inventory-model in (R650, R750_xa)":      yes,
		"when: inventory-rack != r1":                    yes,
		"when: inventory-rack notin (r1)":               yes,
		"when: attribute-tier = batch":                  yes,
		"when: label-example.com/pool = blue":           yes,
		"when: label-example.com/pool = red":            no,

		"when: usb-ff_0001_0002.present":                   held,
		"when: '!usb-ff_0001_0002.present'":                held,
		"when: usb-ff_0001_0002.present, memory-gib > 1":   held,
		"when: usb-ff_0001_0002.present, memory-gib > 999": no,

		"hosts: [gpu-1]":                                   yes,
		"hosts: [cpu-*, 'GPU-?']":                          yes,
		"hosts: ['*.example.com']":                         yes,
		"hosts: [gpu]":                                     no,
		"hosts: [gpu-*]\n  when: memory-gib > 999":         no,
		"hosts: [cpu-*]\n  when: usb-ff_0001_0002.present": no,
	} {
		t.Run(rule, func(t *testing.T) {
			w := newWorld(t, "inventory: i.csv\nattributes: {tier: batch}\nrules:\n- labels: {a: b}\n  "+rule)
			w.source("pci", "pci-0302_10de.present=true")
			w.source("memory", "memory-gib=256")
			w.source("inventory", "inventory-floor=-1", "inventory-model=R750 (xa)")
			w.breakSource("usb")
			w.Node.Labels = map[string]string{"example.com/pool": "blue"}
			equal(t, want, w.change(labelA).Op)
		})
	}
}

func (w *world) change(key plan.Key) plan.Change {
	p := w.plan()
	for _, c := range append(p.Changes, p.Skipped...) {
		if c.Key == key {
			return c
		}
	}
	return plan.Change{}
}

func TestFactsFillValues(t *testing.T) {
	w := newWorld(t, `
labels: {a: "${dmi-product_name}", b: "x-${dmi-product_sku}"}
annotations: {a: "${dmi-product_name}"}
taints: ["k=${dmi-product_name}:NoSchedule"]
resources: {example.com/n: "${cpu-count}"}`)
	w.source("dmi", "dmi-product_name=Standard PC (Q35)")
	w.source("cpu", "cpu-count=8")
	w.wantLabels("a=Standard_PC_Q35")
	w.want(taintK, "Standard_PC_Q35")
	w.want(plan.Key{Kind: plan.Annotation, Name: "a"}, "Standard PC (Q35)")
	w.want(plan.Key{Kind: plan.Resource, Name: "example.com/n"}, "8")

	w.source("dmi")
	w.wantLabels()
	w.want(taintK, gone)
}

func TestAChangeNamesItsLineAndItsFacts(t *testing.T) {
	w := newWorld(t, "inventory: i.csv\nrules:\n- when: memory-gib > 1, !memory-swap\n  labels: {a: '${inventory-rack}'}")
	w.source("memory", "memory-gib=2")
	w.Facts["inventory"] = facts.Source{Name: "inventory", Facts: map[string]facts.Fact{"inventory-rack": {Value: "r 1", Where: "i.csv:14"}}}
	equal(t, `muster.yaml:5 (memory-gib=2, no memory-swap, inventory-rack="r 1" from i.csv:14), made label-safe`, w.change(labelA).Why)
}

func TestTheLaterWins(t *testing.T) {
	const text = `
labels: {a: top}
rules:
- {when: memory-swap, labels: {a: first}}
- {labels: {a: "${dmi-board_name}"}}`
	w := newWorld(t, text)
	w.wantLabels("a=top")
	w.source("memory", "memory-swap=true")
	w.wantLabels("a=first")
	w.source("dmi", "dmi-board_name=second")
	w.wantLabels("a=second")

	w.breakSource("dmi") // the rule in doubt outranks the earlier ones
	w.wantNoWrite()
	w.breakSource("memory") // and is outranked by a later one
	w.source("dmi", "dmi-board_name=new")
	w.wantLabels("a=new")

	w.flags.Labels = []string{"a=flag"}
	w.configure(text)
	w.wantLabels("a=flag")
}

func TestRulesSeeLabelsAsTheyAreAboutToBe(t *testing.T) {
	w := newWorld(t, "labels: {c: '${label-b}', b: '${label-a}', a: x}")
	w.wantLabels("a=x", "b=x", "c=x")
	delete(w.Node.Labels, "a")
	equal(t, 1, len(w.plan().Changes))
	w.configure("labels: {c: '${label-b}', b: '${label-a}'}")
	w.Node.Labels["a"] = "x"
	w.wantLabels()
}

func TestANewNodeIsCreatedComplete(t *testing.T) {
	w := newWorld(t, `
inventory: i.csv
rules:
- {when: "!inventory-rack", labels: {a: x}}
- {when: "!attribute-rack", labels: {b: x}}
- {when: label-kubernetes.io/os=linux, labels: {c: x}}`)
	w.source("inventory")
	w.deleteNode()
	w.wantLabels("a=x", "b=x", "c=x")
}

func TestAttachDetachIsLeftAloneUnlessSet(t *testing.T) {
	w := newWorld(t, "controllerManagedAttachDetach: true")
	w.want(plan.AttachDetach, "true")
	w.configure("")
	w.want(plan.AttachDetach, "true")
	w.configure("controllerManagedAttachDetach: false")
	w.want(plan.AttachDetach, gone)
}
