//go:build chart

package chart_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func helm(r *rig.Rig, namespace string, args ...string) {
	r.T.Helper()
	rig.Run(r.T, "helm", append(args, "--kubeconfig", r.Kubeconfig, "--namespace", namespace)...)
}

// awaitPods waits until a namespace has a pod for just these Nodes, and returns one.
func awaitPods(r *rig.Rig, namespace string, want ...string) (pod corev1.Pod) {
	r.T.Helper()
	r.Eventually(func() error {
		pods, err := r.Client.CoreV1().Pods(namespace).List(r.T.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var nodes []string
		for _, pod = range pods.Items {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		slices.Sort(nodes)
		if !slices.Equal(nodes, want) {
			return fmt.Errorf("%s has pods on %q, want %q", namespace, nodes, want)
		}
		return nil
	})
	return pod
}

// A history is the versions at which objects came and went, which all kinds count together.
type history struct{ created, deleted []int }

// record watches Helm's objects of some resources. The function that it returns
// waits until all that were created have been deleted.
func record(r *rig.Rig, group string, resources ...string) func() history {
	var watches []watch.Interface
	for _, resource := range resources {
		client := dynamic.NewForConfigOrDie(r.Config).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource})
		ctx, cancel := context.WithTimeout(r.T.Context(), 5*rig.Patience)
		r.T.Cleanup(cancel)
		w, err := client.Watch(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm"})
		rig.Must(r.T, err)
		watches = append(watches, w)
	}
	return func() (h history) {
		for _, w := range watches {
			for done := false; !done; {
				event := <-w.ResultChan()
				object, ok := event.Object.(metav1.Object)
				if !ok {
					r.T.Fatalf("the watch of %v ended early: %v", resources, event)
				}
				version, err := strconv.Atoi(object.GetResourceVersion())
				rig.Must(r.T, err)
				switch event.Type {
				case watch.Added:
					h.created = append(h.created, version)
				case watch.Deleted:
					h.deleted = append(h.deleted, version)
				}
				done = len(h.created) == len(h.deleted)
			}
		}
		return h
	}
}

// postRenderer returns the flag that sends a release through kustomize, as Flux does.
func postRenderer(r *rig.Rig) string {
	plugins := r.T.TempDir()
	dir := filepath.Join(plugins, "kustomize")
	rig.Must(r.T, os.CopyFS(dir, fstest.MapFS{
		"plugin.yaml": {Data: []byte(`{apiVersion: v1, name: kustomize, version: 1.0.0, type: postrenderer/v1, runtime: subprocess,
  runtimeConfig: {platformCommand: [{command: "${HELM_PLUGIN_DIR}/run"}]}}`)},
		"kustomization.yaml": {Data: []byte("resources: [all.yaml]")},
		"run":                {Mode: 0o755, Data: fmt.Appendf(nil, "#!/bin/sh\ncd %q && cat >all.yaml && %q kustomize .", dir, r.Binaries.Dir+"/kubectl")},
	}))
	r.T.Setenv("HELM_PLUGINS", plugins)
	return "--post-renderer=kustomize"
}

func TestOnARealCluster(t *testing.T) {
	r := rig.Private(t)
	r.AdmitLikeGKE()
	r.ServeMutatingPolicies()
	r.Kubectl("delete", "-k", manifests+"/access")

	for namespace, flags := range map[string][]string{"plain": nil, "post-rendered": {postRenderer(r)}} {
		t.Run("rights never exist without the policies, "+namespace, func(t *testing.T) {
			r := r.For(t)
			readPolicies := record(r, "admissionregistration.k8s.io", "validatingadmissionpolicies", "validatingadmissionpolicybindings")
			readRoles := record(r, "rbac.authorization.k8s.io", "clusterroles", "roles")
			readBindings := record(r, "rbac.authorization.k8s.io", "clusterrolebindings", "rolebindings")
			helm(r, namespace, append([]string{"install", "order", chart, "--create-namespace", "--set=join.enabled=true"}, flags...)...)
			helm(r, namespace, "uninstall", "order")
			policies, roles, bindings := readPolicies(), readRoles(), readBindings()
			if slices.Min(roles.created) < slices.Max(policies.created) {
				t.Errorf("roles came at %v, and policies at %v", roles.created, policies.created)
			}
			if slices.Max(bindings.deleted) > slices.Min(policies.deleted) {
				t.Errorf("bindings went at %v, and policies at %v", bindings.deleted, policies.deleted)
			}
		})
	}

	t.Run("a refused policy installs no rights", func(t *testing.T) {
		broken := t.TempDir()
		rig.Must(t, os.CopyFS(broken, os.DirFS(chart)))
		rig.Run(t, "sed", "-i", "s/failurePolicy: Fail/failurePolicy: Unknown/", broken+"/files/access.yaml")
		out, err := cluster.Command(t.Context(), "helm", "install", "refused", broken, "--kubeconfig", r.Kubeconfig).CombinedOutput()
		if err == nil || !strings.Contains(string(out), "failurePolicy") {
			t.Fatalf("got %v:\n%s", err, out)
		}
		if _, err := r.Client.RbacV1().ClusterRoles().Get(t.Context(), "refused-muster", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("the role is there, or: %v", err)
		}
	})

	t.Run("the chart gates the agent's Nodes", func(t *testing.T) { chartGates(r.For(t)) })
	t.Run("the component gates the agent's Nodes", func(t *testing.T) { componentGates(r.For(t)) })

	t.Run("the cluster wants a quota", func(t *testing.T) {
		_, err := r.Cluster.Kubectl(t.Context(), "run", "critical", "--image=none", `--overrides={"spec":{"priorityClassName":"system-node-critical"}}`)
		if err == nil || !strings.Contains(err.Error(), "insufficient quota") {
			t.Errorf("a pod with no quota got: %v", err)
		}
	})

	t.Run("two installs serve two pools, each confined", func(t *testing.T) {
		r := r.For(t)
		for name, label := range map[string]string{
			"cpu": "pool=cpu", "gpu": "pool=gpu", "standalone": "muster.internal/standalone=true", "fargate": "eks.amazonaws.com/compute-type=fargate",
			"virtual": "type=virtual-kubelet",
		} {
			r.Node(name).Create(rig.Set("label kubernetes.io/os=linux", "label "+label))
		}
		// The longest release name, with a dot, and a namespace that reads as a number.
		helm(r, "123", "install", "a."+strings.Repeat("b", 51), chart, "--create-namespace", "--set=nodeSelector.pool=gpu,join.enabled=true")
		helm(r, "rest", "install", "rest", chart, "--create-namespace", `--set-json=nodeExpressions=[{"key":"pool","operator":"NotIn","values":["gpu"]}]`)
		for namespace, nodes := range map[string][2]string{"123": {"gpu", "cpu"}, "rest": {"cpu", "gpu"}} {
			own, other := nodes[0], nodes[1]
			pod := awaitPods(r, namespace, own)
			token := r.Kubectl("create", "token", "--namespace", namespace, pod.Spec.ServiceAccountName, "--bound-object-kind=Pod", "--bound-object-name", pod.Name)
			client := kubernetes.NewForConfigOrDie(r.WithToken(strings.TrimSpace(token)))
			label := func(node string) error {
				_, err := client.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`),
					metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
				return err
			}
			r.Eventually(func() error {
				if err := label(other); err == nil || !strings.Contains(err.Error(), "only its own Node") {
					return errors.Join(fmt.Errorf("the agent of %s is not kept from %s", own, other), err)
				}
				return label(own)
			})
		}
	})
}
