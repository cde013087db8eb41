package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

func TestAPlanSaysWhichTermDecided(t *testing.T) {
	w := newWorld(t, "rules:\n- when: {any: [cpu-count >= 64, {not: kernel-version.full < 6.9}]}\n  labels: {a: b}")
	w.source("cpu", "cpu-count=8")
	w.source("kernel-version", "kernel-version.full=6.10.1-amd64")
	equal(t, "muster.yaml:4 (kernel-version.full=6.10.1-amd64)", w.change(labelA).Why)
	w.pass()
	w.source("kernel-version", "kernel-version.full=5.15.0")
	equal(t, "muster.yaml:4 no longer applies (cpu-count=8, kernel-version.full=5.15.0)", w.change(labelA).Why)
	w.wantLabels()
}

func TestADefaultIsForAMissingFactAndNotAnUnreadableOne(t *testing.T) {
	w := newWorld(t, "labels: {a: '${pci-10de.count:-0}'}")
	w.source("pci")
	w.wantLabels("a=0")
	w.source("pci", "pci-10de.count=8")
	w.wantLabels("a=8")
	w.breakSource("pci")
	w.wantNoWrite()
}

func TestAFactInAKeyMovesHoldsAndRemovesItsLabel(t *testing.T) {
	w := newWorld(t, "inventory: i.csv\nlabels: {'role.example.com/${inventory-role}': '', a: '${label-role.example.com/web_1:-none}'}")
	w.source("inventory", "inventory-role=web 1")
	w.wantLabels("role.example.com/web_1=", "a=")
	w.breakSource("inventory")
	w.wantNoWrite()
	w.source("inventory", "inventory-role=db")
	w.wantLabels("role.example.com/db=", "a=none")
	w.source("inventory")
	w.wantLabels("a=none")
}

func TestTextIsNeverWrittenAsAnEmptyValue(t *testing.T) {
	w := newWorld(t, "inventory: i.csv\npublish: inventory-site\nlabels: {a: '${inventory-site}'}")
	w.source("inventory", "inventory-site=北京")
	w.wantLabels()
	equal(t, plan.Refused, w.change(labelA).Op)
	if why := w.change(labelA).Why; !strings.Contains(why, "北京") {
		t.Errorf("the refusal does not name the text: %s", why)
	}
}

func TestARuleReadsAnotherWritersLabelUnlessItIsTakenOver(t *testing.T) {
	for takeOver, want := range map[string]string{"[]": "theirs", "[a]": "ours"} {
		w := newWorld(t, "labels: {a: ours, b: '${label-a}'}\ntakeOver: "+takeOver)
		w.Node.Labels = map[string]string{"a": "theirs"}
		w.wantLabels("a="+want, "b="+want)
	}
}

func chain(length int) string {
	var text strings.Builder
	text.WriteString("labels: {l0: x}\nrules:\n")
	for i := length; i > 0; i-- {
		fmt.Fprintf(&text, "- {when: label-l%d, labels: {l%d: x}}\n", i-1, i)
	}
	return text.String()
}

func TestAChainOfRulesCostsItsLength(t *testing.T) {
	allocations := func(length int) float64 {
		w := newWorld(t, chain(length))
		equal(t, length+1, len(w.plan().Changes))
		return testing.AllocsPerRun(1, func() { w.decide() })
	}
	if short, long := allocations(50), allocations(500); long > 15*short {
		t.Errorf("50 rules take %v allocations, and 500 take %v", short, long)
	}
}

const gpuCheck = `checks: [{name: a, when: pci-10de.present, file: /a, condition: Healthy, taint: 'k=a:NoSchedule'}]
rules: [{when: "!check-a", labels: {down: 1}}, {when: check-a, labels: {up: 1}}]`

func TestACheckThatDoesNotApplyHasNoKeysAndNoProbe(t *testing.T) {
	w := newWorld(t, gpuCheck)
	w.source("pci", "pci-10de.present=true")
	w.verdict("a", check.Failing, "")
	w.want(taintK, "a")
	equal(t, 1, len(w.decide().Probes))

	w.breakSource("pci")
	w.verdict("a", check.Passing, "")
	w.wantNoWrite()

	w.source("pci")
	w.wantLabels()
	w.want(taintK, gone)
	w.want(healthy, gone)
	equal(t, 0, len(w.decide().Probes))
	equal(t, health.NotApplicable, w.decide().Checks[0].State)
}

func TestACheckOnALabelWaitsForTheNode(t *testing.T) {
	w := newWorld(t, "checks: [{name: a, when: '!label-pool', file: /a}]")
	w.deleteNode()
	w.Unseen = true
	equal(t, check.Undecided, w.decide().Checks[0].State)
	equal(t, 0, len(w.decide().Probes))
}

func TestExpectFollowsTheFacts(t *testing.T) {
	w := newWorld(t, "inventory: i.csv\nchecks: [{name: a, expect: 'pci-10de.count = ${inventory-gpus}', condition: Healthy, taint: 'k=a:NoSchedule'}]")
	w.source("inventory", "inventory-gpus=8")
	w.source("pci", "pci-10de.count=8")
	w.want(healthy, "True")
	w.source("pci", "pci-10de.count=7")
	w.wantCondition(healthy, "False", "AFailed", "pci-10de.count=7, inventory-gpus=8")
	w.breakSource("inventory")
	w.want(healthy, "Unknown")
	w.want(taintK, "a")
}
