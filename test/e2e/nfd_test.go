package e2e_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/test/hosttree"
	"github.com/muster/muster/test/rig"
)

// cardRules is as `kubectl get nodefeaturerules -o yaml` prints it.
const cardRules = `apiVersion: v1
items:
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeatureRule
  metadata:
    creationTimestamp: "2026-01-05T09:00:00Z"
    name: cards
    resourceVersion: "812"
  spec:
    rules:
    - labelsTemplate: example.com/cards={{ len .pci.device }}
      matchFeatures:
      - feature: pci.device
        matchExpressions:
          vendor:
            op: In
            value:
            - 10de
      name: find
      vars:
        card: "true"
    - annotations:
        example.com/note: has cards
      extendedResources:
        bare: "2"
        example.com/kernel: '@kernel.version.major'
      labels:
        tier: gold
      matchFeatures:
      - feature: rule.matched
        matchExpressions:
          card:
            op: IsTrue
      name: use
      taints:
      - effect: NoSchedule
        key: example.com/cards
kind: List
metadata:
  resourceVersion: ""
`

// gpuMachine has eight cards, and a Node that a kubelet made.
func gpuMachine(t *testing.T, name, config string) *rig.Machine {
	t.Helper()
	m := rig.Shared(t).Machine(name, config)
	rig.Must(t, errors.Join(hosttree.Base(m.Path("root")), hosttree.ManyPCI(m.Path("root"), 0, 8, "0302", "10de", "2330")))
	m.Create()
	return m
}

func TestNodeFeatureRulesLabelANodeAndReloadLive(t *testing.T) {
	const tier, taint = "label feature.node.kubernetes.io/tier", "taint example.com/cards:NoSchedule"
	m := gpuMachine(t, "nfd-rules", "nfdRules: [nfd/*.yaml]")
	m.Write("nfd/cards.yaml", cardRules)
	a := m.Start()
	m.Await("label example.com/cards=8", tier+"=gold", "annotation example.com/note=has cards", "resource example.com/kernel=6", "resource feature.node.kubernetes.io/bare=2", "no "+taint)
	m.Configure("nfdRules: [nfd/*.yaml]\nnfdTaints: true")
	m.Await(taint)

	// The broken rule holds its keys, and those of the rule that reads it.
	end := m.Always("label example.com/cards=8", tier+"=gold", taint)
	m.Write("nfd/cards.yaml", strings.NewReplacer("len", "sha1sum", "gold", "tin").Replace(cardRules))
	const problem = `cards.yaml:11: rule "find": it cannot run`
	a.AwaitLog(`cards.yaml:11: rule \"find\": it cannot run`)
	m.Do("plan").Expect(0, problem, "? label example.com/cards held")
	m.Muster("validate", "--strict", m.Path("config.yaml")).Expect(1, problem)

	m.Write("nfd/cards.yaml", strings.Replace(cardRules, "len .pci", "len .usb", 1))
	a.AwaitLog("at cards.yaml:11 failed")
	m.Do("plan").Expect(0, `rule "find" at cards.yaml:11 failed`)

	m.Write("nfd/cards.yaml", "items: [")
	m.AwaitEvents("ConfigInvalid", 1)
	end()

	m.Write("nfd/cards.yaml", "\ufeff"+strings.NewReplacer("\n", "\r\n", "gold", "silver").Replace(cardRules))
	m.Await("label example.com/cards=8", tier+"=silver")
	m.Write("nfd/later.yaml", strings.NewReplacer("name: cards", "name: later", "gold", "bronze").Replace(cardRules))
	m.Await(tier + "=bronze")
	m.Remove("nfd/cards.yaml")
	m.Remove("nfd/later.yaml")
	m.Await("no label example.com/cards", "no "+tier, "no annotation example.com/note", "no resource example.com/kernel", "no "+taint)
}

func TestAHostThatLosesAGPUIsTainted(t *testing.T) {
	const taint = "taint example.com/gpu-missing:NoSchedule"
	m := gpuMachine(t, "nfd-gpus", `
inventory: hosts.csv
labels: {example.com/gpus: "${pci-0302_10de.count:-0}"}
checks:
  - name: gpus
    expect: pci-0302_10de.count = ${inventory-gpus}
    condition: GPUsPresent
    taint: example.com/gpu-missing:NoSchedule`)
	m.Write("hosts.csv", "host,gpus\nnfd-gpus,8\n")
	a := m.Start()
	m.Await("label example.com/gpus=8", "condition GPUsPresent=True", "no "+taint)

	// The signal saves waiting for the minute's read.
	rig.Must(t, errors.Join(hosttree.RemovePCI(m.Path("root"), hosttree.Address(3)), a.Cmd.Process.Signal(syscall.SIGHUP)))
	m.Await("label example.com/gpus=7", "condition GPUsPresent=False", taint)
	if message := m.Condition("GPUsPresent").Message; !strings.Contains(message, "7") {
		t.Errorf("the condition does not say how many are left: %s", message)
	}

	rig.Must(t, errors.Join(hosttree.PCI(m.Path("root"), hosttree.Address(3), "0302", "10de", "2330"), a.Cmd.Process.Signal(syscall.SIGHUP)))
	m.Await("label example.com/gpus=8", "condition GPUsPresent=True", "no "+taint)
}

func TestNodeFeatureRulesArePreviewedAndRolledOut(t *testing.T) {
	const fleet, tier = "nfd-fleet", "label feature.node.kubernetes.io/tier"
	const config = "nfdRules: [nfd-*.yaml]\nlabels: {fleet: nfd-fleet}\nrollout: {maxNodes: 1, soak: 1h}"
	r := rig.Shared(t)
	f := newPacedFleet(r, fleet, config, 2).start()
	machines, agents := f.machines, f.agents
	for i, m := range machines {
		rig.Must(t, errors.Join(
			hosttree.Base(m.Path("root")), hosttree.ManyPCI(m.Path("root"), 0, 7+i, "0302", "10de", "2330"), agents[i].Cmd.Process.Signal(syscall.SIGHUP)))
	}

	// No agent has the rules yet, so the counts come from the reported devices.
	next := r.File("next.yaml", configHeader+"labels: {fleet: nfd-fleet}\nnfdRules: "+r.File("cards.yaml", cardRules))
	preview := []string{"plan", "--config", next, "-l", "fleet=" + fleet, "--namespace", fleet}
	awaitOutput(r, "2 nfd-fleet-0,nfd-fleet-1 + "+tier+" gold", preview...).Expect(2, "+ label example.com/cards 7 as on nfd-fleet-0")

	first, second := machines[0], machines[1]
	for _, m := range machines {
		m.Write("nfd-cards.yaml", cardRules)
		m.Await(tier + "=gold")
	}
	waits := second.Always(tier + "=gold")
	first.Write("nfd-cards.yaml", strings.Replace(cardRules, "gold", "tin", 1))
	first.Await(tier + "=tin")
	second.Write("nfd-cards.yaml", strings.Replace(cardRules, "gold", "tin", 1))
	agents[1].AwaitMetric(1, "muster_rollout_waiting")
	waits()
}
