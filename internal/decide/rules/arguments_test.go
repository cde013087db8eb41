package rules_test

import (
	"testing"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

func TestFactsFillInACommandsArguments(t *testing.T) {
	w := newWorld(t, `inventory: hosts.csv
checks:
- name: a
  exec: [sh, -c, 'check "${1}" ${HOME} ${dir:-/} $${cpu-count}', '--gpus=${inventory-gpus}', '${inventory-rack:-none}']
  condition: Healthy`)
	for _, gpus := range []string{"8", "7; two words ${host-name}"} {
		w.source("inventory", "inventory-gpus="+gpus)
		want := probe.Exec{Command: []string{"sh", "-c", `check "${1}" ${HOME} ${dir:-/} ${cpu-count}`, "--gpus=" + gpus, "none"}}
		equal(t, probe.Probe(want), w.decide().Probes[0].Probe)
	}
	for _, lose := range []func(){func() { w.source("inventory") }, func() { w.breakSource("inventory") }} {
		lose()
		d := w.decide()
		equal(t, 0, len(d.Probes))
		equal(t, check.Unknown, d.Checks[0].State)
	}
}
