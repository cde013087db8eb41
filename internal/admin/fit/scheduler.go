package fit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/muster/muster/internal/cluster/kube"
)

// deviceClassPrefix and a DeviceClass's name make an extended resource.
const deviceClassPrefix = "deviceclass.resource.kubernetes.io/"

// A scheduler is what the answer depends on, besides the pod and the Nodes. Its
// feature gates cannot be read, so they are taken to be its version's defaults.
type scheduler struct {
	version *version.Version
	usage   usage
	// deviceClasses maps each extended resource that DRA can provide to its class.
	deviceClasses map[corev1.ResourceName]string
	// classesUnread is set if the caller may not list them.
	classesUnread bool
}

func (s *scheduler) since(minor uint) bool { return s.version.AtLeast(version.MajorMinor(1, minor)) }

func (s *scheduler) readDeviceClasses(ctx context.Context, client *kube.Client) error {
	type deviceClass struct {
		Metadata struct{ Name string }
		Spec     struct{ ExtendedResourceName corev1.ResourceName }
	}
	classes, err := kube.ListJSON[deviceClass](ctx, client, "/apis/resource.k8s.io/v1/deviceclasses", metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err):
		s.classesUnread = s.since(36)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("list DeviceClasses: %w", err)
	}
	s.deviceClasses = map[corev1.ResourceName]string{}
	for _, class := range classes {
		s.deviceClasses[class.Spec.ExtendedResourceName] = class.Metadata.Name // the server drops it while the feature is off
		if s.since(36) {
			s.deviceClasses[corev1.ResourceName(deviceClassPrefix+class.Metadata.Name)] = class.Metadata.Name
		}
	}
	return nil
}

// deviceDoubt says why a Node that offers none of a resource may give it all the same, or is "".
func (s *scheduler) deviceDoubt(name corev1.ResourceName) string {
	if class, ok := s.deviceClasses[name]; ok {
		return fmt.Sprintf("%s would come from DeviceClass %s, whose devices are not evaluated", name, class)
	}
	if s.classesUnread && strings.Contains(string(name), "/") {
		return fmt.Sprintf("the Node offers no %s, and you may not list the DeviceClasses that could provide it", name)
	}
	return ""
}

// neededFeatures returns those that a Node must declare in its status to be given the pod.
func (s *scheduler) neededFeatures(spec *corev1.PodSpec) []string {
	if !s.since(36) {
		return nil
	}
	framework := nodedeclaredfeatures.DefaultFramework
	// Each fails only on a nil argument, or on a set from another framework.
	needed, _ := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: spec}, s.version)
	match, _ := framework.MatchNode(needed, &corev1.Node{})
	return match.UnsatisfiedRequirements
}

func (v *Verdict) judgeFeatures(needed []string, node *corev1.Node) {
	for _, feature := range needed {
		if !slices.Contains(node.Status.DeclaredFeatures, feature) {
			v.Blockers = append(v.Blockers, Blocker{Kind: "feature", Detail: "needs " + feature + ", which the kubelet does not declare"})
		}
	}
}
