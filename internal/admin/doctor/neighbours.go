package doctor

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/pkg/register"
)

// These checks are about other tools, which most clusters lack and few
// credentials can see. So a request that fails means only that none was found.

const (
	startupPrefix = "startup-taint.cluster-autoscaler.kubernetes.io/"
	ignorePrefix  = "ignore-taint.cluster-autoscaler.kubernetes.io/"
	statusPrefix  = "status-taint.cluster-autoscaler.kubernetes.io/"
	nodePoolLabel = "karpenter.sh/nodepool"
)

func (e Exam) kubeadm(ctx context.Context, nodes []*corev1.Node) []Finding {
	var t tally
	for _, node := range nodes {
		if !register.KubeletReported(node) {
			t.add(node.Name, Finding{"kubeadm", Warning, `no kubelet has reported, so kubeadm upgrade apply will stop at "couldn't parse kubelet version"`,
				"check the kubelets' versions yourself, and give it --force"})
		}
	}
	if t.order == nil {
		return nil
	}
	if _, err := kube.GetJSON[struct{}](ctx, e.Client, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config", nil); err != nil {
		return nil
	}
	return t.findings()
}

// clusterAutoscaler finds the taints that it would copy from a Node to its
// picture of the group's next one, and so add no Node for a pending pod.
func (e Exam) clusterAutoscaler(ctx context.Context, all []checkTaint) []Finding {
	all = slices.DeleteFunc(slices.Clone(all), func(c checkTaint) bool {
		return c.node.Spec.ProviderID == "" || c.node.Labels[nodePoolLabel] != "" || c.taint.Effect == corev1.TaintEffectPreferNoSchedule
	})
	if len(all) == 0 {
		return nil
	}
	args, found := e.autoscalerArgs(ctx)
	if !found {
		return nil
	}
	flags := pflag.NewFlagSet("cluster-autoscaler", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	startup, ignore := flags.StringArray("startup-taint", nil, ""), flags.StringArray("ignore-taint", nil, "")
	status, prefixes := flags.StringArray("status-taint", nil, ""), flags.StringArray("startup-taint-prefix", nil, "")
	_ = flags.Parse(args) // those before a bad one still count
	startupKeys, startupPrefixes := slices.Concat(*startup, *ignore), append(*prefixes, startupPrefix, ignorePrefix)

	var t tally
	for _, c := range all {
		kind, prefix := "status", statusPrefix
		known := slices.Contains(*status, c.taint.Key) || strings.HasPrefix(c.taint.Key, statusPrefix)
		if c.gate {
			kind, prefix = "startup", startupPrefix
			known = slices.Contains(startupKeys, c.taint.Key) ||
				slices.ContainsFunc(startupPrefixes, func(prefix string) bool { return strings.HasPrefix(c.taint.Key, prefix) })
		}
		if !known {
			t.add(c.node.Name, Finding{"autoscaler", Warning,
				"cluster-autoscaler does not know " + c.taint.Key + ", of check " + c.check + ", as a " + kind + " taint, and may add too few Nodes or too many",
				"name the taint " + prefix + path.Base(c.taint.Key) + ", or give cluster-autoscaler --" + kind + "-taint=" + c.taint.Key})
		}
	}
	return t.findings()
}

// autoscalerArgs finds cluster-autoscaler by the ConfigMap that it keeps. One that
// a cloud runs for you has no arguments to see.
func (e Exam) autoscalerArgs(ctx context.Context) (args []string, found bool) {
	type deployment struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	statuses, _ := kube.ListJSON[metav1.PartialObjectMetadata](ctx, e.Client, "/api/v1/configmaps", metav1.ListOptions{FieldSelector: "metadata.name=cluster-autoscaler-status"})
	for _, status := range statuses {
		deployments, _ := kube.ListJSON[deployment](ctx, e.Client, "/apis/apps/v1/namespaces/"+status.Namespace+"/deployments", metav1.ListOptions{})
		for _, d := range deployments {
			for _, c := range d.Spec.Template.Spec.Containers {
				if strings.Contains(c.Image, "cluster-autoscaler") {
					args = slices.Concat(args, c.Command, c.Args)
				}
			}
		}
	}
	return args, len(statuses) > 0
}

// nodePools returns Karpenter's startup taints, by NodePool.
func (e Exam) nodePools(ctx context.Context) map[string][]corev1.Taint {
	type nodePool struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Template struct {
				Spec struct{ StartupTaints []corev1.Taint }
			}
		}
	}
	pools, _ := kube.ListJSON[nodePool](ctx, e.Client, "/apis/karpenter.sh/v1/nodepools", metav1.ListOptions{})
	taints := map[string][]corev1.Taint{}
	for _, pool := range pools {
		taints[pool.Metadata.Name] = pool.Spec.Template.Spec.StartupTaints
	}
	return taints
}

// karpenter finds the gates that a Node's NodePool does not expect.
func karpenter(pools map[string][]corev1.Taint, all []checkTaint) []Finding {
	var t tally
	for _, c := range all {
		pool := c.node.Labels[nodePoolLabel]
		if startup, exists := pools[pool]; c.gate && exists && !hasTaint(startup, c.taint) {
			t.add(c.node.Name, Finding{"autoscaler", Warning,
				"Karpenter's NodePool " + pool + " does not have " + c.taint.ToString() + ", of gate " + c.check + ", as a startup taint",
				"add it to the NodePool's spec.template.spec.startupTaints"})
		}
	}
	return t.findings()
}
