package doctor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/pkg/taint"
)

const (
	probeKey  = "muster.internal/doctor"
	useAgents = "run muster as the DaemonSet, or with credentials from `muster enroll`"
)

var dryRun = []string{metav1.DryRunAll}

// writes tries each kind of write that an agent makes. An access review would
// not do: it allows what admission then refuses.
func (e Exam) writes(ctx context.Context, name string, node *corev1.Node, namespace string) (findings []Finding) {
	report := func(what string, ifRefused Status, err error) {
		f := Finding{Check: "write " + what, Status: OK, Detail: "allowed on " + name}
		if err != nil {
			f.Status, f.Detail, f.Fix = ifRefused, err.Error(), useAgents
		}
		if apierrors.IsNotFound(err) {
			f.Fix = installManifests
		}
		findings = append(findings, f)
	}
	if node == nil {
		_, err := e.Client.Nodes().Create(ctx, register.Machine{Name: name}.NewNode(), metav1.CreateOptions{DryRun: dryRun})
		report("a new Node", Problem, err)
		return findings
	}
	name = node.Name
	try := func(change func(*corev1.Node)) error {
		_, err := fleet.Writer{Client: e.Client, DryRun: true}.Update(ctx, node, func(node *corev1.Node) error {
			change(node)
			return nil
		})
		return err
	}
	report("labels", Problem, try(func(n *corev1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, probeKey, "") }))
	report("role labels", Warning, try(func(n *corev1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, "node-role.kubernetes.io/doctor", "") }))
	report("annotations", Problem, try(func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, probeKey, "") }))
	report("taints", Problem, try(func(n *corev1.Node) {
		n.Spec.Taints = taint.Set(n.Spec.Taints, corev1.Taint{Key: probeKey, Effect: corev1.TaintEffectPreferNoSchedule})
	}))
	report("status", Problem, try(func(n *corev1.Node) {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: probeKey, Status: corev1.ConditionTrue})
	}))
	report("Events", Warning, postEvent(ctx, e.Client, name))
	report("budget slots", Warning, budget.DryRun(ctx, e.Client.Leases(namespace), node))
	return findings
}

func postEvent(ctx context.Context, client *kube.Client, node string) error {
	_, err := client.Events().Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "muster-doctor-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node},
		Source:         corev1.EventSource{Component: "muster", Host: node},
	}, metav1.CreateOptions{DryRun: dryRun})
	return err
}

const installManifests = "run `kubectl apply -k manifests`, or `kubectl apply -k manifests/access` for bare metal, or apply your overlay or chart again"
