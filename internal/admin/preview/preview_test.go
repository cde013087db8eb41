package preview_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func proposal(t testing.TB, text string) preview.Proposal {
	t.Helper()
	path := filepath.Join(t.TempDir(), "muster.yaml")
	must(t, os.WriteFile(path, []byte("apiVersion: muster.internal/v1\n"+text), 0o600))
	c, err := configfile.Load(hostfs.OS, config.Flags{Config: path, AttributePrefix: config.DefaultAttributePrefix})
	must(t, err)
	return preview.Proposal{Config: c, Path: path}
}

// running returns a host whose agent has made its Node right for a config.
func running(t testing.TB, name, text string, cpus int) fleet.Host {
	t.Helper()
	c := proposal(t, text).Config
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "uid"}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	set := facts.Set{"cpu": {Name: "cpu", Facts: map[string]facts.Fact{"cpu-count": {Value: fmt.Sprint(cpus)}}}}
	p := plan.Compute(node, rules.Decide(rules.World{Config: c, Facts: set, Node: node}).Desired, time.Now())
	stored, err := report.Parse(report.Lease(report.Subject{Node: node, Config: c, Facts: set, Report: report.Report{Flags: &c.Flags}}))
	must(t, err)
	return fleet.Host{Node: p.Apply(p.Changes), Reports: []*report.Stored{stored}}
}

func fleetOf(hosts ...fleet.Host) fleet.Snapshot {
	return fleet.Snapshot{Taken: time.Now(), Hosts: func(visit func(fleet.Host)) error {
		for _, host := range hosts {
			visit(host)
		}
		return nil
	}}
}

func groups(r *preview.Result) (lines []string) {
	for _, g := range r.Groups {
		lines = append(lines, fmt.Sprintf("%s %s %s=%s %v", g.Op, g.Kind, g.Name, g.To, g.Nodes))
	}
	return lines
}

func TestTheMostHarmfulChangeComesFirstHoweverFewItReaches(t *testing.T) {
	const today = "labels: {gone: x, cpus: few}\ntaints: ['lifted:NoSchedule']"
	hosts := fleetOf(running(t, "c", today, 64), running(t, "b", today, 8), running(t, "a", today, 4))
	result, err := proposal(t, `
labels: {added: x, cpus: "${cpu-count}"}
taints: ['all:NoSchedule']
rules:
  - {when: cpu-count > 32, taints: ['big:NoExecute']}
  - {when: pci-0302_10de.present, labels: {gpu: x}}`).Run(hosts)
	must(t, err)
	want := []string{
		"add taint big:NoExecute= [c]", "add taint all:NoSchedule= [a b c]", "remove label gone= [a b c]", "update label cpus=4 [a b c]",
		"remove taint lifted:NoSchedule= [a b c]", "add label added=x [a b c]", "held label gpu= [a b c]",
	}
	if diff := cmp.Diff(want, groups(result)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAReportThatCannotBeTrustedIsNeverNoChange(t *testing.T) {
	for name, spoil := range map[string]func(*report.Stored){
		"stale":              func(s *report.Stored) { s.Renewed = s.Renewed.Add(-time.Hour) },
		"another instance's": func(s *report.Stored) { s.Instance = "host" },
		"with no flags":      func(s *report.Stored) { s.Flags = nil },
		"with no facts":      func(s *report.Stored) { s.Facts = report.Facts{} },
		"naming a file here": func(s *report.Stored) { s.Flags.Resources = "file://" + os.DevNull },
	} {
		host := running(t, "a", "", 4)
		spoil(host.Reports[0])
		result, err := proposal(t, "").Run(fleetOf(host))
		if err != nil || len(result.Unreported)+len(result.Uncertain) != 1 {
			t.Errorf("a report that is %s gives %+v, %v", name, result, err)
		}
	}
}

func TestAnAgentWhoseFlagsDoNotGoWithTheConfigIsNamed(t *testing.T) {
	host := running(t, "a", "", 4)
	host.Reports[0].Flags.Taints = []string{"disk:NoSchedule"}
	result, err := proposal(t, "checks: [{name: disk, file: /, taint: 'disk:NoSchedule'}]").Run(fleetOf(host))
	if err != nil || len(result.Refusing) != 1 {
		t.Errorf("it gives %+v, %v", result, err)
	}
}

func snapshot(t testing.TB) string {
	var text bytes.Buffer
	must(t, fleetOf(running(t, "a", "", 4), running(t, "b", "", 8)).Write(&text))
	return text.String()
}

func previewSnapshot(p preview.Proposal, text string) (*preview.Result, error) {
	snapshot, err := fleet.ReadSnapshot(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return p.Run(snapshot)
}

func TestASnapshotIsReadWholeOrNotAtAll(t *testing.T) {
	p, text := proposal(t, "rules: [{when: cpu-count > 4, labels: {big: x}}]"), snapshot(t)
	result, err := previewSnapshot(p, text)
	must(t, err)
	if diff := cmp.Diff([]string{"add label big=x [b]"}, groups(result)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for end := range len(text) - len("]}\n") + 1 {
		if _, err := previewSnapshot(p, text[:end]); err == nil {
			t.Fatalf("a snapshot cut to %q is accepted", text[:end])
		}
	}
	if _, err := previewSnapshot(p, strings.Replace(text, `"snapshotVersion":1`, `"snapshotVersion":2`, 1)); err == nil || !strings.Contains(err.Error(), "newer muster") {
		t.Errorf("a newer snapshot gives %v", err)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(snapshot(f))
	f.Add(`{"snapshotVersion":1,"taken":"2030-01-01T00:00:00Z","hosts":[{"node":{},"reports":[null]}]}`)
	p := proposal(f, "publish: ['*']\ntakeOver: ['*']\nrollout: {maxNodes: 1}")
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := previewSnapshot(p, text); err == nil && len(result.Changed) > result.Previewed {
			t.Errorf("%d of %d Nodes would change", len(result.Changed), result.Previewed)
		}
	})
}

func TestHardwareThatAHostLacksIsNoReasonForDoubt(t *testing.T) {
	p := proposal(t, "checks: [{name: raid, sysfs: {path: md*, max: 0, optional: true}, condition: RAIDHealthy}]")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid"}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	lacking := map[string]check.Result{"raid": {State: probe.NotApplicable, Message: "nothing matches /sys/md*"}}
	d := rules.Decide(rules.World{Config: p.Config, Node: node, Results: lacking})
	written := plan.Compute(node, d.Desired, time.Now())
	stored, err := report.Parse(report.Lease(report.Subject{Node: node, Config: p.Config, Report: report.Report{Flags: &p.Config.Flags, Checks: d.Checks}}))
	must(t, err)
	result, err := p.Run(fleetOf(fleet.Host{Node: written.Apply(written.Changes), Reports: []*report.Stored{stored}}))
	must(t, err)
	if got := groups(result); len(got) > 0 {
		t.Errorf("the config that it runs would change %q", got)
	}
}
