package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// refusal returns nil if err is a refusal with this text.
func refusal(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return errors.Join(fmt.Errorf("want a refusal with %q", text), err)
	}
	return nil
}

// tryLabel has credentials label a Node, in a dry run.
func tryLabel(r *rig.Rig, credentials *rest.Config, node string) error {
	return failure(kubernetes.NewForConfigOrDie(credentials).CoreV1().Nodes().Patch(r.T.Context(), node, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
}

func awaitConfined(r *rig.Rig, credentials *rest.Config, own, other string) {
	r.T.Helper()
	r.Eventually(func() error {
		return errors.Join(tryLabel(r, credentials, own), refusal(tryLabel(r, credentials, other), "only its own Node"))
	})
}

// The steps share a cluster, since each changes what is installed in it.
func TestInstallsUnderAnyName(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	own, other := r.Machine("own", ""), r.Machine("other", "")
	own.Create()
	other.Create()
	pod := podCredentials(r, own.Name)

	// The default names are confined even by a role that lacks the verb.
	access := filepath.Join(cluster.Root(), "manifests", "access")
	r.Kubectl("patch", "clusterrole", "muster", "--type=json", "-p", `[{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch","patch"]}]`)
	r.Eventually(func() error {
		if out, _ := r.Cluster.Kubectl(t.Context(), "auth", "can-i", "muster-confined", "nodes", "--as=system:serviceaccount:muster:muster"); !strings.HasSuffix(out, "no\n") {
			return errors.New("the role still has the verb")
		}
		return nil
	})
	awaitConfined(r, pod, own.Name, other.Name)
	awaitConfined(r, own.Credentials, own.Name, other.Name)

	// A second install has its own namespace and hosts, and outlives the first.
	second := r.Overlay("namespace: my-infra\nnamePrefix: a-\nnameSuffix: -gpu\ntransformers: [manifests/access/own-hosts]")
	r.Kubectl("apply", "-k", second)
	r.Kubectl("-n", "my-infra-hosts", "create", "serviceaccount", own.Name)
	secondHost := r.WithToken(strings.TrimSpace(r.Kubectl("-n", "my-infra-hosts", "create", "token", own.Name)))
	secondPod := podToken(r, "my-infra", "a-muster-gpu", own.Name)
	r.Kubectl("delete", "-k", access, "--wait=false")
	r.Eventually(func() error {
		if tryLabel(r, pod, own.Name) == nil || tryLabel(r, own.Credentials, own.Name) == nil {
			return errors.New("the first install's agents can still write")
		}
		return nil
	})
	for _, credentials := range []*rest.Config{secondPod, secondHost} {
		awaitConfined(r, credentials, own.Name, other.Name)
		client := kubernetes.NewForConfigOrDie(credentials)
		events, leases := client.CoreV1().Events("default"), client.CoordinationV1().Leases("my-infra")
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		rig.Must(t, errors.Join(
			failure(events.Create(t.Context(), eventAbout(own.Name), dryRun)),
			refusal(failure(events.Create(t.Context(), eventAbout(other.Name), dryRun)), "only about its own Node"),
			failure(leases.Create(t.Context(), leaseOf("a.0", own.Name, own.Get()), dryRun)),
			refusal(failure(leases.Create(t.Context(), leaseOf("a.0", other.Name, own.Get()), dryRun)), "its own budget slots")))
	}
	heartbeats := kubernetes.NewForConfigOrDie(secondHost).CoordinationV1().Leases(corev1.NamespaceNodeLease)
	rig.Must(t, failure(heartbeats.Create(t.Context(), leaseOf(own.Name, own.Name, own.Get()), metav1.CreateOptions{})))
	rig.Must(t, refusal(failure(heartbeats.Create(t.Context(), leaseOf(other.Name, own.Name, own.Get()), metav1.CreateOptions{})), "only its own Lease"))
	rig.Must(t, refusal(tryLabel(r, podToken(r, "my-infra", "a-muster-gpu", ""), own.Name), "names no Node"))

	// An admin's "*" has the made-up verb too.
	r.Kubectl("create", "clusterrolebinding", "robot", "--clusterrole=cluster-admin", "--serviceaccount=default:default")
	robot := podToken(r, "default", "default", "")
	r.Eventually(func() error { return tryLabel(r, robot, other.Name) })
}

// kubectl applies objects in kustomize's order. Nobody has a token until there is a
// pod, or an enrolled host, which is enrolled only if it is confined.
func TestPoliciesAreAppliedBeforeThePodsAndTheJoinRights(t *testing.T) {
	r := rig.Shared(t)
	overlay := r.Overlay("")
	rig.Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte("resources: [manifests, manifests/join]\nnameSuffix: -gpu"), 0o600))
	order := strings.Fields(r.Kubectl("create", "-k", overlay, "--dry-run=client", "-o", "name"))
	for _, name := range []string{"daemonset.apps/muster-gpu", "rolebinding.rbac.authorization.k8s.io/muster-join"} {
		i := slices.IndexFunc(order, func(object string) bool { return strings.HasPrefix(object, name) })
		if i < 0 || strings.Contains(strings.Join(order[i:], " "), "validatingadmissionpolicy") {
			t.Errorf("want %s after every policy, in %q", name, order)
		}
	}
}
