package fleet

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEveryFormOfWorkloadGivesItsPod(t *testing.T) {
	const spec = "{nodeSelector: {a: b}, containers: [{name: c}]}"
	const template = "{template: {spec: " + spec + "}}"
	for manifest, want := range map[string]string{
		"nodeSelector: {a: b}": "the placement",
		"---\r\n# a comment\r\n---\r\nnodeSelector:\r\n  a: b\r\n":            "the placement",
		`{"nodeSelector": {"a": "b"}, "tolerations": []}`:                     "the placement",
		"{kind: Pod, metadata: {name: p}, spec: " + spec + "}":                "Pod/p",
		"{kind: Deployment, spec: " + template + "}":                          "Deployment",
		"{kind: Rollout, spec: " + template + "}":                             "Rollout",
		"{kind: CronJob, spec: {jobTemplate: {spec: " + template + "}}}":      "CronJob",
		"{kind: PodTemplate, template: {spec: " + spec + "}}":                 "PodTemplate",
		"{kind: List, items: [{kind: Job, spec: " + template + "}]}":          "Job",
		"{kind: Service, spec: {}}\n---\n{kind: Job, spec: " + template + "}": "Job",
	} {
		if pod, err := ReadWorkload([]byte(manifest)); err != nil || pod.Name != want || pod.Spec.NodeSelector["a"] != "b" {
			t.Errorf("%s gives %v, %v", manifest, pod, err)
		}
	}
}

func TestWorkloadThatWouldGiveAWrongAnswerIsRefused(t *testing.T) {
	const required = "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [%s]}]}}"
	for manifest, want := range map[string]string{
		"":                                    "found no Pod",
		"kind: Service":                       "found no Pod",
		"just words":                          "not a Kubernetes object",
		"nodeselector: {a: b}":                `unknown field "nodeselector"`,
		"{kind: Pod, spec: {toleration: 1}}":  `unknown field "toleration"`,
		"tolerations: [{effect: noschedule}]": "is not one of",
		"tolerations: [{operator: exists}]":   "is not one of",
		"{nodeAffinity: {}, affinity: {}}":    "not both",
		"nodeSelector: {a: b}\n---\nnodeSelector: {c: d}":                "found 2 workloads",
		strings.Replace(required, "%s", "{key: a, operator: Within}", 1): "node affinity",
	} {
		if _, err := ReadWorkload([]byte(manifest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", manifest, err, want)
		}
	}
}

func TestOnlyADaemonSetToleratesACordonByDefault(t *testing.T) {
	node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Allocatable = requests(&corev1.Pod{})
	for kind, want := range map[string]bool{"DaemonSet": true, "Deployment": false} {
		pod, err := ReadWorkload([]byte("{kind: " + kind + ", spec: {template: {spec: {containers: []}}}}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := Fit(pod, []*corev1.Node{node}, nil)[0]; got.Fits != want {
			t.Errorf("a %s gets %+v", kind, got)
		}
	}
}

func FuzzReadWorkload(f *testing.F) {
	f.Add("{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}}}}")
	f.Add("nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}")
	f.Fuzz(func(t *testing.T, manifest string) {
		if pod, err := ReadWorkload([]byte(manifest)); err == nil && Fit(pod, []*corev1.Node{{}}, nil)[0].Fits {
			t.Error("it fits a Node with no room")
		}
	})
}
