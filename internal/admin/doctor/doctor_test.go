package doctor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/admin/enroll"
	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
)

var (
	now      = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	starting = corev1.Taint{Key: "starting", Effect: corev1.TaintEffectNoSchedule}
)

// wantFindings compares each finding's status and detail with the start of one line.
func wantFindings(t *testing.T, name string, got []Finding, want ...string) {
	t.Helper()
	var lines []string
	for i, f := range got {
		line := string(f.Status) + " " + f.Detail
		if i < len(want) && strings.HasPrefix(line, want[i]) {
			line = want[i]
		}
		if lines = append(lines, line); f.Status != OK && f.Fix == "" {
			t.Errorf("%s: no fix for %s", name, line)
		}
	}
	if diff := cmp.Diff(want, lines); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func newNode(name string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taints}}
}

func reporting(node, namespace string, age time.Duration, checks ...health.Status) agent {
	return agent{&report.Stored{Node: node, Renewed: now.Add(-age), Report: report.Report{Checks: checks}}, newNode(node), namespace}
}

func TestAnInstallWithNoAgentIsFound(t *testing.T) {
	two := installs{namespaces: []string{"a", "b"}, daemonSets: []daemonSet{{ObjectMeta: metav1.ObjectMeta{Namespace: "b"}}}}
	inA, inB := reporting("n1", "a", 0), reporting("n2", "b", 0)
	wantFindings(t, "both run", absent(two, []agent{inA, inB}, true, now))
	wantFindings(t, "only access rules", absent(two, []agent{inB}, true, now), "problem no agent runs for the install in a")
	wantFindings(t, "all stopped", absent(two, []agent{reporting("n1", "a", time.Hour), inB}, true, now), "problem no agent runs")
	wantFindings(t, "pods that are starting", absent(two, []agent{inA}, true, now), "warning none is reporting in b")
	wantFindings(t, "one install's Node", absent(two, []agent{inA}, false, now))
	wantFindings(t, "a Node with none", absent(two, nil, false, now), "warning none has reported")
}

func TestUnknownChecksAreNotHealthy(t *testing.T) {
	for name, c := range map[string]struct {
		states []check.State
		want   []string
	}{
		"all decided":   {[]check.State{check.Passing, check.Failing, check.Undecided}, nil},
		"on one":        {[]check.State{check.Passing, check.Unknown}, []string{"warning n1: xid is unknown, so it would miss a fault: n1 says"}},
		"where it runs": {[]check.State{health.NotApplicable, check.Unknown}, []string{"problem n1: xid"}},
		"a whole fleet": {[]check.State{check.Unknown, check.Unknown, check.Unknown, check.Unknown}, []string{"problem n0, n1, n2 and 1 more: xid"}},
	} {
		all := []agent{reporting("stopped", "a", time.Hour, health.Status{Name: "xid", State: check.Unknown})}
		for i, state := range c.states {
			node := fmt.Sprint("n", i)
			all = append(all, reporting(node, "a", 0, health.Status{Name: "xid", State: state, Message: node + " says"}))
		}
		wantFindings(t, name, unknownChecks(all, now), c.want...)
	}
}

func TestHowAGateProtectsNewNodes(t *testing.T) {
	node, with := newNode("n"), []corev1.Taint{starting}
	node.Labels = map[string]string{nodePoolLabel: "general"}
	noPolicy := map[string][]corev1.Taint{"a": nil, "another": with}
	for want, a := range map[string]arrival{
		"ok n: gate g protects a new Node, since the API server": {admitted: map[string][]corev1.Taint{"a": with}},
		"ok n: gate g protects a new Node, since Karpenter":      {admitted: noPolicy, pools: map[string][]corev1.Taint{"general": with}},
		"ok n: gate g protects a new Node, since the kubelet":    {kubelet: kubelet{node: node, taints: with}},
		"warning n: gate g does not protect":                     {admitted: noPolicy, kubelet: kubelet{node: node, allTaints: true}},
		"warning n: gate g protects a new Node only if its":      {admitted: noPolicy, kubelet: kubelet{node: newNode("other"), taints: with}},
		"warning n: gate g protects a new Node only if an":       {kubelet: kubelet{node: node, allTaints: true}},
		"warning n: cannot tell":                                 {kubelet: kubelet{node: node}},
	} {
		wantFindings(t, want, a.newNodes([]checkTaint{
			{node: node, namespace: "a", check: "g", taint: starting, gate: true, inPod: true},
			{node: node, namespace: "a", check: "of-a-host", taint: starting, gate: true},
			{node: node, namespace: "a", check: "no-gate", taint: starting, inPod: true},
		}), want)
	}
}

func TestATaintThatNoGateWillLiftIsStranded(t *testing.T) {
	sets := []daemonSet{{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{gatesAnnotation: "other:NoSchedule, starting:NoSchedule"}}}, {}}
	gated, young := newNode("gated", starting), newNode("young", starting)
	young.CreationTimestamp.Time = now.Add(-time.Minute)
	nodes := []*corev1.Node{gated, young, newNode("left", starting), newNode("theirs", corev1.Taint{Key: "theirs", Effect: starting.Effect})}
	wantFindings(t, "", stranded(sets, nodes, []checkTaint{{node: gated, taint: starting}}, now), "problem left: the Node has starting:NoSchedule")
}

func TestKubeletsFlagsAreComparedWithItsNode(t *testing.T) {
	node := newNode("n", corev1.Taint{Key: "kept", Effect: starting.Effect})
	node.Labels = map[string]string{"rack": "r1"}
	gate := []checkTaint{{node: node, taint: starting, gate: true}}
	for line, want := range map[string][]string{
		"containerd --node-labels=a=b":      nil,
		"/bin/kubelet --v 2 --node-labels=": {"ok"},
		"kubelet --node-labels rack=r2,a=b": {"problem the Node lacks rack=r2,a=b;"},
		"kubelet --config=/kubelet.yaml":    {"warning the Node lacks filed:NoSchedule;"},
		"kubelet --config=/absent":          {"ok"},
		"kubelet --node-labels":             {"warning cannot read its flags"},
		"kubelet --config=/kubelet.yaml --node-labels=rack=r1 --register-with-taints=kept:NoSchedule,starting:NoSchedule": {"ok"},
	} {
		root := t.TempDir()
		err := os.CopyFS(root, fstest.MapFS{
			"proc/42/cmdline": {Data: []byte(strings.ReplaceAll(line, " ", "\x00"))},
			"kubelet.yaml":    {Data: []byte("registerWithTaints: [{key: filed, effect: NoSchedule}]")},
		})
		if err != nil {
			t.Fatal(err)
		}
		wantFindings(t, line, readKubelet(root, node).findings(gate), want...)
	}
}

func TestOneAllowedWriteOutweighsAnyRefusal(t *testing.T) {
	outage := errors.New("outage")
	for _, c := range []struct {
		answers []error
		want    error
	}{
		{[]error{enroll.ErrNoRights, enroll.ErrNoRights}, enroll.ErrNoRights},
		{[]error{enroll.ErrNoRights, nil}, nil},
		{[]error{outage, nil}, outage},
		{[]error{nil, enroll.ErrUnconfined, outage}, enroll.ErrUnconfined},
	} {
		if got := judge(c.answers); !errors.Is(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.answers, got, c.want)
		}
	}
}

func TestAccountsAreThoseOfGrantsAndDaemonSets(t *testing.T) {
	grants := []install.Grant{
		{Accounts: []types.NamespacedName{{Namespace: "a", Name: "muster"}}, Hosts: []string{"a-hosts"}},
		{Hosts: []string{"a-hosts"}},
		{Accounts: []types.NamespacedName{{Namespace: "b", Name: "muster"}}},
	}
	sets := []daemonSet{{ObjectMeta: metav1.ObjectMeta{Namespace: "b"}}}
	for _, c := range []struct {
		got  []account
		want string
	}{
		{accountsOf(grants, sets, ""), "[the hosts in a-hosts the pods of a/muster the pods of b/default the pods of b/muster]"},
		{accountsOf(grants, nil, "a"), "[the hosts in a-hosts the pods of a/muster]"},
		{accountsOf(grants, nil, "c"), "[]"},
	} {
		if fmt.Sprint(c.got) != c.want {
			t.Errorf("got %v, want %s", c.got, c.want)
		}
	}
}
