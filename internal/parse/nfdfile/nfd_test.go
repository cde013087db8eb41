package nfdfile

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/internal/parse/yamlfile"
)

const header = "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: test}\nspec:\n  rules:\n"

// A machine has two GPUs and a network card, and cannot read its USB bus.
type machine struct{ facts.Set }

func (machine) Elements(feature string) (facts.Elements, bool, string) {
	if feature == "usb.device" || feature == "system.dmiid" {
		return facts.Elements{}, false, "unreadable"
	}
	gpu := map[string]string{"class": "0302", "vendor": "10de"}
	e, found := map[string]facts.Elements{
		"pci.device":          {Instances: []map[string]string{gpu, {"class": "0200", "vendor": "15b3"}, gpu}},
		"kernel.version":      {Attributes: map[string]string{"major": "6", "full": "6.1.0+deb"}},
		"system.osrelease":    {Attributes: map[string]string{"VERSION_ID.major": "12"}},
		"kernel.loadedmodule": {Flags: map[string]bool{"kvm": true, "kvm_amd": true, "xfs": true}},
	}[feature]
	return e, found, ""
}

var terms = strings.NewReplacer(
	"GPU", "{feature: pci.device, matchExpressions: {vendor: {op: In, value: [10de]}, class: {op: In, value: 0302}}}",
	"NIC", "{feature: pci.device, matchExpressions: {vendor: {op: In, value: [15b3]}}}",
	"NONE", "{feature: pci.device, matchExpressions: {vendor: {op: In, value: [ffff]}}}",
	"USB", "{feature: usb.device, matchExpressions: {}}",
	"SEES(", "matchFeatures: [{feature: rule.matched, matchExpressions: {", ")SEEN", "}}]",
)

// ask returns what a file's rules ask for. A key that is held ends in "?", and one that is dropped in "!".
func ask(objects []nfd.Object) string {
	var rules []nfd.Rule
	for _, object := range objects {
		rules = append(rules, object.Rules...)
	}
	var words []string
	for _, o := range nfd.Evaluate(rules, machine{}) {
		for _, s := range o.Settings {
			words = append(words, strings.TrimPrefix(s.Key.Name, facts.LabelPrefix)+map[bool]string{true: "=" + s.Value, false: "?"}[s.Doubt == ""])
		}
		for _, s := range o.Dropped {
			words = append(words, strings.TrimPrefix(s.Key.Name, facts.LabelPrefix)+"!")
		}
		if o.Doubt != "" && o.Rule.LabelsTemplate != nil {
			words = append(words, "template?")
		}
	}
	return strings.Join(words, " ")
}

var ruleTests = map[string]struct{ rules, want string }{
	"no terms": {"{labels: {a: 1}, labelsTemplate: b=1}", "a=1"},
	"every kind of key": {
		"{labels: {a: true}, annotations: {b: '@x.y.z'}, extendedResources: {x.io/c: 2}, taints: [{key: x.io/d, value: e, effect: NoSchedule}], vars: {f: g}}",
		"a=true b=@x.y.z x.io/c=2 x.io/d:NoSchedule=e",
	},
	"terms pick their own devices": {"{labels: {a: 1}, matchFeatures: [GPU, NIC]} | {labels: {b: 1}, matchFeatures: [GPU, NONE]}", "a=1"},
	"matchAny": {
		"{labels: {a: 1}, matchAny: [{matchFeatures: [NONE]}, {matchFeatures: [NIC]}]} | {labels: {b: 1}, matchAny: [{matchFeatures: [NONE]}], matchFeatures: [GPU]}",
		"a=1",
	},
	"a feature in any case":  {"{labelsTemplate: 'n={{ len .PCI.Device }}', matchFeatures: [{feature: PCI.Device, matchExpressions: {}}]}", "n=3"},
	"a feature that is none": {"{labels: {a: 1}, matchFeatures: [{feature: cpu.sst, matchExpressions: {a: {op: DoesNotExist}}}]}", ""},
	"a run for each group": {
		`{labelsTemplate: "v{{ (first .pci.device).vendor }}={{ len .pci.device }}\nlast={{ len .pci.device }}", ` +
			"matchAny: [{matchFeatures: [GPU]}, {matchFeatures: [NONE]}], matchFeatures: [NIC, GPU]}",
		"last=3 v10de=2 v15b3=3",
	},
	"matchName": {
		`{labelsTemplate: "{{ range .kernel.loadedmodule }} {{ .Name }}=\n{{ end }}", matchFeatures: [{feature: kernel.loadedmodule, matchName: {op: InRegexp, value: [^kvm]}}]}`,
		"kvm= kvm_amd=",
	},
	"static beats template": {"{labels: {a: 1}, labelsTemplate: a=2, matchFeatures: [GPU]}", "a=1"},
	"back-references": {
		"{labels: {early: 1}, SEES(n: {op: Exists})SEEN} | {labels: {a: '@kernel.version.major'}, varsTemplate: 'n={{ len .pci.device }}', matchFeatures: [GPU]} | " +
			"{labels: {b: 1}, SEES(n: {op: Gt, value: [1]}, a: {op: In, value: ['@kernel.version.major']})SEEN}",
		"a=6 b=1",
	},
	"references": {
		"{labels: {a: '@system.osrelease.VERSION_ID.major', b: '@kernel.version.none', c: '@rule.matched.later', d: '@kernel.version.full', e: '@system.dmiid.x'}} | {vars: {later: 1}}",
		"a=12 c=1 e? d!",
	},
	"bad keys go singly": {
		`{labelsTemplate: "a=b c\nnode-role.kubernetes.io/x=\nprofile.node.kubernetes.io/x=\nb=@kernel.version.major", matchFeatures: [GPU]}`,
		"b=6 profile.node.kubernetes.io/x= a! node-role.kubernetes.io/x!",
	},

	"an unreadable source": {"{labels: {a: 1}, labelsTemplate: b=1, matchFeatures: [USB]} | {labels: {c: 1}, matchFeatures: [USB, NONE]}", "a? template?"},
	"a count that may be short": {
		"{labels: {a: 1}, labelsTemplate: 'n={{ len . }}', matchAny: [{matchFeatures: [GPU]}, {matchFeatures: [USB]}]}", "a=1 template?",
	},
	"doubt is passed on": {
		"{vars: {sure: 1, both: 1}} | {vars: {usb: 1, both: 2}, varsTemplate: 'made-{{ 1 }}=1', matchFeatures: [USB]} | {labels: {a: 1}, SEES(usb: {op: DoesNotExist})SEEN} | " +
			"{labels: {b: 1}, SEES(both: {op: In, value: [1]})SEEN} | {labels: {c: 1}, SEES(made-1: {op: Exists})SEEN} | {labels: {d: 1}, SEES(a: {op: Exists})SEEN} | " +
			"{labels: {e: 1}, SEES(sure: {op: Exists}, other: {op: DoesNotExist})SEEN} | {vars: {usb: 1}} | {labels: {f: 1}, SEES(usb: {op: Exists})SEEN}",
		"a? b? c? d? e=1 f=1",
	},
	"resources under the default prefix": {"{extendedResources: {a: 1, x.feature.node.kubernetes.io/b: 2, kubernetes.io/c: 3}}", "a=1 x.feature.node.kubernetes.io/b=2"},
	"a name with its prefix wins": {
		"{labels: {z: bare, feature.node.kubernetes.io/z: full, y: bare, feature.node.kubernetes.io/x: full}, matchFeatures: [GPU], " +
			`labelsTemplate: "feature.node.kubernetes.io/y=full\nx=bare\nw=bare\nfeature.node.kubernetes.io/w=full"}`,
		"w=full y=full x=full z=full",
	},
	"a version of one number": {"{labels: {a: 1}, matchFeatures: [{feature: kernel.version, matchExpressions: {full: {op: Lt, type: version, value: v7}}}]}", "a=1"},
	"a key of muster's own":   {"{labelsTemplate: muster.internal/standalone=true, matchFeatures: [GPU]}", "muster.internal/standalone!"},
	"an invalid rule":         {"{labels: {a: 1}, matchFeature: [NONE]} | {labels: {b: 1}} | {labels: {c: 1}, SEES(a: {op: Exists})SEEN}", "a? b=1 c?"},
	"a template that fails":   {"{labels: {a: 1}, labelsTemplate: no value, matchFeatures: [GPU]} | {labels: {b: 1}}", "a? template? b=1"},
	"a template with no end": {
		"{labelsTemplate: '{{ range 999999999 }}{{ end }}', matchFeatures: [GPU]} | {labelsTemplate: a=1, matchFeatures: [GPU]}", "template? a=1",
	},
}

func fileOf(rules string) string {
	return header + "  - " + strings.ReplaceAll(terms.Replace(rules), " | ", "\n  - ") + "\n"
}

func TestRules(t *testing.T) {
	for name, tc := range ruleTests {
		objects, _, failure := Parse([]byte(fileOf(tc.rules)), new(yamlfile.Budget))
		if got := ask(objects); got != tc.want || failure != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, failure, tc.want)
		}
	}
}

func TestMistakesInARuleAreWarnings(t *testing.T) {
	expression := func(text string) string {
		return "matchFeatures: [{feature: pci.device, matchExpressions: {class: " + text + "}}]"
	}
	const held = "it cannot run, so its keys are held: "
	for field, want := range map[string]string{
		"matchFeature: []":                             "7: " + held + `unknown field "matchFeature"; did you mean "matchFeatures"?`,
		"matchFeatures: [{}]":                          "7: " + held + "matchFeatures: a term has no feature",
		"matchAny: [{}]":                               "7: " + held + "matchAny: an entry has no matchFeatures",
		expression("[a]"):                              "7: " + held + `"class": expected an op and its values`,
		expression("{op: in, value: [a]}"):             "7: " + held + `"class": unknown op "in"; did you mean "In"?`,
		expression("{op: In, values: [a]}"):            "7: " + held + `unknown field "values"`,
		expression("{op: Gt, value: 1, type: semver}"): "7: " + held + `"class": type "semver" is not version`,
		"labels: {a: 1, a: 2}":                         "7: " + held + `"a" is given twice`,
		"labelsTemplate: {{ len . }}":                  "7: " + held + "labelsTemplate: expected one value",
		"varsTemplate: |\n      a=1\n      {{ env }}":  "9: " + held + `varsTemplate: muster has no function "env"`,
		"labelsTemplate: a=1":                          "7: labelsTemplate has no effect without matchFeatures",
		"matchFeatures: [{feature: pci.devices}]":      `7: no machine has the feature "pci.devices"; did you mean "pci.device"?`,
		"labels:\n      a: b\n      c: d e":            `9: label "feature.node.kubernetes.io/c" is left out`,
		"labels: {a: '@kernel.version'}":               `7: label "feature.node.kubernetes.io/a" is left out`,
		"labels: {topology.kubernetes.io/zone: a}":     `7: label "topology.kubernetes.io/zone" is left out: a NodeFeatureRule cannot set keys under`,
		"taints: [{key: a, effect: NoSchedule}]":       `7: taint "a:NoSchedule" is left out: it needs a domain`,
		"extendedResources: {x.io/a: many}":            `7: resource "x.io/a" is left out`,

		"matchFeatures: [{feature: pci.device, matchExpressions: {vendr: {op: Exists}}}]": `7: pci.device has no element "vendr" on any machine; did you mean "vendor"?`,
		"labels: {a: '@kernel.version.Major'}":                                            `7: kernel.version has no element "Major" on any machine; did you mean "major"?`,

		"annotations: {a: " + strings.Repeat("x", 1025) + "}": `7: annotation "feature.node.kubernetes.io/a" is left out: its value is longer`,
	} {
		objects, warnings, failure := Parse([]byte(header+"  - name: r\n    "+field+"\n"), new(yamlfile.Budget))
		if failure != nil || len(warnings) != 1 {
			t.Errorf("%s: got %v and %v", field, warnings, failure)
			continue
		}
		got := fmt.Sprintf("%d: %s", warnings[0].Line, strings.TrimPrefix(warnings[0].Text, `rule "r": `))
		if !strings.HasPrefix(got, want) || (objects[0].Rules[0].Invalid != "") != strings.Contains(want, held) {
			t.Errorf("%s\ngot  %s\nwant %s", field, got, want)
		}
	}
}

func TestEveryFormOfFileGivesTheSameRules(t *testing.T) {
	one := header + "  - name: r\n    matchFeatures: [" + terms.Replace("GPU") + "]\n    labelsTemplate: |\n      a={{ len .pci.device }}\n      b=1\n"
	two := fileOf("{labels: {c: 1}}")
	item := func(text string) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
	}
	for name, text := range map[string]string{
		"documents":   "---\n# none\n---\n" + one + "---\n" + two + "---\n",
		"kubectl":     "apiVersion: v1\nitems:\n" + item(one) + item(two+"status: {}") + "kind: List\nmetadata: {resourceVersion: ''}\n",
		"OpenShift":   strings.ReplaceAll(one+"---\n"+two, "nfd.k8s-sigs.io", "nfd.openshift.io"),
		"Windows":     strings.ReplaceAll(one+"---\n"+two, "\n", "\r\n"),
		"other kinds": one + "---\napiVersion: v1\nkind: Namespace\n---\n" + two,
		"JSON":        one + `---` + "\n" + `{"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule", "spec": {"rules": [{"labels": {"c": "1"}}]}}`,
		"anchors":     one + "  - &r {labels: {c: 1}, matchFeatures: [" + terms.Replace("NONE") + "]}\n  - {<<: *r, matchFeatures: []}\n",
	} {
		objects, _, failure := Parse([]byte(text), new(yamlfile.Budget))
		if diff := gocmp.Diff("a=2 b=1 c=1", ask(objects)); diff != "" || failure != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, failure, diff)
		}
	}
	if objects, _, failure := Parse([]byte("apiVersion: v1\nitems: []\nkind: List\n"), new(yamlfile.Budget)); objects != nil || failure != nil {
		t.Errorf("a cluster with no rules: got %v, %v", objects, failure)
	}
}

var badFiles = map[string]string{
	"# nothing":                 "line 1: the file is empty",
	header + "  - name: [":      "not valid YAML",
	header:                      "has no spec.rules",
	header + "  rule: []":       `line 6: unknown field "rule"`,
	"- name: r":                 "expected a mapping",
	"apiVersion: v1\nitems: []": "kind is missing",
	"kind: List":                "has no items",
	"kind: NodeFeatureRule":     "is not nfd.k8s-sigs.io/v1alpha1",
	"kind: list\nitems: []":     `kind "list" has items, and is not List`,
	"```yaml\n" + header:        "which are Markdown",
	"a:\u00a0b\nc: d":           "non-breaking space",
	"&a [*a]":                   "more than the limit",
	strings.Replace(header, "Rule", "Rules", 1): `kind "NodeFeatureRules" is not`,
}

func TestAFileWhoseRulesCannotBeToldIsRefused(t *testing.T) {
	for text, want := range badFiles {
		if objects, _, failure := Parse([]byte(text), new(yamlfile.Budget)); failure == nil || objects != nil || !strings.Contains(failure.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, failure, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tc := range ruleTests {
		f.Add(fileOf(tc.rules))
	}
	for text := range badFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		objects, _, _ := Parse([]byte(text), new(yamlfile.Budget))
		if first, second := ask(objects), ask(objects); first != second {
			t.Errorf("two runs differ: %q and %q", first, second)
		}
		for _, object := range objects {
			for _, o := range nfd.Evaluate(object.Rules, machine{}) {
				for _, s := range o.Settings {
					if err := cmp.Or(s.Validate(), s.Key.Validate(s.Value)); err != nil && s.Doubt == "" {
						t.Errorf("%v: %v", s, err)
					}
				}
			}
		}
	})
}

func TestWhatNoRuleMayDoFailsItsFile(t *testing.T) {
	patterns := strings.Repeat("'a{999}', ", 400)
	for rule, want := range map[string]string{
		"{annotations: {muster.internal/pause: x}}":                                                      "muster itself reads this key",
		"{matchFeatures: [{feature: pci.device, matchName: {op: InRegexp, value: [" + patterns + "]}}]}": "more regular expressions",
	} {
		if _, _, failure := Parse([]byte(fileOf(rule)), new(yamlfile.Budget)); failure == nil || !strings.Contains(failure.Text, want) {
			t.Errorf("got %v, want %q", failure, want)
		}
	}
}

func TestTemplatesShareOneLimitOnKeys(t *testing.T) {
	const rule = `{labelsTemplate: "{{ range $i := 1000 }}k{{ $i }}=v\n{{ end }}", matchFeatures: [GPU]}`
	objects, _, _ := Parse([]byte(fileOf(strings.Repeat(rule+" | ", 5)+rule)), new(yamlfile.Budget))
	problems := nfd.Problems(nfd.Evaluate(objects[0].Rules, machine{}))
	if len(problems) != 1 || !strings.Contains(problems[0], "limit of 5000 keys") {
		t.Errorf("got %q", problems)
	}
}
