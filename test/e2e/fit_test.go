package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/test/rig"
)

type fitOutput struct{ Nodes []fleet.Verdict }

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
	}
	if verdicts[true] < 20 || verdicts[false] < 20 {
		t.Errorf("the cases are too one-sided to compare: %v", verdicts)
	}
	// A running pod's own requests do not count against it.
	r.Muster("fit", "--pod", "default/on-busy", "busy").Expect(0, "busy yes")
	r.Muster("fit", "--pod", "default/absent").Expect(1, "not found")
}

func TestFitNamesEveryBlockerAtOnce(t *testing.T) {
	m := rig.Shared(t).Machine("blocked", `checks: [{name: disk, file: $DIR/no, taint: "disk:NoSchedule"}]`)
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
