package rules_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
)

const (
	onGPU     = "matchFeatures: [{feature: pci.device, matchExpressions: {vendor: {op: In, value: [10de]}}}]"
	countGPUs = "{name: count, labels: {x.io/gpu: yes}, labelsTemplate: 'x.io/n={{ len .pci.device }}', " + onGPU + "}"
	taintGPUs = "{name: taint, taints: [{key: x.io/gpu, value: v, effect: NoSchedule}], " + onGPU + "}"
)

var (
	gpuCount = plan.Key{Kind: plan.Label, Name: "x.io/n"}
	gpuTaint = plan.Key{Kind: plan.Taint, Name: "x.io/gpu:NoSchedule"}
)

// configureNFD adds rules to a config. The first is at nfd.yaml:6.
func (w *world) configureNFD(text string, rules ...string) {
	w.t.Helper()
	file := "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: o}\nspec:\n  rules:\n  - " + strings.Join(rules, "\n  - ")
	if err := os.WriteFile(filepath.Join(filepath.Dir(w.flags.Config), "nfd.yaml"), []byte(file), 0o644); err != nil {
		w.t.Fatal(err)
	}
	w.configure("nfdRules: nfd.yaml\n" + text)
}

func (w *world) gpus(count int) {
	var devices facts.Elements
	for range count {
		devices.Instances = append(devices.Instances, map[string]string{"class": "0302", "vendor": "10de"})
	}
	w.Facts["pci"] = facts.Source{Name: "pci", Features: map[string]facts.Elements{"pci.device": devices}}
}

func gpuWorld(t *testing.T, text string, rules ...string) *world {
	t.Helper()
	w := newWorld(t, "")
	w.gpus(2)
	w.configureNFD(text, rules...)
	return w
}

func TestNodeFeatureRulesFollowTheHardware(t *testing.T) {
	w := gpuWorld(t, "", countGPUs)
	equal(t, plan.Change{Op: plan.Add, Key: gpuCount, To: "2", Source: "nfd/o/count", Why: "nfd.yaml:6 (pci.device matches)"}, w.change(gpuCount))
	w.wantLabels("x.io/gpu=yes", "x.io/n=2")
	w.gpus(1)
	w.wantLabels("x.io/gpu=yes", "x.io/n=1")
	w.breakSource("pci")
	w.wantNoWrite()
	w.gpus(0)
	equal(t, "nfd.yaml:6 no longer applies (no match in pci.device)", w.change(gpuCount).Why)
	w.wantLabels()
}

func TestNodeFeatureRulesComeBetweenFeatureFilesAndTheConfig(t *testing.T) {
	w := gpuWorld(t, "featureFiles: d\nlabels: {x.io/n: mine}\nrules: [{when: label-x.io/gpu=yes, labels: {seen: 1}}]", countGPUs)
	w.featureFile("f", "x.io/gpu=file")
	w.wantLabels("x.io/gpu=yes", "x.io/n=mine", "seen=1")
	w.gpus(0)
	w.wantLabels("x.io/gpu=file", "x.io/n=mine")
}

func TestNodeFeatureRulesLeaveAnotherWritersKey(t *testing.T) {
	w := gpuWorld(t, "", countGPUs)
	w.Node.Labels = map[string]string{"x.io/n": "theirs"}
	w.want(gpuCount, "theirs")
	w.configureNFD("takeOver: x.io/*", countGPUs)
	w.want(gpuCount, "2")
}

func TestABrokenNodeFeatureRuleHoldsExactlyItsKeys(t *testing.T) {
	for name, edit := range map[string][2]string{
		"an unknown op":         {"op: In", "op: Within"},
		"an unknown function":   {"len", "sha256sum"},
		"a misspelt template":   {"labelsTemplate", "labelTemplate"},
		"a misspelt name":       {"name:", "nme:"},
		"a template that fails": {".pci.device }}", ".usb.device }}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := gpuWorld(t, "", countGPUs, "{name: other, labels: {x.io/a: 1, x.io/b: 1}}")
			w.pass()
			w.gpus(3)
			w.configureNFD("", strings.Replace(countGPUs, edit[0], edit[1], 1), "{name: other, labels: {x.io/a: 2}}")
			w.wantLabels("x.io/gpu=yes", "x.io/n=2", "x.io/a=2")
			if why := w.change(gpuCount).Why; !strings.Contains(why, "nfd.yaml:6") {
				t.Errorf("the hold does not name the rule: %s", why)
			}
			w.configureNFD("", "{name: other}")
			w.wantLabels()
		})
	}
}

func TestMistakesThatOnlyAMachineShowsAreNamed(t *testing.T) {
	w := gpuWorld(t, "", "{name: a, labelsTemplate: bare, "+onGPU+"}", `{name: b, labelsTemplate: "kubernetes.io/a=1\nx.io/b=?\nx.io/c=1", `+onGPU+"}")
	w.wantLabels("x.io/c=1")
	want := []string{
		`rule "a" at nfd.yaml:6 failed: labelsTemplate: the line "bare" is not key=value; its keys are held`,
		`rule "b" at nfd.yaml:7 cannot set label "kubernetes.io/a": a NodeFeatureRule cannot set keys under kubernetes.io; 1 more of its keys are left out`,
	}
	equal(t, want, w.decide().RuleProblems)
	equal(t, want, rules.RuleProblems(w.Config, w.Facts))
}

func TestNodeFeatureRulesTaintOnlyIfAllowed(t *testing.T) {
	w := gpuWorld(t, "", taintGPUs)
	w.want(gpuTaint, gone)
	w.configureNFD("nfdTaints: true", taintGPUs)
	w.want(gpuTaint, "v")
	broken := strings.Replace(taintGPUs, "taints", "taint", 1)
	w.configureNFD("nfdTaints: true", broken)
	w.want(gpuTaint, "v")
	w.configureNFD("", broken)
	w.want(gpuTaint, gone)
}

func TestABudgetCapsTheTaintsOfNodeFeatureRules(t *testing.T) {
	w := gpuWorld(t, "nfdTaints: true\nnfdBudget: b\nbudgets: {b: {maxNodes: 1}}", taintGPUs)
	w.answers["b"] = caps.Full
	w.want(gpuTaint, gone)
	w.answers["b"] = granted
	w.want(gpuTaint, "v")
	w.breakSource("pci")
	w.wantNoWrite()
	equal(t, []string{"b"}, w.needs())
}

func TestNodeFeatureRulesWorkFromAReport(t *testing.T) {
	option := func(name, test string) string {
		return "{name: " + name + ", labels: {x.io/" + name + ": 1}, matchFeatures: [{feature: kernel.config, matchExpressions: {" + name + ": " + test + "}}]}"
	}
	running := []string{countGPUs, option("VFIO", "{op: In, value: [m]}"), option("XEN", "{op: DoesNotExist}")}
	w := gpuWorld(t, "", running...)
	options := facts.Elements{Attributes: map[string]string{"VFIO": "m", "KVM": "y"}}
	w.Facts["kernel-config"] = facts.Source{Name: "kernel-config", Features: map[string]facts.Elements{"kernel.config": options}}
	text, err := w.Facts.ForReport(w.Config.Demand()).MarshalJSON()
	if err == nil {
		err = w.Facts.UnmarshalJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}

	w.configureNFD("", append(running, option("KVM", "{op: DoesNotExist}"))...)
	w.wantLabels("x.io/gpu=yes", "x.io/n=2", "x.io/VFIO=1", "x.io/XEN=1")
	equal(t, plan.Held, w.change(plan.Key{Kind: plan.Label, Name: "x.io/KVM"}).Op)
}
