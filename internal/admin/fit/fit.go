// Package fit says which Nodes accept a pod, as the scheduler would, and why the rest do not.
package fit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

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

// NotEvaluated is what the scheduler weighs and [Ask] does not.
var NotEvaluated = []string{"volumes", "pod affinity", "topology spread", "host ports", "resource claims", "preemption"}

// A Verdict says whether one Node accepts a pod.
type Verdict struct {
	Node     string    `json:"node"`
	Fits     bool      `json:"fits"`
	Blockers []Blocker `json:"blockers,omitempty"`
	// Doubts are why a Node with no blocker may refuse the pod all the same.
	Doubts []string `json:"doubts,omitempty"`
}

// A Blocker is one reason that a Node does not accept a pod.
type Blocker struct {
	// Kind is schedulingGate, cordon, ready, taint, nodeName, selector, affinity, resource or feature.
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
	// Check is the muster check behind a taint.
	Check string `json:"check,omitempty"`
}

// usage is what the pods on each Node request, with their number as "pods".
type usage map[string]corev1.ResourceList

// readUsage adds up the requests of the running pods, but for the one whose UID
// is except. With just one Node given, it reads only that Node's.
func readUsage(ctx context.Context, client *kube.Client, nodes []*corev1.Node, except types.UID) (usage, error) {
	selector := "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="
	if len(nodes) == 1 {
		selector += ",spec.nodeName=" + nodes[0].Name
	}
	used := usage{}
	err := kube.Each(ctx, client.Pods("").List, metav1.ListOptions{FieldSelector: selector}, func(pod *corev1.Pod) error {
		if pod.UID != except {
			used.add(pod)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list Pods: %w", err)
	}
	return used, nil
}

func (u usage) add(pod *corev1.Pod) {
	if u[pod.Spec.NodeName] == nil {
		u[pod.Spec.NodeName] = corev1.ResourceList{}
	}
	for name, q := range requests(pod, true) {
		q.Add(u[pod.Spec.NodeName][name])
		u[pod.Spec.NodeName][name] = q
	}
}

// requests counts, for a running pod, what it still holds while it is resized.
func requests(pod *corev1.Pod, running bool) corev1.ResourceList {
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: running, InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

// judge gives every reason that each Node has for not accepting pod.
func (s *scheduler) judge(pod *corev1.Pod, nodes []*corev1.Node) []Verdict {
	wanted, affinity, features := requests(pod, false), newAffinity(&pod.Spec), s.neededFeatures(&pod.Spec)
	var gates []Blocker
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, Blocker{Kind: "schedulingGate", Detail: "waits for scheduling gate " + gate.Name})
	}
	verdicts := make([]Verdict, len(nodes))
	for i, node := range nodes {
		v := Verdict{Node: node.Name, Blockers: slices.Clone(gates)}
		v.judgeTaints(&pod.Spec, node)
		v.Blockers = append(v.Blockers, affinity.blockers(node)...)
		v.judgeResources(s, wanted, node)
		v.judgeFeatures(features, node)
		if v.Fits = len(v.Blockers) == 0; !v.Fits {
			v.Doubts = nil
		}
		verdicts[i] = v
	}
	return verdicts
}

func (v *Verdict) judgeTaints(spec *corev1.PodSpec, node *corev1.Node) {
	tolerated := func(t corev1.Taint, comparing bool) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule || corev1helpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &t, comparing)
	}
	blocks := func(t corev1.Taint) bool { return !tolerated(t, true) }
	taints := slices.Clone(node.Spec.Taints)
	// A cordon or a Ready status blocks as the taints that stand for it do,
	// whether or not the node controller has set them yet.
	system := func(key string, blocker Blocker) {
		standsFor := func(t corev1.Taint) bool { return t.Key == key }
		if blocks(corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}) ||
			slices.ContainsFunc(taints, func(t corev1.Taint) bool { return standsFor(t) && blocks(t) }) {
			v.Blockers = append(v.Blockers, blocker)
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
	owners := sync.OnceValue(func() map[plan.Key]string { return fleet.Owners(node) })
	for _, t := range taints {
		if tolerated(t, false) {
			continue
		}
		if !blocks(t) {
			v.Doubts = append(v.Doubts, "taint "+t.ToString()+" is tolerated only by Gt or Lt, which a scheduler ignores without the gate TaintTolerationComparisonOperators")
			continue
		}
		blocker := Blocker{Kind: "taint", Detail: "taint " + t.ToString() + " is not tolerated"}
		if check, ok := health.CheckOf(owners()[plan.TaintKey(t)]); ok {
			blocker.Check, blocker.Detail = check, blocker.Detail+" (set by check "+check+")"
		}
		v.Blockers = append(v.Blockers, blocker)
	}
}

func (v *Verdict) judgeResources(s *scheduler, wanted corev1.ResourceList, node *corev1.Node) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		want, total := wanted[name], node.Status.Allocatable[name]
		free := total.DeepCopy()
		free.Sub(s.usage[node.Name][name])
		if want.IsZero() || want.Cmp(free) <= 0 {
			continue
		}
		if doubt := s.deviceDoubt(name); total.IsZero() && doubt != "" {
			v.Doubts = append(v.Doubts, doubt)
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
		v.Blockers = append(v.Blockers, Blocker{Kind: "resource", Detail: detail})
	}
}
