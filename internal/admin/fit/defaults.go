package fit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	resourcehelper "k8s.io/component-helpers/resource"
)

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
