package configfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/parse/textfile"
)

const header = "apiVersion: muster.internal/v1\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(config.Check{}, "ProbeID", "Digest")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// load reads text as muster.yaml, in a directory of its own unless flags name the file.
func load(t *testing.T, text string, flags config.Flags) (*config.Config, error) {
	t.Helper()
	if flags.Config == "" {
		flags.Config = filepath.Join(t.TempDir(), "muster.yaml")
	}
	if flags.AttributePrefix == "" {
		flags.AttributePrefix = config.DefaultAttributePrefix
	}
	write(t, flags.Config, text)
	c, err := Load(hostfs.OS, flags)
	return c, err
}

func mustLoad(t *testing.T, text string, flags config.Flags) *config.Config {
	t.Helper()
	c, err := load(t, text, flags)
	must(t, err)
	return c
}

func each(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return nil
}

// keys returns what the rules want if they all match, with facts in angle brackets.
func keys(c *config.Config) map[string]string {
	all := map[string]string{}
	for _, rule := range c.Rules {
		for _, e := range rule.Entries {
			value := e.Value.Expand(func(part expr.Part) string { return "<" + part.Fact + ">" })
			if e.Absent {
				value = "absent"
			}
			all[fmt.Sprint(e.Key.Kind, " ", e.Key.Name)] = value
		}
	}
	return all
}

const everything = header + `labels:
  topology.kubernetes.io/zone: ${inventory-zone}
annotations: {example.com/model: "${dmi-product_name}"}
taints: ["dedicated=storage:NoSchedule"]
resources: {example.com/dongles: 2}
controllerManagedAttachDetach: true
takeOver: [topology.kubernetes.io/zone]
attributes: {rack: r12}
inventory: {file: inventory.csv, hostColumn: host}
featureFiles: /etc/kubernetes/node-feature-discovery/features.d
publish: ["cpu-*", "pci-*"]
rules:
  - when: pci-0302_10de.present, memory-gib > 255
    hosts: ["gpu-*"]
    labels: {example.com/class: gpu-large}
    taints: ["nvidia.com/gpu:NoSchedule"]
checks:
  - name: disk
    exec: [/usr/local/bin/disk-ok]
    interval: 10s
    timeout: 3s
    failureThreshold: 3
    successThreshold: 2
    condition: DiskHealthy
    taint: example.com/disk:NoSchedule
    maxNodes: 10%
  - name: storage
    http: http://127.0.0.1:9000/healthz
    taint: CriticalAddonsOnly=storage:NoSchedule
    gate: boot
`

func TestEveryFieldLoads(t *testing.T) {
	dir := t.TempDir()
	c := mustLoad(t, everything, config.Flags{Config: filepath.Join(dir, "muster.yaml")})
	must(t, compileSchema(t).Validate(asJSON(t, everything)))
	equal(t, map[string]string{
		"label topology.kubernetes.io/zone": "<inventory-zone>",
		"label example.com/class":           "gpu-large",
		"annotation example.com/model":      "<dmi-product_name>",
		"taint dedicated:NoSchedule":        "storage",
		"taint nvidia.com/gpu:NoSchedule":   "",
		"resource example.com/dongles":      "2",

		"annotation volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}, keys(c))
	equal(t, facts.InventoryFile{Path: filepath.Join(dir, "inventory.csv"), HostColumn: "host", LabelColumns: []string{"zone"}}, c.Inventory)
	equal(t, "/etc/kubernetes/node-feature-discovery/features.d", c.FeatureFiles)
	equal(t, map[string]facts.Fact{"attribute-rack": {Value: "r12", Where: "muster.yaml:9"}}, c.Attributes)
	equal(t, []string{"cpu-*", "pci-*"}, c.Publish)
	equal(t, []string{"topology.kubernetes.io/zone"}, c.TakeOver)
	equal(t, []string{"gpu-*"}, c.Rules[1].Hosts)
	equal(t, []string{"memory-gib", "pci-0302_10de.present"}, c.Rules[1].Facts())

	spec := func(name string, probe probe.Probe) check.Spec {
		return check.Spec{Name: name, Probe: probe, Interval: 10 * time.Second, Timeout: 3 * time.Second, FailureThreshold: 3, SuccessThreshold: 2}
	}
	equal(t, []config.Check{{
		Spec: spec("disk", probe.Exec{Command: []string{"/usr/local/bin/disk-ok"}}), Condition: "DiskHealthy", Reason: "DiskFailed", PassReason: "CheckPassed",
		Taint: &corev1.Taint{Key: "example.com/disk", Effect: "NoSchedule"}, Budget: &config.Budget{Name: "disk", Percent: 10},
	}, {
		Spec: spec("storage", probe.HTTP{URL: "http://127.0.0.1:9000/healthz"}), Reason: "StorageFailed", PassReason: "CheckPassed",
		Taint: &corev1.Taint{Key: "CriticalAddonsOnly", Value: "storage", Effect: "NoSchedule"}, Gate: config.GateBoot,
	}}, c.Checks)
}

func TestValuesKeepTheirSpelling(t *testing.T) {
	for _, value := range []string{"1.10", "yes", "No", "010", "0x1F", "1e3", "1_000", "true", "2024-01-02", ""} {
		c := mustLoad(t, header+"labels:\n  a: "+value+"\n  010: b\ntaints:\n- key: k\n  effect: NoSchedule\n  value: "+value, config.Flags{})
		equal(t, map[string]string{"label a": value, "label 010": "b", "taint k:NoSchedule": value}, keys(c))
	}
}

func TestEverySpellingOfTheFileLoads(t *testing.T) {
	const plain = header + "labels:\n  a: b\ntaints:\n  - k=v:NoSchedule\n"
	for name, text := range map[string]string{
		"byte order mark":  "\uFEFF" + plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"document markers": "---\n" + plain + "---\n# nothing\n",
		"empty sections":   plain + "annotations:\nrules:\nchecks:\n",
		"JSON":             `{"apiVersion": "muster.internal/v1", "labels": {"a": "b"}, "taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}`,
		"list of one":      header + "labels: {a: b}\ntaints: k=v:NoSchedule",
		"alias":            header + "labels: &l {a: b}\nrules: [{labels: *l, taints: 'k=v:NoSchedule'}]",
		"merge":            header + "labels: {<<: [{a: c}], a: b}\ntaints: k=v:NoSchedule",
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, map[string]string{"label a": "b", "taint k:NoSchedule": "v"}, keys(mustLoad(t, text, config.Flags{})))
		})
	}
}

func TestAFieldReplacesTheMergedOneWhole(t *testing.T) {
	c := mustLoad(t, header+`checks:
- &a {name: a, nodeCondition: {type: A, healthy: true}, taint: "k:NoSchedule", maxNodes: 1}
- {<<: *a, name: b, nodeCondition: B, maxNodes: null}`, config.Flags{})
	equal(t, probe.Probe(check.NodeCondition{Type: "B", Healthy: "False"}), c.Checks[1].Probe)
	equal(t, config.DefaultCap("b"), *c.Checks[1].Budget)
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"${cpu-count}x${memory-gib}": "<cpu-count>x<memory-gib>",
		"${ host-name }":             "<host-name>",
		"$${HOME} is ${host-name}":   "${HOME} is <host-name>",
		"$5 {a} ! b":                 "$5 {a} ! b",
	} {
		equal(t, want, keys(mustLoad(t, header+"annotations:\n  a: "+text, config.Flags{}))["annotation a"])
	}
}

func TestProbes(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("etc", 0o755))
	exec := func(command ...string) probe.Probe { return probe.Exec{Command: command} }
	for _, tc := range []struct {
		config, fields string
		want           probe.Probe
	}{
		{"m.yaml", "exec: true", exec("true")},
		{"m.yaml", "exec: [sleep, 010, '']", exec("sleep", "010", "")},
		{"m.yaml", "exec: /opt/my tools/ok", exec("/opt/my tools/ok")},
		{"m.yaml", "exec: ./ok", exec("./ok")},
		{"etc/m.yaml", "exec: [bin/ok, bin/arg]", exec("etc/bin/ok", "bin/arg")},
		{"m.yaml", "http: 'https://localhost/', insecureSkipVerify: true", probe.HTTP{URL: "https://localhost/", Insecure: true}},
		{"m.yaml", "tcp: '[::1]:22'", probe.TCP{Address: "[::1]:22"}},
		{"etc/m.yaml", "file: up, maxAge: 5m", probe.File{Path: "etc/up", MaxAge: 5 * time.Minute}},
		{"m.yaml", "diskFree: {path: /var, min: 10Gi}", probe.DiskFree{Path: "/var", Bytes: 10 << 30, OnHost: true}},
		{"m.yaml", "diskFree: {path: /var, min: 2.5%}", probe.DiskFree{Path: "/var", Percent: 2.5, OnHost: true}},
		{"m.yaml", "nodeCondition: KernelDeadlock", check.NodeCondition{Type: "KernelDeadlock", Healthy: "False"}},
		{"m.yaml", "nodeCondition: Ready", check.NodeCondition{Type: "Ready", Healthy: "True"}},
		{"m.yaml", "nodeCondition: {type: CNIReady, healthy: True}", check.NodeCondition{Type: "CNIReady", Healthy: "True"}},
	} {
		equal(t, tc.want, mustLoad(t, header+"checks: [{name: a, "+tc.fields+"}]", config.Flags{Config: tc.config}).Checks[0].Probe)
	}
}

func TestANodeConditionIsBelievedAtOnce(t *testing.T) {
	c := mustLoad(t, header+"checks: [{name: a, nodeCondition: A}]", config.Flags{}).Checks[0]
	equal(t, [2]int{1, 1}, [2]int{c.FailureThreshold, c.SuccessThreshold})
}

func TestTheSizeLimitIsOneMiB(t *testing.T) {
	full := header + "#" + strings.Repeat("x", 1<<20-len(header)-1)
	mustLoad(t, full, config.Flags{})
	if _, err := load(t, full+"x", config.Flags{}); !errors.Is(err, textfile.ErrTooLarge) || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("one byte more: %v", err)
	}
}

func TestSplittingAConfigDoesNotRaiseItsLimit(t *testing.T) {
	half := "#" + strings.Repeat("x", 1<<19) + "\n"
	for field, part := range map[string]string{"include": header, "nfdRules": "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: n}\nspec: {rules: []}\n"} {
		dir := t.TempDir()
		flags, text := config.Flags{Config: filepath.Join(dir, "muster.yaml")}, header+field+": part-*"
		write(t, filepath.Join(dir, "part-1"), part+half)
		mustLoad(t, text, flags)
		write(t, filepath.Join(dir, "part-2"), part+half)
		write(t, filepath.Join(dir, "part-3"), part+half)
		if _, err := load(t, text, flags); !errors.Is(err, errConfigTooLarge) || len(each(err)) != 1 {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestTheHashFollowsTheFileAndWhatItIncludes(t *testing.T) {
	t.Chdir(t.TempDir())
	hash := func(text, plugin string) string {
		write(t, "p.json", plugin)
		return mustLoad(t, header+"npdPlugins: p.json\n"+text, config.Flags{Config: "m.yaml"}).Hash()
	}
	const plugin = `{"plugin": "custom"}`
	first := hash("", plugin)
	equal(t, first, hash("", plugin))
	if first == hash("# more", plugin) || first == hash("", plugin+"\n") {
		t.Error("an edit kept the hash")
	}
}
