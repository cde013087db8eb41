package configfile

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
)

const limited = header + `rollout: {maxNodes: 5%, soak: 2m}
budgets:
  health: {maxNodes: 5%, per: example.com/rack}
inventory: {file: cmdb.csv, required: [Rack], missingRow: ignore}
labels:
  example.com/gpus: ${pci-0302_10de.count:-0}
  node-role.kubernetes.io/${inventory-role}: ""
taints: ["example.com/rack=${inventory-rack:-none}:NoSchedule"]
rules:
  - when: {any: ["pci-0302_10de.count >= 4", {not: "kernel-version.full < 6.1"}]}
    labels: {example.com/class: modern}
  - when: "!check-gpus"
    taints: ["example.com/retiring:NoExecute"]
    budget: health
checks:
  - name: gpu-xid
    when: pci-0302_10de.present
    kernelLog: {pattern: 'NVRM: Xid .*: (48|79),'}
    taint: example.com/gpu:NoExecute
    budget: health
  - {name: array, logFile: {path: /var/log/array.log, pattern: rebuild failed}, until: cleared}
  - {name: restarts, journal: {unit: containerd.service, pattern: Started, count: 5, within: 20m}}
  - {name: oom, kernelLog: {pattern: Killed process}, notifyOnly: true}
  - {name: flag, file: /ok, until: 30m}
  - {name: gpus, expect: "pci-0302_10de.count = ${inventory-gpus}"}
`

func TestLimitsLoad(t *testing.T) {
	c := mustLoad(t, limited, config.Flags{})
	must(t, compileSchema(t).Validate(asJSON(t, limited)))
	equal(t, nil, c.Warnings)
	equal(t, config.Rollout{Budget: config.Budget{Name: config.RolloutBudget, Percent: 5}, Soak: 2 * time.Minute}, c.Rollout)
	health := &config.Budget{Name: "health", Percent: 5, Per: "example.com/rack"}
	equal(t, health, c.Rules[2].Entries[0].Budget)
	equal(t, health, c.Checks[0].Budget)
	equal(t, []string{"rack"}, c.Inventory.Required)
	equal(t, "<inventory-rack>", keys(c)["taint example.com/rack:NoSchedule"])
	equal(t, []string{"role", "rack"}, c.LabelColumns())
	var untils []config.Until
	for _, check := range c.Checks {
		untils = append(untils, check.Until)
	}
	equal(t, []config.Until{{Reboot: true}, {Cleared: true}, {}, {}, {After: 30 * time.Minute}, {}}, untils)
}

func TestAMistakenLimitIsAnError(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		budgets = "budgets: {health: {maxNodes: 1}}\n"
		rollout = "rollout: {maxNodes: 1}\n"
	)
	for text, want := range map[string]string{
		"budgets: {a: {per: rack}}":                                                                   "2: maxNodes is missing",
		"budgets: {Health: {maxNodes: 1}}":                                                            "2: a budget needs a name",
		"rules: [{taints: 'k:NoExecute', budget: health}]":                                            `2: there is no budget "health"; add it`,
		budgets + "rules: [{taints: 'k:NoExecute', budget: helth}]":                                   `3: …did you mean "health"?`,
		budgets + "rules: [{labels: {a: b}, budget: health}]":                                         "3: budget has no effect without taints",
		budgets + "checks: [{name: health, file: /a, taint: 'k:NoSchedule', maxNodes: 2}]":            "3: …would share slots",
		budgets + "checks: [{name: a, file: /a, taint: 'k:NoSchedule', maxNodes: 2, budget: health}]": "3: …not both",
		"inventory: {file: i.csv, missingRow: ignor}":                                                 `2: …did you mean "ignore"?`,
		"checks: [{name: a, file: /a, until: tomorrow}]":                                              "2: until: …not reboot, cleared or a duration",
		"checks: [{name: a, file: /a, notifyOnly: true}]":                                             "2: notifyOnly needs",
		"checks: [{name: a, kernelLog: {pattern: x}, notifyOnly: true, condition: A}]":                "2: …never fails",
		"checks: [{name: a, file: /a, until: reboot, taint: 'k:NoSchedule', gate: boot}]":             "2: a gate cannot have until",
		"checks: [{name: a, expect: cpu-count, file: /a}]":                                            "2: …needs exactly one",
		"checks: [{name: a, expect: cpu-count, interval: 1s}]":                                        "2: …no interval",
		"checks: [{name: a, file: /a}, {name: b, file: /b, when: check-a}]":                           "2: …cannot read another",
		"labels: {l: '${check-a}'}\nchecks: [{name: a, expect: label-l}]":                             "3: …cannot read another",
		"rules: [{when: {any: []}}]":                                                                  "2: …at least one condition",
		"rules: [{when: {}}]":                                                                         "2: when is empty",
		"rules: [{when: {not: [cpu-count, memory-swap]}}]":                                            "2: …exactly one",
		"rules: [{when: {any: cpu-count, not: memory-swap}}]":                                         "2: …just one of",
		"labels: {'a b/${cpu-count}': c}":                                                             "2: …invalid key",
		"labels: {'a-${label-a-b}': c}":                                                               "2: …depends on itself",
		"takeOver: [" + strings.Repeat("a,", 500_000) + "]":                                           "1: …limit of 100000",
	} {
		_, err := load(t, header+text, config.Flags{Config: "m.yaml"})
		wantErrors(t, err, "m.yaml:"+want)
	}
}

func TestWhatAReleaseAcceptedIsOnlyWarnedOf(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"labels: {team.node-restriction.kubernetes.io/a: b}":                                             "no agent may write",
		"checks: [{name: a, nodeCondition: B, condition: A}, {name: b, nodeCondition: A, condition: B}]": "depends on its own",
	} {
		warnings := mustLoad(t, header+text, config.Flags{Config: "m.yaml"}).Warnings
		if len(warnings) == 0 || !strings.HasPrefix(warnings[0], "m.yaml:2: ") || !strings.Contains(warnings[0], want) {
			t.Errorf("%s: got %q, want %q", text, warnings, want)
		}
	}
}

func TestAConfigThatWouldOutgrowThePodIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	numbered := func(line string, count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, line+"\n", i)
		}
		return text.String()
	}
	flags := config.Flags{Config: "m.yaml"}
	const check = "- {name: c%d, kernelLog: x, condition: A}"
	equal(t, nil, mustLoad(t, header+"checks:\n"+numbered(check, maxChecks), flags).Warnings)
	for text, want := range map[string]string{
		"checks:\n" + numbered(check, maxChecks+1):                                     "m.yaml:3: …limit of 1000 checks",
		"rules:\n" + numbered("- {hosts: h%d}", maxKeys+1):                             "m.yaml:3: …limit of 10000 rules",
		"rules:\n- when: cpu-count\n  labels:\n" + numbered("    k%05d: v", maxKeys+1): "m.yaml:10005: …limit of 10000 keys",
	} {
		_, err := load(t, header+text, flags)
		wantErrors(t, err, want)
	}
}

func TestWhatWouldGiveAWrongResultIsAnError(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		`rules: [{when: "!cpu-cuont", labels: {a: b}}]`:                         `did you mean "cpu-count"?`,
		"labels: {a: '${cpu-cpuid.avx512f}'}":                                   "cpu-cpuid.AVX512F",
		"publish: [network-speed]":                                              "network-max_speed_mbps",
		"annotations: {muster.internal/pause: x}":                               "muster itself reads this key",
		"checks: [{name: a, file: f, taint: 'muster.internal/out:NoSchedule'}]": "muster itself reads this key",
	} {
		_, err := load(t, header+text, config.Flags{Config: "m.yaml"})
		wantErrors(t, err, "m.yaml:2: …"+want)
	}
}

func TestIncludedFilesComeFirstAndLaterValuesWin(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("etc [1]/pools", 0o755))
	write(t, "etc [1]/base.yaml", header+`include: m.yaml
labels: {a: base, b: base}
taints: ["k=base:NoSchedule"]
publish: cpu-*
checks: [{name: disk, exec: [a, b], condition: Disk, interval: 1m}, {name: net, tcp: ':1', taint: 'n:NoSchedule', maxNodes: 1}]`)
	write(t, "etc [1]/pools/2.yaml", header+"labels: {c: two}\ninventory: two.csv")
	write(t, "etc [1]/pools/1.yaml", header+"include: ../base.yaml\nlabels: {c: one}")
	write(t, "etc [1]/pools/.#1.yaml", "an editor's lock")
	write(t, "etc [1]/m.yaml", header+`include: [base.yaml, pools/*.yaml, "*.yml"]
labels: {a: own}
taints: ["k=own:NoSchedule"]
publish: pci-*
budgets: {health: {maxNodes: 2}}
checks: [{name: disk, taint: 'd:NoSchedule'}, {name: net, file: /up, budget: health}]`)

	c, err := Load(hostfs.OS, config.Flags{Config: "etc [1]/m.yaml"})
	must(t, err)
	equal(t, map[string]string{"label a": "own", "label b": "base", "label c": "two", "taint k:NoSchedule": "own"}, keys(c))
	equal(t, []string{"cpu-*", "pci-*"}, c.Publish)
	equal(t, "etc [1]/pools/two.csv", c.Inventory.Path)
	disk, net := c.Checks[0], c.Checks[1]
	equal(t, "exec Disk 1m0s d", fmt.Sprint(disk.Probe.Kind(), " ", disk.Condition, " ", disk.Interval, " ", disk.Taint.Key))
	equal(t, "file health", net.Probe.Kind()+" "+net.Budget.Name)
}

func TestAnErrorNamesTheIncludedFileThatHasIt(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.yaml", header+"\nlables: {a: b}")
	write(t, "empty.yaml", "")
	_, err := load(t, header+"include: [a.yaml, empty.yaml, lost.yaml, unmounted/*.yaml]", config.Flags{Config: "m.yaml"})
	wantErrors(t, err, "m.yaml:2: include: …lost.yaml", "m.yaml:2: include: …unmounted", `a.yaml:3: unknown field "lables"`, "empty.yaml:1: apiVersion is missing")
}

func TestACheckWithNoProbeAddsToAnImportedOne(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "p.json", `{"plugin": "custom", "conditions": [{"type": "Problem"}], "rules": [{"type": "permanent", "condition": "Problem", "reason": "Down", "path": "/p"}]}`)
	c := mustLoad(t, header+"npdPlugins: p.json\nchecks: [{name: down, taint: 'k:NoSchedule', maxNodes: 1}]", config.Flags{Config: "m.yaml"})
	equal(t, 1, len(c.Checks))
	equal(t, "Problem k", c.Checks[0].Condition+" "+c.Checks[0].Taint.Key)
}

func TestAProbeHasOneIDWhereverItsFileIs(t *testing.T) {
	id := func(fields string) string {
		return mustLoad(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}).Checks[0].ProbeID
	}
	equal(t, id("exec: [./ok, a]"), id("taint: 'k:NoSchedule', exec: [./ok, a]"))
	if id("exec: [./ok, a]") == id("exec: [./ok, b]") || id("file: /a") == id("fileAbsent: /a") {
		t.Error("two probes have one ID")
	}
}

func TestWithFlagsIsLoadingWithThem(t *testing.T) {
	t.Chdir(t.TempDir())
	flags := config.Flags{Config: "m.yaml", Labels: []string{"a=flag"}, TakeOver: []string{"x"}, Resources: "cpus:2", AttributePrefix: config.DefaultAttributePrefix}
	loaded := mustLoad(t, everything, flags)
	plain := mustLoad(t, everything, config.Flags{Config: "m.yaml"})
	derived, err := WithFlags(plain, loaded.Flags)
	must(t, err)
	equal(t, keys(loaded), keys(derived))
	equal(t, loaded.TakeOver, derived.TakeOver)
	equal(t, loaded.Capacity, derived.Capacity)
	equal(t, "", keys(plain)["label a"])
}
