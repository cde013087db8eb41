//go:build chart

package chart_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const servesPolicies = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"

func TestTheChartFindsTheGates(t *testing.T) {
	const gate = "checks: [{name: a, gate: boot, taint: 'a:NoSchedule'}]"
	for name, c := range map[string]struct {
		config any
		files  map[string]string
		want   string
	}{
		"none":              {config: "checks: [{name: a, taint: 'a:NoSchedule'}]"},
		"text":              {config: "\ufeff" + gate + "\r\n", want: "a:NoSchedule"},
		"fields":            {config: json.RawMessage(`{"checks": [{"name": "a", "gate": "once", "taint": "a=b:NoSchedule"}]}`), want: "a=b:NoSchedule"},
		"a list of one":     {config: "checks: {name: a, gate: once, taint: {key: a, value: '010', effect: NoSchedule}}", want: "a=010:NoSchedule"},
		"one taint for two": {config: "checks: [&a {name: a, gate: once, taint: {key: a, effect: NoSchedule}}, {<<: *a, name: b}]", want: "a:NoSchedule"},
		"not YAML":          {config: "checks: ["},
		"not a taint":       {config: `checks: [{name: a, gate: once, taint: '" + a:NoSchedule'}]`},
		"not included":      {config: "include: '*.yaml'", files: map[string]string{"pools/a.yaml": gate, "a.yml": gate}},
		"included by an include": {
			config: "include: [/usr/share/muster/checks/kernel.yaml, 'pools/[a-c]*.yaml']",
			files:  map[string]string{"pools/all.yaml": "include: [../gate.yaml, all.yaml]", "gate.yaml": gate}, want: "a:NoSchedule",
		},
		"changed by the includer": {
			config: "include: /etc/muster/gate.yaml\nchecks: [{name: a, taint: 'b:NoSchedule'}]",
			files:  map[string]string{"gate.yaml": gate}, want: "b:NoSchedule",
		},
	} {
		t.Run(name, func(t *testing.T) {
			values, err := json.Marshal(map[string]any{"config": c.config, "files": c.files})
			rig.Must(t, err)
			all := render(t, "muster", "muster", servesPolicies, "--values", write(t, t.TempDir(), "values.json", string(values)))
			if got := get[appsv1.DaemonSet](t, all, "DaemonSet/muster/muster").Annotations["muster.internal/gates"]; got != c.want {
				t.Errorf("the gates are %q, want %q", got, c.want)
			}
			policy := get[admissionv1.MutatingAdmissionPolicy](t, all, "MutatingAdmissionPolicy//muster-gates")
			if got := policy.Spec.Variables[0].Expression; got != strconv.Quote(c.want) {
				t.Errorf("the policy has %s, want %q", got, c.want)
			}
		})
	}
	if render(t, "muster", "muster", "--set-literal=config="+gate)["MutatingAdmissionPolicy//muster-gates"] != nil {
		t.Error("a cluster that does not serve the policy gets it")
	}
}

// awaitTaints waits until a kubelet's new Node, made so by claims, would get just these taints.
func awaitTaints(r *rig.Rig, want string, claims ...string) {
	r.T.Helper()
	credentials, err := r.Kubelet("new")
	rig.Must(r.T, err)
	nodes := kubernetes.NewForConfigOrDie(credentials).CoreV1().Nodes()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}}
	rig.Set(append([]string{"label kubernetes.io/os=linux"}, claims...)...)(node)
	r.Eventually(func() error {
		created, err := nodes.Create(r.T.Context(), node, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		rig.Must(r.T, err)
		var taints []string
		for _, taint := range created.Spec.Taints {
			if taint.Key != corev1.TaintNodeNotReady {
				taints = append(taints, taint.ToString())
			}
		}
		if got := strings.Join(slices.Sorted(slices.Values(taints)), " "); got != want {
			return fmt.Errorf("a Node with %q gets %q, want %q", claims, got, want)
		}
		return nil
	})
}

func chartGates(r *rig.Rig) {
	// No Node could run the hook that validates the config.
	helm(r, "gated", "install", "gated", chart, "--create-namespace", "--no-hooks", "--values", r.File("values.yaml", `
nodeSelector: {pool: a}
config: |
  checks:
    - {name: a, gate: boot, taint: "a:NoSchedule"}
    - {name: b, gate: once, taint: "b=c:NoSchedule"}
    - {name: c, taint: "c:NoSchedule"}`))
	const pool, both = "label pool=a", "a:NoSchedule b=c:NoSchedule"
	awaitTaints(r, both, pool)
	awaitTaints(r, both+" other:NoExecute", pool, "taint other:NoExecute", "taint a:NoSchedule")
	awaitTaints(r, "a:NoSchedule b=kubelets:NoSchedule", pool, "taint b:NoSchedule=kubelets")
	for _, label := range []string{"pool=b", "kubernetes.io/os=windows", "muster.internal/standalone=true", "type=virtual-kubelet", "eks.amazonaws.com/compute-type=fargate"} {
		awaitTaints(r, "", pool, "label "+label)
	}

	helm(r, "gated", "upgrade", "gated", chart, "--no-hooks", "--reuse-values", "--values", r.File("values.yaml", `
tolerations: [{key: gpu, value: big}]
nodeExpressions: [{key: cores, operator: Gt, values: ["8"]}]`))
	const large = "label cores=16"
	awaitTaints(r, "", pool)
	awaitTaints(r, "", pool, "label cores=8")
	awaitTaints(r, both, pool, large)
	awaitTaints(r, both+" gpu=big:NoSchedule", pool, large, "taint gpu:NoSchedule=big")
	awaitTaints(r, "gpu=small:NoSchedule", pool, large, "taint gpu:NoSchedule=small")
	n := r.Node("gated").Create(rig.Set("label kubernetes.io/os=linux", pool, large))
	n.Has("taint a:NoSchedule")
	awaitPods(r, "gated", n.Name)

	helm(r, "gated", "uninstall", "gated")
	awaitTaints(r, "", pool, large)
}

func componentGates(r *rig.Rig) {
	page, err := os.ReadFile(filepath.Join(cluster.Root(), "docs", "autoscalers.md"))
	rig.Must(r.T, err)
	documented := regexp.MustCompile("(?s)components:.*?\n```").FindString(string(page))
	overlay := strings.NewReplacer("../../", "", "```", "", "manifests/gates]", "manifests/gates, manifests/gates/v1beta1]",
		// Neither a mistake nor a repeat may keep a Node out.
		"example.com/starting:NoSchedule", "a:NoSchedule, a=b:NoSchedule, b:NoSchedul, c d:NoSchedule, e=f=g:NoSchedule, h=i:PreferNoSchedule,",
	).Replace(documented) + `  - patch: '{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: muster, namespace: muster}, spec: {template: {spec: {nodeSelector: {pool: a}}}}}'
namespace: overlaid
nameSuffix: -a`
	dir := r.Overlay(overlay)
	r.Kubectl("apply", "-k", dir)
	awaitTaints(r, "a:NoSchedule h=i:PreferNoSchedule", "label pool=a")
	awaitTaints(r, "", "label pool=b")
	awaitTaints(r, "", "label pool=a", "label type=virtual-kubelet")
	r.Kubectl("delete", "-k", dir, "--wait=false")
	awaitTaints(r, "", "label pool=a")
}
