package fit

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

func schedulerOf(minor uint) *scheduler {
	return &scheduler{version: version.MajorMinor(1, minor), usage: usage{}}
}

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestVerdictsAgreeWithTheSchedulerOrAreInDoubt(t *testing.T) {
	const (
		gpu      = "containers: [{resources: {requests: {example.com/gpu: 2}}}]"
		twoCPUs  = "containers: [{name: c, resources: {requests: {cpu: 2}}}]"
		restarts = "containers: [{restartPolicyRules: [{action: RestartAllContainers}]}]"
		feature  = "RestartAllContainersOnContainerExits"
	)
	for name, c := range map[string]struct {
		minor                        uint
		spec, status, node, neighbor string
		class, classesUnread         bool
		want                         string
	}{
		"Gt holds":                     {spec: "tolerations: [{key: gen, operator: Gt, value: '3'}]", node: "spec: {taints: [{key: gen, value: '5', effect: NoSchedule}]}", want: "maybe taint gen=5"},
		"Lt does not":                  {spec: "tolerations: [{key: gen, operator: Lt, value: '3'}]", node: "spec: {taints: [{key: gen, value: '5', effect: NoSchedule}]}", want: "no taint gen=5"},
		"no GPU":                       {spec: gpu, want: "no needs 2 example.com/gpu, and the Node offers none"},
		"a GPU from DRA":               {spec: gpu, class: true, want: "maybe example.com/gpu would come from DeviceClass gpus"},
		"classes unread":               {spec: gpu, classesUnread: true, want: "maybe the Node offers no example.com/gpu"},
		"a plugin's GPUs win over DRA": {spec: gpu, class: true, node: "status: {allocatable: {example.com/gpu: 1}}", want: "no needs 2 example.com/gpu, and 1 of 1"},
		"an undeclared feature":        {minor: 36, spec: restarts, want: "no needs " + feature},
		"a declared one":               {minor: 36, spec: restarts, node: "status: {declaredFeatures: [" + feature + "]}", want: "yes"},
		"before they mattered":         {minor: 35, spec: restarts, want: "yes"},
		"a neighbor is shrinking": {spec: twoCPUs, want: "no needs 2 cpu, and 1 of 4 is free",
			neighbor: "{spec: {resources: {requests: {cpu: 1}}}, status: {resources: {requests: {cpu: 3}}, allocatedResources: {cpu: 3}}}"},
		"the pod itself is shrinking": {spec: twoCPUs, status: "containerStatuses: [{name: c, resources: {requests: {cpu: 8}}}]", want: "yes"},
	} {
		node := decode[corev1.Node](t, "status: {allocatable: {pods: 10, cpu: 4}, conditions: [{type: Ready, status: 'True'}]}")
		if err := yaml.UnmarshalStrict([]byte(c.node), node); err != nil {
			t.Fatal(err)
		}
		s := schedulerOf(c.minor)
		s.classesUnread = c.classesUnread
		if c.class {
			s.deviceClasses = map[corev1.ResourceName]string{"example.com/gpu": "gpus"}
		}
		s.usage.add(decode[corev1.Pod](t, c.neighbor))
		v := s.judge(decode[corev1.Pod](t, "{spec: {"+c.spec+"}, status: {"+c.status+"}}"), []*corev1.Node{node})[0]
		got := "yes"
		if !v.Fits {
			got = "no " + v.Blockers[0].Detail
		} else if len(v.Doubts) > 0 {
			got = "maybe " + v.Doubts[0]
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
