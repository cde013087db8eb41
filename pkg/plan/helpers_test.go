package plan_test

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/pkg/plan"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

var (
	labelKey      = plan.Key{Kind: plan.Label, Name: "example.com/k"}
	annotationKey = plan.Key{Kind: plan.Annotation, Name: "example.com/k"}
	taintKey      = plan.Key{Kind: plan.Taint, Name: "example.com/k:NoExecute"}
	conditionKey  = plan.Key{Kind: plan.Condition, Name: "DiskHealthy"}
	resourceKey   = plan.Key{Kind: plan.Resource, Name: "example.com/k"}
	everyKind     = []plan.Key{labelKey, annotationKey, taintKey, conditionKey, resourceKey}
)

// values returns two valid values for key.
func values(key plan.Key) []string {
	switch key.Kind {
	case plan.Condition:
		return []string{"True", "False"}
	case plan.Resource:
		return []string{"1k", "0"}
	case plan.Annotation:
		return []string{"say \"a\"\n<b>", ""}
	}
	return []string{"a", ""}
}

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

type wants = map[plan.Key]plan.Want

func newNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n1", ResourceVersion: "7", Labels: map[string]string{}, Annotations: map[string]string{}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{}, Allocatable: corev1.ResourceList{}},
	}
}

// put adds a key as another writer would, without the package's help.
func put(node *corev1.Node, key plan.Key, value string) {
	earlier := metav1.NewTime(now.Add(-time.Hour))
	switch key.Kind {
	case plan.Label:
		node.Labels[key.Name] = value
	case plan.Annotation:
		node.Annotations[key.Name] = value
	case plan.Taint:
		name, effect, _ := strings.Cut(key.Name, ":")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: name, Value: value, Effect: corev1.TaintEffect(effect), TimeAdded: &earlier})
	case plan.Condition:
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(key.Name), Status: corev1.ConditionStatus(value), LastHeartbeatTime: earlier, LastTransitionTime: earlier,
		})
	case plan.Resource:
		node.Status.Capacity[corev1.ResourceName(key.Name)] = resource.MustParse(value)
		node.Status.Allocatable[corev1.ResourceName(key.Name)] = resource.MustParse(value)
	}
}

// own writes a record by hand, so that the tests also pin the stored format.
func own(node *corev1.Node, keys ...plan.Key) {
	if len(keys) == 0 {
		return
	}
	kinds := map[plan.Kind]map[string]string{}
	for _, key := range keys {
		if kinds[key.Kind] == nil {
			kinds[key.Kind] = map[string]string{}
		}
		kinds[key.Kind][key.Name] = ""
	}
	text, _ := json.Marshal(kinds)
	node.Annotations["muster.internal/owned"] = `{"version":1,"keys":` + string(text) + "}"
}

func owns(node *corev1.Node, instance string, key plan.Key) bool {
	record, _ := plan.ReadRecord(node, instance)
	_, ok := record.Keys[key]
	return ok
}

func decision(p *plan.Plan, key plan.Key) plan.Change {
	for _, c := range slices.Concat(p.Changes, p.Skipped, p.Kept) {
		if c.Key == key {
			return c
		}
	}
	return plan.Change{}
}

// serve applies a patch as the API server does: each endpoint ignores the
// other's half of the Node.
func serve(t tester, node *corev1.Node, patch plan.Patch) *corev1.Node {
	t.Helper()
	text, _ := json.Marshal(node)
	text, err := jsonpatch.MergePatch(text, patch.Data)
	var patched corev1.Node
	if err == nil {
		err = json.Unmarshal(text, &patched)
	}
	if err != nil {
		t.Fatalf("apply %s: %v", patch.Data, err)
	}
	if slices.Contains(patch.Subresources, "status") {
		patched.Spec = node.Spec
	} else {
		patched.Status = node.Status
	}
	return &patched
}

// converge plans and writes until nothing is left, and returns the last Node
// and the one after each write.
func converge(t tester, node *corev1.Node, desired plan.Desired) (last *corev1.Node, written []*corev1.Node) {
	t.Helper()
	for range 3 {
		p := plan.Compute(node, desired, now)
		planned := p.Apply(plan.NextWrite(p.Changes))
		patch := plan.Diff(node, planned)
		if patch.Empty {
			if len(p.Changes) > 0 {
				t.Fatalf("nothing to write, and the plan still has %v", p.Changes)
			}
			return node, written
		}
		node = serve(t, node, patch)
		sameNode(t, planned, node)
		written = append(written, node)
	}
	t.Fatalf("still writing after the two requests that any plan needs")
	return nil, nil
}

func sameNode(t tester, want, got *corev1.Node) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("Node (-want +got):\n%s", diff)
	}
}
