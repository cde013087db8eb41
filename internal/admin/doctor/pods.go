package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
)

// A daemonSet has the fields that we need of one.
type daemonSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector *metav1.LabelSelector
		Template struct {
			Spec struct{ ServiceAccountName string }
		}
	}
	Status struct{ DesiredNumberScheduled int }
}

// A pod leaves out most of a Pod's size, since there is one for every Node.
type pod struct {
	Metadata struct{ OwnerReferences []metav1.OwnerReference }
	Spec     struct {
		NodeName string
		Affinity struct{ NodeAffinity corev1.NodeAffinity }
	}
	Status corev1.PodStatus
}

// node returns the Node that the pod is for, even before it is bound.
func (p pod) node() string {
	if required := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && p.Spec.NodeName == "" {
		for _, term := range required.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				return strings.Join(field.Values, ",")
			}
		}
	}
	return p.Spec.NodeName
}

// pods checks that a DaemonSet has a ready pod wherever it wants one.
func (e Exam) pods(ctx context.Context, set daemonSet) []Finding {
	name := set.Namespace + "/" + set.Name
	pods, err := kube.ListJSON[pod](ctx, e.Client, "/api/v1/namespaces/"+set.Namespace+"/pods",
		metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return []Finding{{"pods", Warning, "cannot tell for " + name + ": " + err.Error(), useAdmins}}
	}
	pods = slices.DeleteFunc(pods, func(p pod) bool {
		return !slices.ContainsFunc(p.Metadata.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == set.UID })
	})
	var unready tally
	for _, p := range pods {
		if f := p.examine(set); f.Status != OK {
			unready.add(p.node(), f)
		}
	}
	findings := unready.findings()
	if len(pods) == 0 || len(pods) < set.Status.DesiredNumberScheduled {
		findings = append(findings, e.missingPods(ctx, set, len(pods)))
	}
	if findings == nil {
		return []Finding{{"pods", OK, fmt.Sprintf("%s has %d of %[2]d ready", name, len(pods)), ""}}
	}
	return findings
}

// examine says why a pod is not ready.
func (p pod) examine(set daemonSet) Finding {
	is := "the pod of " + set.Namespace + "/" + set.Name + " is "
	describe := "see `kubectl -n " + set.Namespace + " describe pod`, and its log"
	for _, c := range p.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			return Finding{Status: OK}
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			return Finding{"pods", Problem, is + "Pending: " + cmp.Or(c.Message, c.Reason), "make room for it on the Node"}
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && !slices.Contains([]string{"ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return Finding{"pods", Problem, is + "in " + waiting.Reason, describe}
		}
	}
	return Finding{"pods", Warning, is + string(p.Status.Phase) + ", and not ready", "if that lasts, " + describe}
}

// missingPods looks for the controller's own account of why it made too few.
func (e Exam) missingPods(ctx context.Context, set daemonSet, have int) Finding {
	type event struct {
		Message       string
		LastTimestamp metav1.Time
	}
	name, want := set.Namespace+"/"+set.Name, set.Status.DesiredNumberScheduled
	// Without Events there is still the count to report.
	events, _ := kube.ListJSON[event](ctx, e.Client, "/api/v1/namespaces/"+set.Namespace+"/events",
		metav1.ListOptions{FieldSelector: "reason=FailedCreate,involvedObject.uid=" + string(set.UID)})
	f := Finding{"pods", Warning, fmt.Sprintf("%s has %d of %d pods", name, have, want), "see `kubectl -n " + set.Namespace + " describe daemonset " + set.Name + "`"}
	if len(events) == 0 {
		if want == 0 {
			f.Detail, f.Fix = name+" has no pods, since no Node suits it", "check its nodeSelector, affinity and tolerations"
		}
		return f
	}
	why := slices.MaxFunc(events, func(a, b event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
	f.Status = Problem
	f.Detail += ": " + why
	switch {
	case strings.Contains(why, "insufficient quota to match these scopes"):
		f.Fix = "this cluster admits the pod's priority class only under a quota; put manifests/quota.yaml in " + set.Namespace
	case strings.Contains(why, "quota"):
		f.Fix = "raise that quota; see `kubectl -n " + set.Namespace + " describe resourcequota`"
	case strings.Contains(why, "PodSecurity"):
		f.Fix = "kubectl label --overwrite namespace " + set.Namespace + " pod-security.kubernetes.io/enforce=privileged"
	}
	return f
}
