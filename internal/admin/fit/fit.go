// Package fit says which Nodes accept a pod, as the scheduler would, and why the rest do not.
package fit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/pkg/plan"
)

// NotEvaluated is what the scheduler weighs and [Judge] does not.
var NotEvaluated = []string{"volumes", "pod affinity", "topology spread", "host ports", "resource claims", "preemption"}

// A Verdict says whether one Node accepts a pod.
type Verdict struct {
	Node     string    `json:"node"`
	Fits     bool      `json:"fits"`
	Blockers []Blocker `json:"blockers,omitempty"`
}

// A Blocker is one reason that a Node does not accept a pod.
type Blocker struct {
	// Kind is schedulingGate, cordon, ready, taint, nodeName, selector, affinity or resource.
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
	// Check is the muster check behind a taint.
	Check string `json:"check,omitempty"`
}

// Usage is what the pods on each Node request, with their number as "pods".
type Usage map[string]corev1.ResourceList

// readUsage adds up the requests of the running pods, but for the one whose UID
// is except. With just one Node given, it reads only that Node's.
func readUsage(ctx context.Context, client *kube.Client, nodes []*corev1.Node, except types.UID) (Usage, error) {
	selector := "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="
	if len(nodes) == 1 {
		selector += ",spec.nodeName=" + nodes[0].Name
	}
	usage := Usage{}
	err := kube.Each(ctx, client.Pods("").List, metav1.ListOptions{FieldSelector: selector}, func(pod *corev1.Pod) error {
		if pod.UID != except {
			usage.add(pod)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list Pods: %w", err)
	}
	return usage, nil
}

func (u Usage) add(pod *corev1.Pod) {
	if u[pod.Spec.NodeName] == nil {
		u[pod.Spec.NodeName] = corev1.ResourceList{}
	}
	for name, q := range requests(pod) {
		q.Add(u[pod.Spec.NodeName][name])
		u[pod.Spec.NodeName][name] = q
	}
}

func requests(pod *corev1.Pod) corev1.ResourceList {
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

// Judge gives every reason that each Node has for not accepting pod.
func Judge(pod *corev1.Pod, nodes []*corev1.Node, usage Usage) []Verdict {
	wanted, affinity := requests(pod), newAffinity(&pod.Spec)
	var gates []Blocker
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, Blocker{Kind: "schedulingGate", Detail: "waits for scheduling gate " + gate.Name})
	}
	verdicts := make([]Verdict, len(nodes))
	for i, node := range nodes {
		blockers := slices.Concat(gates,
			taintBlockers(&pod.Spec, node), affinity.blockers(node), resourceBlockers(wanted, node, usage[node.Name]))
		verdicts[i] = Verdict{node.Name, len(blockers) == 0, blockers}
	}
	return verdicts
}

func taintBlockers(spec *corev1.PodSpec, node *corev1.Node) (blockers []Blocker) {
	blocks := func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !corev1helpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &t, true)
	}
	taints := slices.Clone(node.Spec.Taints)
	// A cordon or a Ready status blocks as the taints that stand for it do,
	// whether or not the node controller has set them yet.
	system := func(key string, blocker Blocker) {
		standsFor := func(t corev1.Taint) bool { return t.Key == key }
		if blocks(corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}) ||
			slices.ContainsFunc(taints, func(t corev1.Taint) bool { return standsFor(t) && blocks(t) }) {
			blockers = append(blockers, blocker)
		}
		taints = slices.DeleteFunc(taints, standsFor)
	}
	// A pod that names its Node skips the scheduler, and only NoExecute keeps it off.
	if spec.NodeName != "" {
		taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectNoExecute })
	} else if node.Spec.Unschedulable {
		system(corev1.TaintNodeUnschedulable, Blocker{Kind: "cordon", Detail: "cordoned"})
	}
	switch ready, _ := plan.Ready.Value(node); corev1.ConditionStatus(ready) {
	case corev1.ConditionTrue:
	case corev1.ConditionUnknown:
		system(corev1.TaintNodeUnreachable, Blocker{Kind: "ready", Detail: "Ready is Unknown"})
	default:
		system(corev1.TaintNodeNotReady, Blocker{Kind: "ready", Detail: "Ready is " + cmp.Or(ready, "not reported")})
	}
	taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool { return !blocks(t) })
	if len(taints) == 0 {
		return blockers
	}
	owned := fleet.Owners(node)
	for _, t := range taints {
		blocker := Blocker{Kind: "taint", Detail: "taint " + t.ToString() + " is not tolerated"}
		if check, ok := health.CheckOf(owned[plan.TaintKey(t)]); ok {
			blocker.Check, blocker.Detail = check, blocker.Detail+" (set by check "+check+")"
		}
		blockers = append(blockers, blocker)
	}
	return blockers
}

func resourceBlockers(wanted corev1.ResourceList, node *corev1.Node, used corev1.ResourceList) (blockers []Blocker) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		want, total := wanted[name], node.Status.Allocatable[name]
		free := total.DeepCopy()
		free.Sub(used[name])
		if want.IsZero() || want.Cmp(free) <= 0 {
			continue
		}
		detail := fmt.Sprintf("needs %s %s, and the Node offers none", &want, name)
		if free.Sign() < 0 {
			free.Set(0)
		}
		if !total.IsZero() {
			detail = fmt.Sprintf("needs %s %s, and %s of %s is free", &want, name, &free, &total)
		} else if name == corev1.ResourcePods {
			detail = "the Node offers no room for pods"
		}
		blockers = append(blockers, Blocker{Kind: "resource", Detail: detail})
	}
	return blockers
}
