package fit

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// readOne returns a manifest's first workload, and whatever is wrong with it.
func readOne(manifest string) (Workload, error) {
	workloads, err := ReadWorkloads([]byte(manifest))
	if err != nil {
		return Workload{}, err
	}
	return workloads[0], workloads[0].Err
}

func TestEveryFormOfWorkloadGivesItsPod(t *testing.T) {
	const spec = "{nodeSelector: {a: b}, containers: [{name: c}]}"
	const template = "{template: {spec: " + spec + "}}"
	for manifest, want := range map[string]string{
		"nodeSelector: {a: b}": "the placement",
		"---\r\n# a comment\r\n---\r\nnodeSelector:\r\n  a: b\r\n":                                  "the placement",
		`{"nodeSelector": {"a": "b"}, "tolerations": []}`:                                           "the placement",
		"{kind: Pod, metadata: {name: p}, spec: " + spec + "}":                                      "Pod/p",
		"{kind: Deployment, spec: " + template + "}":                                                "Deployment",
		"{kind: Rollout, spec: " + template + "}":                                                   "Rollout",
		"{kind: CronJob, spec: {jobTemplate: {spec: " + template + "}}}":                            "CronJob",
		"{kind: PodTemplate, template: {spec: " + spec + "}}":                                       "PodTemplate",
		"{kind: List, items: [{kind: Job, spec: " + template + "}]}":                                "Job",
		"{kind: JobList, items: [{spec: " + template + "}]}":                                        "Job",
		"{apiVersion: example.com/v1, kind: Job, spec: {queue: q, template: {spec: " + spec + "}}}": "Job",
		"{kind: Service, spec: {}}\n---\n{kind: Job, spec: " + template + "}":                       "Job",
	} {
		if w, err := readOne(manifest); err != nil || w.Name != want || w.Pod.Spec.NodeSelector["a"] != "b" {
			t.Errorf("%s gives %v, %v", manifest, w, err)
		}
	}
}

func TestWorkloadThatWouldGiveAWrongAnswerIsRefused(t *testing.T) {
	const required = "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [%s]}]}}"
	for manifest, want := range map[string]string{
		"":                                              "found no Pod",
		"kind: Service":                                 "found no Pod",
		`{"nodeSelector": {"a": "b", "a": "c"}}`:        "duplicate field",
		"just words":                                    "not a Kubernetes object",
		"nodeselector: {a: b}":                          `unknown field "nodeselector"`,
		"{kind: Pod, spec: {toleration: 1}}":            `unknown field "spec.toleration"`,
		"tolerations: [{effect: noschedule}]":           "is not one of",
		"tolerations: [{operator: exists}]":             "is not one of",
		"{nodeAffinity: {}, affinity: {}}":              "not both",
		"tolerations: [{operator: Exists, value: a}]":   "takes no value",
		"tolerations: [{effect: NoSchedule}]":           "needs operator Exists",
		"kind: Service\n---\nkind: [":                   "document 2",
		"{kind: Pod, spec: {nodeName: a, nodeName: b}}": "already set",
		"{kind: Pod, nodeSelector: {}, spec: {}}":       `unknown field "nodeSelector"`,
		"{kind: Job, spec: {template: {}}}":             `missing field "spec.template.spec"`,
		"{kind: Job, spec: {Template: {spec: {}}}}":     `unknown field "spec.Template"`,
		"{kind: Deployment, spec: {template: {nodeSelector: {}, spec: {}}}}":                 `unknown field "spec.template.nodeSelector"`,
		"{kind: Deployment, spec: {tolerations: [], template: {spec: {}}}}":                  `unknown field "spec.tolerations"`,
		"{kind: DaemonSet, spec: {template: {metadata: {affinity: {}}, spec: {}}}}":          `unknown field "spec.template.metadata.affinity"`,
		"{kind: CronJob, spec: {jobTemplate: {spec: {affinity: {}, template: {spec: {}}}}}}": `unknown field "spec.jobTemplate.spec.affinity"`,
		strings.Repeat("{kind: Pod, spec: {}}\n---\n", MaxWorkloads+1):                       "limit of 1000",
		strings.Replace(required, "%s", "{key: a, operator: Within}", 1):                     "node affinity",
	} {
		if _, err := readOne(manifest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", manifest, err, want)
		}
	}
}

func TestOnlyADaemonSetToleratesACordonByDefault(t *testing.T) {
	node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Allocatable = requests(&corev1.Pod{}, false)
	for kind, want := range map[string]bool{"DaemonSet": true, "Deployment": false} {
		w, err := readOne("{kind: " + kind + ", spec: {template: {spec: {containers: []}}}}")
		if err != nil {
			t.Fatal(err)
		}
		if got := schedulerOf(34).judge(w.Pod, []*corev1.Node{node})[0]; got.Fits != want {
			t.Errorf("a %s gets %+v", kind, got)
		}
	}
}

func TestEachWorkloadOfAStreamIsReadByItself(t *testing.T) {
	const pod = `{"kind": "Pod", "metadata": {"name": "%s"}, "spec": {}}` + "\n"
	a, b := fmt.Sprintf(pod, "a"), fmt.Sprintf(pod, "b")
	for _, between := range []string{
		"",
		"\r---\r",
		`{"kind": "ConfigMap", "data": {"a": "\/\ud83d\ude00"}}`,
		"---\n# Source: empty.yaml\n---\n",
		"---\n{kind: Service, metadata: {labels: {a: b, a: b}}}\n---\n",
		"---\n{kind: Dashboard, items: 3, spec: {template: text}}\n---\n",
		"---\n{kind: Job, spec: {misspelt: 1}}\n---\n",
	} {
		for _, preamble := range []string{"", "Pulled: example.com/shop:1.0\r\nDigest: sha256:00\r\n"} {
			workloads, err := ReadWorkloads([]byte(preamble + a + between + b))
			var names []string
			for _, w := range workloads {
				if w.Err == nil {
					names = append(names, w.Name)
				}
			}
			if err != nil || !slices.Equal(names, []string{"Pod/a", "Pod/b"}) {
				t.Errorf("%q and %q give %v, %v", preamble, between, names, err)
			}
		}
	}
}

func TestOddFieldInACustomTemplateIsAWarning(t *testing.T) {
	w, err := readOne("{kind: Rollout, spec: {template: {nodeSelector: {}, spec: {containers: []}}}}")
	if err != nil || !slices.Equal(w.Warnings, []string{`unknown field "spec.template.nodeSelector"`}) {
		t.Errorf("got %q, %v", w.Warnings, err)
	}
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else {
			maps.Copy(fields, jsonFields(f.Type))
		}
	}
	return fields
}

func TestFieldNamesAreThoseOfTheAPITypes(t *testing.T) {
	for _, workload := range []any{
		corev1.Pod{}, corev1.PodTemplate{}, corev1.ReplicationController{}, batchv1.Job{}, batchv1.CronJob{},
		appsv1.ReplicaSet{}, appsv1.Deployment{}, appsv1.DaemonSet{}, appsv1.StatefulSet{},
	} {
		at := reflect.TypeOf(workload)
		var fields map[string]reflect.Type
		for _, l := range levelsOf(at.Name()) {
			fields = jsonFields(at)
			if diff := cmp.Diff(slices.Sorted(maps.Keys(fields)), slices.Sorted(strings.FieldsSeq(l.fields))); diff != "" {
				t.Errorf("%s (-API +ours):\n%s", at, diff)
			}
			at = fields[l.next]
		}
		if fields["spec"] != reflect.TypeFor[corev1.PodSpec]() {
			t.Errorf("the levels of %T do not end at a pod", workload)
		}
	}
}

func TestImitationFollowsTheServersVersion(t *testing.T) {
	const limited = "resources: {limits: {cpu: 4, memory: 16Gi}}, initContainers: [{resources: {limits: {cpu: 1}}}]"
	const comparing = "tolerations: [{key: a, operator: Gt, value: '1'}]"
	for _, c := range []struct {
		minor      uint
		spec, want string
	}{
		{33, limited, "1 0 <nil>"},
		{34, limited, "1 16Gi <nil>"},
		{34, comparing, `0 0 toleration of "a": Kubernetes 1.34 has no operator "Gt"`},
		{35, comparing, "0 0 <nil>"},
	} {
		w, err := readOne("{kind: Pod, spec: {" + c.spec + "}}")
		if err != nil {
			t.Fatal(err)
		}
		err = imitateServer(&w.Pod.Spec, version.MajorMinor(1, c.minor))
		asked := requests(w.Pod, false)
		if got := fmt.Sprint(asked.Cpu(), asked.Memory(), err); got != c.want {
			t.Errorf("%s on 1.%d gives %s, want %s", c.spec, c.minor, got, c.want)
		}
	}
}

func FuzzReadWorkload(f *testing.F) {
	f.Add("{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}}}}")
	f.Add("nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}")
	f.Fuzz(func(t *testing.T, manifest string) {
		if w, err := readOne(manifest); err == nil && schedulerOf(36).judge(w.Pod, []*corev1.Node{{}})[0].Fits {
			t.Error("it fits a Node with no room")
		}
	})
}
