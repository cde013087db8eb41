package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster/muster/internal/cluster/kube"
)

// prepare turns the workload's pod into the one that the scheduler would see, or
// sets its Err. It asks the API server by a dry run, since only the server knows
// its feature gates, LimitRanges, RuntimeClasses and webhooks. Nothing is
// stored. A workload that names no namespace is tried in namespace.
func (w *Workload) prepare(ctx context.Context, client *kube.Client, server *version.Version, namespace string) {
	if w.Err != nil || w.Pod.UID != "" { // a pod that exists has been admitted
		return
	}
	w.Namespace = cmp.Or(w.Namespace, namespace)
	hadPodResources := w.Pod.Spec.Resources != nil
	w.Err = w.admit(ctx, client, server)
	if hadPodResources && w.Pod.Spec.Resources == nil {
		w.warn("this cluster ignores pod-level resources")
	}
	if name := w.Pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		w.warn("this is the default scheduler's answer, and the pod asks for %q", name)
	}
}

func (w *Workload) warn(format string, args ...any) {
	w.Warnings = append(w.Warnings, fmt.Sprintf(format, args...))
}

func (w *Workload) admit(ctx context.Context, client *kube.Client, server *version.Version) error {
	admitted, err := w.dryRun(ctx, client)
	if flaws := placementFlaws(err); flaws != nil {
		return flaws
	}
	switch {
	case w.placement:
		// It is only validated. What a namespace does to pods is no part of the question.
	case err == nil:
		w.Pod = admitted
		return nil
	default:
		// The refusal may be of this user, or of one pod too many for a quota.
		// Which Nodes accept the pod is still worth knowing.
		w.warn("a dry run of its pod failed, so what admission would add is not counted: %v", err)
	}
	return imitateServer(&w.Pod.Spec, server)
}

// dryRun returns the pod that the API server would store. A chart often brings
// its own namespace and ServiceAccount, so it does without what is not there yet.
func (w *Workload) dryRun(ctx context.Context, client *kube.Client) (*corev1.Pod, error) {
	pod, namespace := trialPod(w.Pod), w.Namespace
	spec := &pod.Spec
	// Each retry takes something away, so this ends.
	for {
		admitted, err := client.Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		// Admission plugins all answer Forbidden, and differ only in their words.
		refused := func(words string) bool { return apierrors.IsForbidden(err) && strings.Contains(err.Error(), words) }
		switch {
		case err == nil:
			if namespace != w.Namespace {
				undoLimitRange(&admitted.Spec, spec)
			}
			return admitted, nil
		case apierrors.IsNotFound(err) && namespace != metav1.NamespaceDefault:
			w.warn("namespace %q does not exist, so its pod was tried in %q", namespace, metav1.NamespaceDefault)
			namespace = metav1.NamespaceDefault
		case refused("error looking up service account") && cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount) != "":
			spec.ServiceAccountName, spec.DeprecatedServiceAccount = "", "" // no Node cares
		case refused("no PriorityClass with name") && spec.PriorityClassName != "":
			w.warn("PriorityClass %q does not exist, and the pod cannot be created until it does", spec.PriorityClassName)
			spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "", nil, nil
		case spec.RuntimeClassName != nil && refused(fmt.Sprintf("RuntimeClass %q not found", *spec.RuntimeClassName)):
			w.warn("RuntimeClass %q does not exist, so its selector, tolerations and overhead are not counted", *spec.RuntimeClassName)
			spec.RuntimeClassName, spec.Overhead = nil, nil
		default:
			return nil, err
		}
	}
}

// trialPod fills in what a new pod must have, and a sketch of one may lack.
func trialPod(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.GenerateName = "muster-fit-"
	pod.Spec.EphemeralContainers = nil
	if len(pod.Spec.Containers) == 0 {
		pod.Spec.Containers = make([]corev1.Container, 1)
	}
	for i, c := range containers(&pod.Spec) {
		c.Name = cmp.Or(c.Name, fmt.Sprint("unnamed-", i))
		c.Image = cmp.Or(c.Image, "unset")
	}
	return pod
}

// undoLimitRange takes back the requests that a borrowed namespace filled in.
func undoLimitRange(admitted, sent *corev1.PodSpec) {
	written := map[string]corev1.ResourceRequirements{}
	for _, c := range containers(sent) {
		written[c.Name] = c.Resources
	}
	for _, c := range containers(admitted) {
		if resources, ok := written[c.Name]; ok {
			c.Resources = resources
			requestMissing(&c.Resources, resources.Limits)
		}
	}
}

// placementFlaws returns what the API server found invalid among the fields that
// decide where a pod runs. With such a flaw, the question has no answer.
func placementFlaws(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	var flaws []error
	for _, cause := range status.ErrStatus.Details.Causes {
		for _, name := range []string{".affinity", ".nodeName", ".nodeSelector", ".overhead", ".resources", ".schedulingGates", ".tolerations"} {
			if strings.Contains(cause.Field, name) {
				flaws = append(flaws, fmt.Errorf("the API server refuses its pod: %s: %s", cause.Field, cause.Message))
				break
			}
		}
	}
	return errors.Join(flaws...)
}

// addDaemonSetTolerations does what the DaemonSet controller would.
func addDaemonSetTolerations(spec *corev1.PodSpec) {
	tolerate(spec, corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(spec, corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(spec, corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
}

// addClaimVolumes does what the StatefulSet controller would. A pod that mounts
// these volumes is not valid without them.
func addClaimVolumes(spec *corev1.PodSpec, claims []object) {
	for _, claim := range claims {
		name := field[string](field[object](claim, "metadata"), "name")
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

func tolerate(spec *corev1.PodSpec, effect corev1.TaintEffect, keys ...string) {
	for _, key := range keys {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
	}
}

// imitateServer does what an API server of that version does to a new pod, with
// its default feature gates and no policies. It is for when a dry run fails.
func imitateServer(spec *corev1.PodSpec, server *version.Version) error {
	for _, t := range spec.Tolerations {
		compares := t.Operator == corev1.TolerationOpLt || t.Operator == corev1.TolerationOpGt
		if compares && server.LessThan(version.MajorMinor(1, 35)) {
			return fmt.Errorf("toleration of %q: Kubernetes %d.%d has no operator %q", t.Key, server.Major(), server.Minor(), t.Operator)
		}
	}
	tolerate(spec, corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	for _, c := range containers(spec) {
		requestMissing(&c.Resources, c.Resources.Limits)
	}
	if server.LessThan(version.MajorMinor(1, 34)) {
		spec.Resources = nil
	}
	if spec.Resources == nil {
		return nil
	}
	// A pod-level limit is also the request, unless a container asks for that
	// CPU or memory. Huge pages cannot be overcommitted, so their limit always is.
	limits := spec.Resources.Limits.DeepCopy()
	asked := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for name := range asked {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			delete(limits, name)
		}
	}
	requestMissing(spec.Resources, limits)
	return nil
}

func requestMissing(r *corev1.ResourceRequirements, amounts corev1.ResourceList) {
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	for name, amount := range amounts {
		if _, ok := r.Requests[name]; !ok {
			r.Requests[name] = amount
		}
	}
}

// containers returns those whose requests count.
func containers(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}
