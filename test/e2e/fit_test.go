package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/admin/fit"
	"github.com/muster/muster/test/rig"
)

type fitOutput struct {
	Workload, Error string
	Nodes           []fit.Verdict
	Warnings        []string
	Workloads       []fitOutput
}

// fitReader returns the kubeconfig of a user who may not create Pods.
func fitReader(r *rig.Rig, name string) string {
	r.T.Helper()
	// kubectl would refuse a resource that an older server lacks.
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"get", "list"}, APIGroups: []string{"", "resource.k8s.io"}, Resources: []string{"nodes", "pods", "deviceclasses"}},
	}}
	rig.Must(r.T, failure(r.Client.RbacV1().ClusterRoles().Create(r.T.Context(), role, metav1.CreateOptions{})))
	r.Kubectl("create", "clusterrolebinding", name, "--clusterrole="+name, "--user="+name)
	config, err := r.User(name)
	rig.Must(r.T, err)
	client, err := kubernetes.NewForConfig(config)
	rig.Must(r.T, err)
	r.Eventually(func() error {
		return failure(client.CoreV1().Nodes().List(r.T.Context(), metav1.ListOptions{Limit: 1}))
	})
	return r.KubeconfigOf(config)
}

// schedules reports whether the real scheduler binds pod to a Node, given no other choice.
func schedules(r *rig.Rig, pod corev1.Pod, node string) (bound bool) {
	r.T.Helper()
	pod = *pod.DeepCopy()
	pod.Name = pod.Name + "-" + node
	if pod.Spec.NodeSelector == nil {
		pod.Spec.NodeSelector = map[string]string{}
	}
	pod.Spec.NodeSelector[corev1.LabelHostname] = node
	pods := r.Client.CoreV1().Pods("default")
	rig.Must(r.T, failure(pods.Create(r.T.Context(), &pod, metav1.CreateOptions{})))
	r.Eventually(func() error {
		got, err := pods.Get(r.T.Context(), pod.Name, metav1.GetOptions{})
		if err != nil || len(got.Status.Conditions) == 0 {
			return errors.Join(err, errors.New("the scheduler has not decided"))
		}
		bound = got.Spec.NodeName != ""
		return nil
	})
	rig.Must(r.T, pods.Delete(r.T.Context(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	return bound
}

func TestFitAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	r.Node("plain").Create()
	r.Node("gpu").Create(rig.Set("label class=gpu", "label gen=7", "taint gpu:NoSchedule=yes", "resource example.com/gpus=2"))
	r.Node("shy").Create(rig.Set("label gen=3", "taint shy:PreferNoSchedule"))
	r.Node("evicting").Create(rig.Set("taint out:NoExecute"))
	r.Node("busy").Create()
	r.Node("full").Create(rig.Set("resource pods=1"))
	r.Node("cordoned").Create(func(n *corev1.Node) { n.Spec.Unschedulable = true })
	r.Node("down").Create(rig.Set("condition Ready=False"))
	names := []string{"plain", "gpu", "shy", "evicting", "busy", "full", "cordoned", "down"}
	for _, name := range names[:len(names)-1] {
		r.Node(name).Await("no taint node.kubernetes.io/not-ready:NoSchedule")
	}
	r.KeepAlive(names...)
	for node, cpu := range map[string]string{"busy": "3500m", "full": "0"} {
		r.Kubectl("create", "-f", r.File("pod.yaml", fmt.Sprintf(
			"---\n{apiVersion: v1, kind: Pod, metadata: {name: on-%[1]s}, spec: {nodeName: %[1]s, containers: [{name: c, image: i, resources: {requests: {cpu: '%[2]s'}}}]}}", node, cpu)))
	}

	const required = "tolerations: [{operator: Exists}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}"
	verdicts := map[bool]int{}
	reader := fitReader(r, "reader")
	for name, c := range map[string]struct{ spec, resources string }{
		"any":        {},
		"tolerant":   {spec: "tolerations: [{operator: Exists}]"},
		"cordon":     {spec: "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}, {key: gpu, value: 'no'}]"},
		"unready":    {spec: "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}, {key: out, effect: NoExecute}]"},
		"selector":   {spec: "nodeSelector: {class: gpu}, tolerations: [{key: gpu, value: 'yes'}]"},
		"terms":      {spec: fmt.Sprintf(required, "{matchExpressions: [{key: gen, operator: Gt, values: ['5']}]}, {matchFields: [{key: metadata.name, operator: In, values: [plain]}]}")},
		"negative":   {spec: fmt.Sprintf(required, "{matchExpressions: [{key: class, operator: NotIn, values: [gpu]}, {key: gen, operator: Exists}]}")},
		"preferring": {spec: "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: none, operator: Exists}]}}]}}"},
		"limits":     {resources: "limits: {cpu: 1}"},
		"init":       {spec: "initContainers: [{name: i, image: i, resources: {requests: {memory: 9Gi}}}]"},
		"gated":      {spec: "schedulingGates: [{name: example.com/quota}]"},
		"pod-limit":  {spec: "resources: {limits: {cpu: 16, memory: 16Gi}}", resources: "requests: {cpu: 1}"},
		"pod-init":   {spec: "resources: {limits: {memory: 16Gi}}, initContainers: [{name: i, image: i, resources: {requests: {memory: 1Gi}}}]"},
		"extended":   {spec: "tolerations: [{operator: Exists}]", resources: "limits: {example.com/gpus: 2}"},
	} {
		manifest := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: i, resources: {%s}}], %s}}", name, c.resources, c.spec)
		var pod corev1.Pod
		rig.Must(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
		out, code := r.Muster("fit", "-f", r.File("pod.yaml", manifest), "-o", "json"), 2
		for _, v := range decode[fitOutput](t, out).Nodes {
			if verdicts[v.Fits]++; v.Fits {
				code = 0
			}
			if bound := schedules(r, pod, v.Node); bound != v.Fits {
				t.Errorf("pod %s on %s: the scheduler says %t, and muster %+v", name, v.Node, bound, v)
			}
		}
		out.Expect(code)
		equal(t, name+": warnings of a failed dry run", strings.Contains(out.Stderr, "dry run"), false)
		imitated := r.Muster("fit", "-f", r.File("pod.yaml", manifest), "-o", "json", "--kubeconfig", reader).Expect(code, "dry run", "cannot create")
		equal(t, name+" without a dry run", decode[fitOutput](t, imitated).Nodes, decode[fitOutput](t, out).Nodes)
	}
	if verdicts[true] < 20 || verdicts[false] < 20 {
		t.Errorf("the cases are too one-sided to compare: %v", verdicts)
	}
	// A pod that names its Node is not the scheduler's to place.
	for node, code := range map[string]int{"cordoned": 0, "gpu": 0, "evicting": 2} {
		r.Muster("fit", node, "-f", r.File("pod.yaml", "{kind: Pod, spec: {nodeName: "+node+"}}")).Expect(code)
	}
	// A running pod's own requests do not count against it.
	r.Muster("fit", "--pod", "default/on-busy", "busy").Expect(0, "busy yes")
	r.Muster("fit", "--pod", "default/absent").Expect(1, "not found")

	// A namespace that is still to be made does not get the LimitRange of the one that stands in for it.
	r.Kubectl("create", "-f", r.File("limits.yaml",
		"---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 6}}]}}"))
	pod := r.File("pod.yaml", "{kind: Pod, spec: {containers: [{name: c, image: i}]}}")
	r.Eventually(func() error {
		if out := r.Muster("fit", "plain", "-f", pod); !strings.Contains(out.Stdout, "needs 6 cpu") {
			return errors.New(out.Stdout + out.Stderr)
		}
		return nil
	})
	r.Muster("fit", "plain", "-f", pod, "--workload-namespace", "absent").Expect(0)
}

func TestFitNamesEveryBlockerAtOnce(t *testing.T) {
	m := rig.Shared(t).Machine("blocked", `checks: [{name: disk, file: no, taint: "disk:NoSchedule", maxNodes: 100%}]`)
	m.Create(rig.Set("condition Ready=False"), func(n *corev1.Node) { n.Spec.Unschedulable = true })
	m.Do("run", "--once").Expect(0)
	out := m.Muster("fit", m.Name, "-f", m.File("job.yaml", `
kind: CronJob
metadata: {name: nightly}
spec: {jobTemplate: {spec: {template: {spec: {nodeSelector: {zone: a}, containers: [{name: c, resources: {requests: {cpu: 5}}}]}}}}}`))
	out.Expect(2, "cordoned", "Ready is", "taint disk:NoSchedule is not tolerated (set by check disk)",
		"needs zone=a, and there is no such label", "needs 5 cpu, and 4 of 4 is free", "0 of 1 Nodes accept CronJob/nightly", "Not evaluated: volumes")
	equal(t, "lines", strings.Count(out.Stdout, "\n"), 6)
}

func TestFitRefusesWhatTheServerDoes(t *testing.T) {
	r := rig.Shared(t)
	node := r.Node("fit-refusing").Create()
	reader := fitReader(r, "fit-reader")
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, %s spec: {%s containers: [{name: c, image: i}]}}}}`
	refused := map[string]string{
		`unknown field "spec.template.nodeSelector"`: fmt.Sprintf(deployment, "nodeSelector: {a: b},", ""),
	}
	server, err := r.Client.Discovery().ServerVersion()
	rig.Must(t, err)
	if version.MustParse(server.GitVersion).LessThan(version.MajorMinor(1, 35)) { // after that, a feature gate decides
		refused[`"Gt"`] = fmt.Sprintf(deployment, "", "tolerations: [{key: gen, operator: Gt, value: '3'}],")
	}
	for want, manifest := range refused {
		file := r.File("web.yaml", "---\n"+manifest)
		out, err := r.Cluster.Kubectl(t.Context(), "create", "--dry-run=server", "-f", file)
		if err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("kubectl says %s, %v; want %s", out, err, want)
		}
		equal(t, "output", r.Muster("fit", node.Name, "-f", file).Expect(1, "Deployment/web", want).Stdout, "")
		r.Muster("fit", node.Name, "-f", file, "--workload-namespace", "fit-absent").Expect(1, want)
		r.Muster("fit", node.Name, "-f", file, "--kubeconfig", reader).Expect(1, want)
	}
	r.Muster("fit", node.Name, "-f", r.File("placement.yaml", "nodeSelector: {'a b': c}")).Expect(1, "refuses", "spec.nodeSelector")
}

func TestFitAnswersForEachWorkloadOfAChart(t *testing.T) {
	r := rig.Shared(t)
	node := r.Node("fit-chart").Create()
	r.Kubectl("create", "-f", r.File("cluster.yaml", `---
{apiVersion: v1, kind: Namespace, metadata: {name: fit-shop, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: fit-shop}, spec: {limits: [{type: Container, defaultRequest: {cpu: 6}}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: fit-vm}, handler: vm, scheduling: {nodeSelector: {vm: kata}}}`))
	const chart = `Pulled: example.com/charts/shop:1.0.0
Digest: sha256:0123
---
# Source: shop/templates/account.yaml
{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}}
---
kind: StatefulSet
metadata: {name: db}
spec:
  volumeClaimTemplates: [{metadata: {name: data}}]
  template: {spec: {serviceAccountName: shop, containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /data}]}]}}
---
kind: Deployment
metadata: {name: web, namespace: fit-new}
spec: {template: {spec: {serviceAccountName: shop, priorityClassName: fit-new, runtimeClassName: fit-vm, containers: [{name: c, image: i}]}}}
---
kind: DaemonSet
metadata: {name: logs}
spec: {template: {spec: {hostPID: true, runtimeClassName: fit-new, containers: [{name: c, image: i}]}}}
---
kind: Pod
metadata: {name: test, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 1}}}]}
`
	fit := func(manifest string, more ...string) rig.Output {
		return r.Muster(append([]string{"fit", node.Name, "--workload-namespace", "fit-shop", "-f", r.File("chart.yaml", manifest)}, more...)...)
	}
	node.Await("no taint node.kubernetes.io/not-ready:NoSchedule")
	r.Eventually(func() error {
		return failure(r.Client.CoreV1().ServiceAccounts("fit-shop").Get(t.Context(), "default", metav1.GetOptions{}))
	})
	r.KeepAlive(node.Name)
	out := fit(chart).Expect(2, "WORKLOAD NODE FITS BLOCKERS",
		"StatefulSet/db "+node.Name+" no needs 6 cpu", "Deployment/web "+node.Name+" no needs vm=kata",
		"DaemonSet/logs "+node.Name+" yes", "Pod/test "+node.Name+" yes", "1 of 1 Nodes accept Pod/test",
		`namespace "fit-new" does not exist`, `PriorityClass "fit-new"`, `RuntimeClass "fit-new"`, "violates PodSecurity")
	t.Log("\n" + out.Stdout + out.Stderr)

	var got []string
	for _, w := range decode[fitOutput](t, fit(chart+"---\n{kind: Job, metadata: {name: bad}}", "-o", "json").Expect(1, "Job/bad: missing")).Workloads {
		got = append(got, fmt.Sprint(w.Workload, " ", len(w.Nodes), len(w.Warnings), w.Error != ""))
	}
	equal(t, "workloads, with their verdicts, warnings and error", got,
		[]string{"StatefulSet/db 1 0 false", "Deployment/web 1 2 false", "DaemonSet/logs 1 2 false", "Pod/test 1 0 false", "Job/bad 0 0 true"})
	// A placement is no pod, so the LimitRange does not count.
	equal(t, "placement", fit("tolerations: []").Expect(0).Stdout[:4], "NODE")

	pods, err := r.Client.CoreV1().Pods("fit-shop").List(t.Context(), metav1.ListOptions{})
	rig.Must(t, err)
	equal(t, "pods stored", len(pods.Items), 0)
}
