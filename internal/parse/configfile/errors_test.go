package configfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/model/config"
)

// wantErrors checks that err has one line for each of want, in order. A "…"
// in want stands for any text, and so does its end.
func wantErrors(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", want)
	}
	lines := strings.Split(err.Error(), "\n")
	ok := len(lines) == len(want)
	for i := 0; ok && i < len(want); i++ {
		start, rest, _ := strings.Cut(want[i], "…")
		ok = strings.HasPrefix(lines[i], start) && strings.Contains(lines[i], rest)
	}
	if !ok {
		t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}

func TestEveryErrorIsListedAtOnceInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, header+`checks:
  - name: disk
    file: /ok
    intervall: 5s
    timeout: 5
labels:
  a b: c
  d: ${cpus-count}
taints: [k=v]
`, config.Flags{Config: "m.yaml", Labels: []string{"e=f g"}})
	wantErrors(t, err,
		`m.yaml:5: unknown field "intervall"; did you mean "interval"?`,
		`m.yaml:6: "5" is not a duration`,
		`m.yaml:8: label "a b": invalid key`,
		`m.yaml:9: label "d": …did you mean "cpu"?`,
		`m.yaml:10: taint "k": no effect`,
		`--node-labels: label "e": invalid value`,
	)
}

func TestAFileWithNoConfigInItIsAnError(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range []string{"", "\n\n", "# nothing\n", "---\n", "\uFEFF", "{}", "labels: {a: b}", "apiVersion:"} {
		_, err := load(t, text, config.Flags{Config: "m.yaml"})
		wantErrors(t, err, "m.yaml:1: apiVersion is missing")
	}
	_, err := load(t, "apiVersion: v1", config.Flags{Config: "m.yaml"})
	wantErrors(t, err, `m.yaml:1: apiVersion "v1" is not muster.internal/v1`)
}

func TestAMistakeIsReportedOnceAtItsLine(t *testing.T) {
	t.Chdir(t.TempDir())
	const disk = "checks:\n- name: disk\n  file: /ok\n" // lines 2 to 4
	for _, tc := range []struct{ text, want string }{
		{"labels:\n\ta: b", "3: not valid YAML…not tabs"},
		{"rules: [{when: cpu-count >= four, labels: {a: b}}]", "2: …needs a whole number or a dotted version"},
		{"checks: [{name: a, nodeCondition: Up, taint: 'a:NoSchedule', gate: boot}]", "2: …the last boot's condition would open it"},
		{"labels:\n  a:\u00a0b\n  c: d", "…non-breaking space"},
		{"labels: {a: ${cpu-count}}", "…put a value with ${fact} in quotes"},
		{"---\nlabels: {a: b}", "3: a second YAML document"},
		{"lables: {a: b}", `2: unknown field "lables"; did you mean "labels"?`},
		{"zzz: 1", `2: unknown field "zzz"; expected one of`},
		{"labels: [a]", "2: labels: expected a mapping"},
		{"labels:\n  a: [b]", `3: labels "a": expected one value`},
		{"labels:\n  a: b\n  a: c", `4: "a" is given twice, here and on line 3`},
		{"labels:\n  a: two words", `3: label "a": invalid value`},
		{"labels:\n  a: ${cpu-count} cores", `3: label "a": invalid value`},
		{"labels:\n  a: ${cpu-count", `3: label "a": "${" is not closed`},
		{"labels:\n  a: ${kernel-vrsion.major}", `3: …did you mean "kernel-version"?`},
		{"labels:\n  a: ${inventory-rack}", "3: …needs an inventory"},
		{"inventory: i.csv\nlabels:\n  a: ${inventory-Asset Tag}", `4: …did you mean "inventory-asset_tag"?`},
		{"annotations: {muster.internal/owned: x}", "2: …muster itself reads"},
		{"annotations: {volumes.kubernetes.io/controller-managed-attach-detach: x}", "2: …use controllerManagedAttachDetach"},
		{"controllerManagedAttachDetach: maybe", `2: "maybe" is not true or false`},
		{"resources: {dongles: 1}", "2: …needs a domain"},
		{"resources: {example.com/d: 1.5}", "2: …not a whole number"},
		{"taints: ['k:']", "2: …no effect"},
		{"taints: [{key: k}]", "2: …no effect"},
		{"taints: ['k:noschedule']", "2: …unknown effect"},
		{"taints: ['k:NoSchedule:']", "2: …unknown effect"},
		{"taints: ['k=a=b:NoSchedule']", "2: …invalid value"},
		{"taints: [':NoSchedule']", "2: …invalid key"},
		{"taints: ['node.kubernetes.io/not-ready:NoSchedule']", "2: …reserved"},
		{"taints:\n- k=a:NoSchedule\n- k=b:NoSchedule", "4: …given twice, here and on line 3"},
		{"takeOver: ['a,b']", "2: …not one name or glob"},
		{"attributes: {rack: ''}", "2: …needs a plain value"},
		{"attributes: {a b: c}", "2: …is not a label key"},
		{"inventory: {hostColumn: name}", "2: inventory needs a file"},
		{"publish: [label-*]", "2: …cannot be published"},
		{"publish: [pic-*]", "2: publish: …unknown source"},
		{"publish: [kernel-vrsion.*]", `2: publish: …did you mean "kernel-version"?`},

		{"rules:\n- when: memory-gib is 5", "3: when: …is not a fact, an operator"},
		{"rules:\n- when: memroy-gib > 5", `3: when: …did you mean "memory"?`},
		{"rules:\n- when: feature-x\n  labels:\n    a: ${cpu-count}\n    b: c", "3: when: …needs featureFiles"},
		{disk + "rules:\n- when: check-dsk\n  labels: {a: b}", `6: when: …did you mean "disk"?`},
		{"rules:\n- when: !memory-numa\n  labels: {a: b}", "3: when: …must be in quotes"},
		{"rules:\n- when: ! memory-numa\n  labels: {a: b}", "3: when: …must be in quotes"},
		{"rules:\n- when: ''", "3: when is empty"},
		{"rules:\n- when:\n  taints: 'k:NoSchedule'", "3: when is empty"},
		{"rules:\n- hosts: []", "3: hosts is empty"},
		{"rules:\n- hosts:\n  # - n1\n  taints: 'k:NoSchedule'", "3: hosts is empty"},
		{"rules:\n- hosts: ['n[1']", "3: …not one name or glob"},
		{"rules:\n- when: label-a\n  labels: {a: b}", `4: label "a" depends on itself`},
		{"labels:\n  a: ${label-a}", `3: label "a" depends on itself`},
		{disk + "rules:\n- when: '!check-disk'\n  taints: 'k:NoSchedule'", "7: …go round the budget"},
		{disk + "taints: 'k=${check-disk}:NoSchedule'", "5: …go round the budget"},
		{disk + "labels: {ok: '${check-disk}'}\nrules:\n- when: label-ok=false\n  taints: 'k:NoSchedule'", "8: …go round the budget"},

		{"checks:\n- file: /ok", "3: a check needs a name"},
		{"checks:\n- {name: Disk, file: /ok}", "3: a check needs a name"},
		{"checks:\n- name: a", "3: …needs exactly one of"},
		{disk + "  tcp: localhost:1", "3: …needs exactly one of"},
		{disk + "- {name: disk, file: /b}", `5: check "disk" is defined twice, here and on line 3`},
		{"checks:\n- {name: a, exec: []}", "3: exec needs a command"},
		{"checks:\n- {name: a, exec: test -e /ok}", "3: exec runs without a shell"},
		{"checks:\n- {name: a, exec: [ls var/lib]}", "3: exec runs without a shell"},
		{"checks:\n- {name: a, exec: /bin/systemctl is-active sshd}", "3: exec runs without a shell"},
		{"checks:\n- {name: a, http: 'localhost:80'}", "3: http needs a URL"},
		{"checks:\n- {name: a, tcp: localhost}", "3: tcp: …not HOST:PORT"},
		{"checks:\n- {name: a, diskFree: {path: /}}", "3: diskFree needs path and min"},
		{"checks:\n- {name: a, diskFree: {path: /, min: 10}}", "3: min: …not a size"},
		{"checks:\n- {name: a, nodeCondition: A, condition: A}", "3: …could never recover"},
		{"checks:\n- {name: a, nodeCondition: Ready, required: true}", "3: …could never recover"},
		{disk + "  interval: 0s", "5: …not a duration"},
		{disk + "  failureThreshold: 0", "5: …not a whole number of 1 or more"},
		{disk + "  condition: Ready", "5: …the kubelet's"},
		{disk + "  reason: two words", "5: …not one CamelCase word"},
		{disk + "  gate: boot", "5: gate has no effect without taint"},
		{disk + "  taint: k:NoSchedule\n  gate: always", "6: …not boot or once"},
		{disk + "  taint: k:NoExecute\n  gate: boot", "5: a gate cannot be NoExecute"},
		{disk + "  taint: k:NoSchedule\n  gate: boot\n  maxNodes: 1", "7: a gate cannot have maxNodes"},
		{disk + "  taint: k:NoSchedule\n  maxNodes: 0", "6: …not a whole number"},
		{disk + "  taint: k:NoSchedule\n  maxNodes: 101%", "6: …not a percentage"},
		{disk + "  taint: k:NoSchedule\ntaints: k=v:NoSchedule", `6: taint k:NoSchedule is also check "disk"'s`},
	} {
		t.Run(tc.text, func(t *testing.T) {
			_, err := load(t, header+tc.text, config.Flags{Config: "./m.yaml"})
			wantErrors(t, err, "./m.yaml:"+tc.want)
		})
	}
}

func TestLabelsCannotFeedEachOther(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, header+"labels:\n  a: ${label-b}\n  b: ${label-a}\n  c: ${label-a}", config.Flags{Config: "m.yaml"})
	wantErrors(t, err, `m.yaml:3: label "a" depends on itself`, `m.yaml:4: label "b" depends on itself`)
}

func TestKeysThatCannotFitOnANodeAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, header+"annotations:\n  a: "+strings.Repeat("x", 256<<10), config.Flags{Config: "m.yaml"})
	wantErrors(t, err, "m.yaml: …256 KiB")
}

func TestAnAliasThatContainsItselfIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, "labels: &a {<<: *a}\n"+header, config.Flags{Config: "m.yaml"})
	wantErrors(t, err, "m.yaml:1: that is more than the limit of 300000 values")
}

func TestAnEndlessListOfErrorsIsCutShort(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, section := range []string{"labels", "inventory"} { // bad values, and unknown fields
		text := section + ":\n"
		for i := range 2 * maxProblems {
			text += fmt.Sprintf("  k%d: a b\n", i)
		}
		_, err := load(t, text+header, config.Flags{Config: "m.yaml"})
		errs := each(err)
		equal(t, maxProblems+1, len(errs))
		wantErrors(t, errs[0], "m.yaml:2: ")
		wantErrors(t, errs[len(errs)-1], "these are the first 200 errors")
	}
}
