package fit

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/kube"
)

// An Answer has a verdict for each Node, or an error.
type Answer struct {
	Workload  string    `json:"workload"`
	Namespace string    `json:"namespace,omitempty"`
	Nodes     []Verdict `json:"nodes,omitzero"`
	Warnings  []string  `json:"warnings,omitempty"`
	Error     string    `json:"error,omitempty"`
}

// Accepting counts the Nodes that the workload fits, and those that it may.
func (a Answer) Accepting() (surely, perhaps int) {
	for _, v := range a.Nodes {
		if len(v.Doubts) > 0 {
			perhaps++
		} else if v.Fits {
			surely++
		}
	}
	return surely, perhaps
}

// Ask judges each workload on each Node, beside the pods that run there. A workload
// that names no namespace is tried in namespace. It may set a workload's Err.
func Ask(ctx context.Context, client *kube.Client, workloads []Workload, nodes []*corev1.Node, namespace string) ([]Answer, error) {
	var s scheduler
	info, _, err := client.Version(ctx)
	if err == nil {
		s.version, err = version.ParseGeneric(info.GitVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the server's version: %w", err)
	}
	if s.usage, err = readUsage(ctx, client, nodes, workloads[0].Pod.UID); err != nil {
		return nil, err
	}
	if err := s.readDeviceClasses(ctx, client); err != nil {
		return nil, err
	}
	fleet.Each(len(workloads), func(i int) { workloads[i].prepare(ctx, client, s.version, namespace) })
	answers := make([]Answer, len(workloads))
	for i, w := range workloads {
		answers[i] = Answer{Workload: w.Name, Namespace: w.Namespace, Warnings: w.Warnings}
		if w.Err != nil {
			answers[i].Error = w.Err.Error()
		} else {
			answers[i].Nodes = s.judge(w.Pod, nodes)
		}
	}
	return answers, nil
}

// ExistingPod returns the pod NAMESPACE/NAME as the one workload to ask about.
func ExistingPod(ctx context.Context, client *kube.Client, fullName string) ([]Workload, error) {
	namespace, name, _ := strings.Cut(fullName, "/")
	if namespace == "" || name == "" {
		return nil, fmt.Errorf("--pod: %q is not NAMESPACE/NAME", fullName)
	}
	pod, err := client.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Pod %s: %w", fullName, err)
	}
	pod.Spec.NodeName = "" // the question is where else it could run
	return []Workload{{Name: "Pod/" + name, Namespace: namespace, Pod: pod}}, nil
}
