package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/test/rig"
)

// awaitDoctor waits until doctor has all these texts in its output.
func awaitDoctor(r *rig.Rig, args []string, texts ...string) (out rig.Output) {
	r.T.Helper()
	r.Eventually(func() (err error) {
		out = r.Muster(append([]string{"doctor"}, args...)...)
		for _, text := range texts {
			if !out.Has(text) {
				err = fmt.Errorf("want %q in:\n%s%s", text, out.Stdout, out.Stderr)
			}
		}
		return err
	})
	return out
}

func lacksText(t *testing.T, out rig.Output, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(out.Stdout, text) {
			t.Errorf("want no %q in:\n%s", text, out.Stdout)
		}
	}
}

func TestDoctorNamesATaintThatAGateWillNotLift(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("mismatched", `checks: [{name: start, file: config.yaml, gate: once, taint: "starting:NoSchedule"}]`)
	m.Create(rig.Set("taint starting:NoSchedule=true"))
	const want = "problem gates mismatched: the Node has starting=true:NoSchedule, and gate start lifts only starting:NoSchedule"
	m.Do("doctor", m.Name).Expect(2, want) // from the config
	m.Start()
	awaitDoctor(r, []string{m.Name}, want).Expect(2) // from the report
	m.Edit(rig.Set("no taint starting:NoSchedule", "taint starting:PreferNoSchedule"))
	r.Muster("doctor", m.Name).Expect(0, "warning gates mismatched: the Node has starting:PreferNoSchedule")
}

func TestDoctorFindsAGateThatTheKubeletDidNotRegisterWith(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("ungated", `checks: [{name: start, file: ok, gate: once, taint: "starting:NoSchedule"}]`)
	m.Create()
	m.Use(podCredentials(r, m.Name))
	m.Write("root/proc/42/cmdline", "kubelet\x00--v=2\x00")
	m.Do("doctor", m.Name).Expect(0, "ok policy confines these credentials", "warning new Nodes ungated: gate start protects a new Node only if an admission policy adds starting:NoSchedule")
	m.Write("root/proc/42/cmdline", "kubelet\x00--config=/unreadable\x00")
	m.Do("doctor", m.Name).Expect(0, "ok kubelet")
	m.Write("root/proc/42/cmdline", "kubelet\x00--register-with-taints=starting:NoSchedule\x00")
	m.Do("doctor", m.Name).Expect(0, "ok kubelet", "ok new Nodes")

	m.Start("--register-node=false")
	awaitDoctor(r, []string{m.Name}, "warning gates ungated: gate start has not opened, and the Node takes pods", "which no admission policy adds", "--register-with-taints")
}

func TestDoctorFindsAnAgentThatHasStopped(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("stopped", "")
	a := m.Start("--instance=host")
	lacksText(t, awaitDoctor(r, []string{m.Name}, "ok agents 1 of 1 reports are fresh"), "kubeadm")
	m.Configure("labels: 7")
	awaitDoctor(r, []string{m.Name}, "warning agents stopped: the agent of instance host keeps an earlier config")
	a.Stop()
	r.Kubectl("-n", "muster", "patch", "lease", "report-host.stopped", "--type=merge", "-p", `{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}`)
	r.Muster("doctor", m.Name).Expect(0, "warning agents stopped: the agent of instance host has not reported for over 11 minutes")
}

const autoscalers = `
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: autoscaler, namespace: kube-system}
spec:
  replicas: 0
  selector: {matchLabels: {app: autoscaler}}
  template:
    metadata: {labels: {app: autoscaler}}
    spec:
      containers:
        - {name: main, image: "cluster-autoscaler:v1", command: [./cluster-autoscaler, --v=4, --status-taint=flagged], args: [--startup-taint, listed]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepools.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodePool, plural: nodepools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

const nodePool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec: {template: {spec: {startupTaints: [{key: listed, effect: NoSchedule}]}}}
`

func TestDoctorFindsTaintsThatAutoscalersDoNotKnow(t *testing.T) {
	r := rig.Shared(t)
	const config = `
checks:
  - {name: a, file: ., gate: once, taint: "example.com/starting:NoSchedule"}
  - {name: b, file: ., gate: once, taint: "listed:NoSchedule"}
  - {name: c, file: ., gate: once, taint: "startup-taint.cluster-autoscaler.kubernetes.io/c:NoSchedule"}
  - {name: d, file: ., taint: "example.com/disk:NoSchedule"}
  - {name: e, file: ., taint: "flagged:NoSchedule"}
  - {name: f, file: ., taint: "status-taint.cluster-autoscaler.kubernetes.io/f:NoSchedule"}`
	inCloud := func(n *corev1.Node) { n.Spec.ProviderID = "cloud://" + n.Name }
	grouped, pooled := r.Machine("in-a-group", config), r.Machine("in-a-pool", config)
	grouped.Create(inCloud)
	pooled.Create(inCloud, rig.Set("label karpenter.sh/nodepool=general"))
	grouped.Start()
	pooled.Start()
	both := []string{grouped.Name, pooled.Name}
	lacksText(t, awaitDoctor(r, both, "2 of 2 reports"), "does not know", "Karpenter")

	r.Kubectl("apply", "-f", r.File("autoscalers.yaml", autoscalers))
	r.Eventually(func() error {
		return failure(r.Cluster.Kubectl(t.Context(), "apply", "-f", r.File("pool.yaml", nodePool)))
	})
	out := awaitDoctor(r, both,
		"in-a-group: cluster-autoscaler does not know example.com/starting, of check a, as a startup taint", "--startup-taint=example.com/starting",
		"in-a-group: cluster-autoscaler does not know example.com/disk, of check d, as a status taint", "status-taint.cluster-autoscaler.kubernetes.io/disk",
		"in-a-pool: Karpenter's NodePool general does not have example.com/starting:NoSchedule, of gate a", "of gate c").Expect(0)
	lacksText(t, out, "of check b", "of check c", "of check e", "of check f", "of gate b", "of gate d")
}

// The steps share a cluster, since each changes what is installed in it.
func TestDoctorExaminesAnInstallInAnyNamespace(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	r.AdmitLikeGKE()
	r.Muster("doctor").Expect(2, "problem agents no agent runs for the install in muster")
	r.Kubectl("delete", "clusterrolebinding", "muster", "muster-hosts")
	overlay := r.Overlay("")
	rig.Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		[]byte("resources: [manifests, manifests/join]\nnamespace: infra\nnameSuffix: -gpu\ntransformers: [manifests/access/own-hosts]"), 0o600))
	r.Kubectl("apply", "-k", overlay)
	awaitDoctor(r, nil, "ok policy confines the pods of infra/muster-gpu", "ok policy confines the hosts in infra-hosts",
		"ok policy confines the join credentials for infra-hosts", "warning pods infra/muster-gpu has no pods, since no Node suits it").Expect(0)

	// A host joins this install, and is found there.
	host := newcomer(r, "metal-1", "")
	host.Start("--join", invite(r, "metal-"))
	host.Do("doctor").Expect(0, "ok write budget slots", "ok policy confines these credentials")
	r.Kubectl("-n", "kube-system", "create", "configmap", "kubeadm-config")
	awaitDoctor(r, nil, "ok agents 1 of 1", "warning kubeadm metal-1: no kubelet has reported", "--force")

	// The controller backs off from a DaemonSet that has failed. That one goes first,
	// since a pod that it made would never end without a kubelet.
	reinstallAfter := func(kubectl ...string) {
		r.Kubectl("-n", "infra", "delete", "daemonset", "muster-gpu")
		r.Kubectl(kubectl...)
		r.Kubectl("apply", "-k", overlay)
	}
	r.Kubectl("-n", "infra", "delete", "quota", "muster-gpu")
	r.Node("worker").Create(rig.Set("label kubernetes.io/os=linux"))
	awaitDoctor(r, nil, "problem pods infra/muster-gpu has 0 of", "put manifests/quota.yaml in infra").Expect(2)
	reinstallAfter("-n", "infra", "create", "quota", "none", "--hard=pods=0")
	awaitDoctor(r, nil, "problem pods infra/muster-gpu has 0 of", "quota: none", "describe resourcequota").Expect(2)
	reinstallAfter("-n", "infra", "delete", "quota", "none")
	awaitDoctor(r, nil, "warning pods worker: the pod of infra/muster-gpu is Pending, and not ready")
	r.StopControllers()
	setStatus := func(status string) {
		for pod := range strings.FieldsSeq(r.Kubectl("-n", "infra", "get", "pods", "-o", "name")) {
			r.Kubectl("-n", "infra", "patch", pod, "--subresource=status", "--type=merge", "-p", `{"status":`+status+`}`)
		}
	}
	setStatus(`{"containerStatuses":[{"name":"muster","state":{"waiting":{"reason":"ImagePullBackOff"}}}]}`)
	r.Muster("doctor").Expect(2, "problem pods worker: the pod of infra/muster-gpu is in ImagePullBackOff")
	setStatus(`{"conditions":[{"type":"PodScheduled","status":"False","message":"Insufficient memory"}]}`)
	r.Muster("doctor").Expect(2, "is Pending: Insufficient memory")
	setStatus(`{"conditions":[{"type":"Ready","status":"True"}]}`)
	r.Muster("doctor", "--namespace=infra").Expect(0, "ok pods infra/muster-gpu has 1 of 1 ready")
	r.Muster("doctor", "--namespace=default").Expect(2, "problem installs there is none in the namespace default")

	// Someone who may not impersonate learns nothing, and is told so.
	r.Kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
	r.Kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	reader, err := r.User("reader")
	rig.Must(t, err)
	awaitDoctor(r, []string{"--kubeconfig", r.KubeconfigOf(reader)}, "warning policy cannot tell for the pods of infra/muster-gpu", "cannot impersonate")

	r.Kubectl("delete", "validatingadmissionpolicybinding", "muster-join-claims-gpu")
	awaitDoctor(r, nil, "problem policy for the join credentials", "could take over any host").Expect(2)
	r.Muster("enroll", "--join", "x-", "-o", host.Path("x")).Expect(1, "could take over any host")

	// The policy is there, and does not match an account whose role lacks the verb.
	r.Kubectl("patch", "clusterrole", "muster-gpu", "--type=json", "-p", `[{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch","patch"]}]`)
	awaitDoctor(r, nil, "problem policy for the pods of infra/muster-gpu", "could write every Node").Expect(2)
}
