package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	agentreport "github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/golden"
)

var taken = time.Date(2020, 1, 31, 12, 0, 0, 0, time.UTC)

// madeUpHost is one of 600, of which the first 64 have GPUs, and a few have something wrong.
func madeUpHost(t *testing.T, i int) fleet.Host {
	name, model := fmt.Sprintf("worker-%03d.example.com", i), "PowerEdge R660"
	values := map[string]string{"host-name": name, "kernel-version.full": "6.8.0-45-generic", "memory-installed_gib": "512", "dmi-bios_version": "2.4.4"}
	if i < 64 {
		name, model, values["pci-0302_10de.count"] = fmt.Sprintf("gpu-%02d.example.com", i), "PowerEdge XE9680", "8"
	}
	values["dmi-product_name"] = model
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: "uid", Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint("zone-", i/200)}, Annotations: map[string]string{},
	}}
	node.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: "v1.34.3", OperatingSystem: "linux"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	stored := &agentreport.Stored{Node: name, NodeUID: node.UID, Renewed: taken}
	host := fleet.Host{Node: node, Reports: []*agentreport.Stored{stored}, Slots: []budget.Slot{}}
	fail := func(name, output string) {
		desired := plan.Desired{Checks: map[string]plan.CheckNote{name: {Failing: true}}}
		desired.Set(plan.Key{Kind: plan.Taint, Name: "example.com/" + name + ":NoSchedule"}, plan.Want{Source: health.Source(name)})
		p := plan.Compute(node, desired, taken)
		host.Node, host.Slots = p.Apply(p.Changes), []budget.Slot{{Name: "health.0"}}
		stored.Checks = []health.Status{{Name: name, State: check.Failing, Message: output}}
	}
	switch {
	case i == 17:
		values["pci-0302_10de.count"] = "7"
	case i == 40:
		fail("nvidia-xid", "NVRM: Xid (PCI:0000:1b:00): 79, pid=4121, name=python, GPU has fallen off the bus.")
	case i == 41:
		node.Annotations[orders.SilenceAnnotation("nvidia-xid")] = orders.Order{At: taken, Until: taken.Add(time.Hour)}.Encode()
		fail("nvidia-xid", "")
	case i == 42:
		node.Annotations[plan.MemoAnnotation("")] = `{"checks":{"nvidia-xid":{"held":"repeats"}}}`
		stored.Checks = []health.Status{{Name: "nvidia-xid", State: check.Passing, Held: health.HeldForRepeats, Repeats: 3}}
	case i == 99:
		values["memory-installed_gib"], values["dmi-bios_version"] = "480", "1.9.2"
	case i == 130:
		node.Annotations[orders.OutAnnotation] = orders.Order{By: "ana", At: taken, Reason: "new DIMM"}.Encode()
		node.Spec.Taints = []corev1.Taint{orders.OutTaint}
		fail("ecc", "mc0: 40 errors")
	case i == 250:
		stored.Renewed = taken.Add(-time.Hour)
	case i == 251:
		stored.ConfigError = "config.yaml:4: unknown field \"tains\"\x1b[2J"
	case i >= 300 && i < 340:
		stored.Checks = []health.Status{{Name: "kernel-oops", State: check.Unknown, Message: "open /dev/kmsg: permission denied"}}
	case i == 555:
		stored.Renewed = taken.Add(-time.Hour)
		node.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "Kubelet stopped posting node status."}
		node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: "NoSchedule"}, {Key: corev1.TaintNodeUnreachable, Effect: "NoExecute"}}
	}
	if i >= 400 {
		values["kernel-version.full"] = "6.8.0-51-generic"
	}
	set := facts.Set{}
	for fact, value := range values {
		source, _ := facts.SourceOf(fact)
		if set[source].Facts == nil {
			set[source] = facts.Source{Name: source, Facts: map[string]facts.Fact{}}
		}
		set[source].Facts[fact] = facts.Fact{Value: value}
	}
	text, err := set.MarshalJSON()
	if err := errors.Join(err, stored.Facts.UnmarshalJSON(text)); err != nil {
		t.Fatal(err)
	}
	return host
}

func TestAFleetOf600FitsATerminalWithTheWorstFirst(t *testing.T) {
	const width, height = 100, 12
	t.Setenv("COLUMNS", fmt.Sprint(width))
	var snapshot bytes.Buffer
	err := fleet.Snapshot{Taken: taken, Hosts: func(visit func(fleet.Host)) error {
		for i := range 600 {
			visit(madeUpHost(t, i))
		}
		return nil
	}}.Write(&snapshot)
	path := filepath.Join(t.TempDir(), "fleet.json")
	if err := errors.Join(err, os.WriteFile(path, snapshot.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	var transcript strings.Builder
	for _, command := range []string{
		"nodes", "nodes --problems", "nodes --problems gpu-01.example.com", "nodes --failing nvidia-xid", "nodes --failing nvidia-xd", "nodes absent",
		"nodes --sum", "nodes --sum --by topology.kubernetes.io/zone", "nodes --sum -o json",
		"facts kernel-version.full pci-*", "facts -l topology.kubernetes.io/zone=zone-2",
		"outliers", "outliers -l topology.kubernetes.io/zone=zone-2", "outliers --by rack",
	} {
		var stdout, stderr strings.Builder
		root := newRoot()
		root.SetArgs(append(strings.Fields(command), "--snapshot", path))
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		err := root.ExecuteContext(t.Context())
		lines := strings.SplitAfter(stdout.String(), "\n")
		for _, line := range lines {
			if strings.HasPrefix(command, "nodes") && utf8.RuneCountInString(line) > width+1 {
				t.Errorf("%s: too wide: %s", command, line)
			}
		}
		_, notes, _ := strings.Cut(stderr.String(), "\n") // the first has the snapshot's age
		fmt.Fprintf(&transcript, "$ muster %s\n%s%s", command, strings.Join(lines[:min(len(lines), height+2)], ""), notes)
		if err != nil {
			fmt.Fprintln(&transcript, "error:", strings.ReplaceAll(err.Error(), path, "fleet.json"))
		}
	}
	golden.Check(t, "testdata/fleet.golden", transcript.String())
}
