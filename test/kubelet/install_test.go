//go:build kubelet

package kubelet_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/registry"
	"github.com/muster/muster/test/rig"
)

// config has a key of each kind, a taint under a budget and an open gate. The release accepts it.
const config = `apiVersion: muster.internal/v1
labels: {os: '${system-os_release.ID}', rack: r12}
annotations: {example.com/owner: storage}
taints: ['dedicated=storage:NoSchedule']
resources: {example.com/widgets: 2}
checks:
  - {name: disk, file: absent, interval: 100ms, condition: Disk, taint: 'disk:NoSchedule', maxNodes: 1}
  - {name: mounted, file: ., interval: 100ms, taint: 'mounting:NoSchedule', gate: boot}
`

var configured = []string{
	"label os", "label rack=r12", "annotation example.com/owner=storage", "taint dedicated:NoSchedule=storage",
	"resource example.com/widgets=2", "condition Disk=False", "taint disk:NoSchedule", "no taint mounting:NoSchedule",
}

// keys returns the Node's labels, annotations and taints, without the agents' own records.
func (h host) keys() map[string]string {
	node, keys := h.Get(), map[string]string{}
	for name, value := range node.Labels {
		keys["label "+name] = value
	}
	for name, value := range node.Annotations {
		if !strings.HasPrefix(name, "muster.internal/") {
			keys["annotation "+name] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		keys["taint "+taint.Key+":"+string(taint.Effect)] = taint.Value
	}
	return keys
}

func (h host) wantKeys(want map[string]string) {
	h.T.Helper()
	if diff := cmp.Diff(want, h.keys()); diff != "" {
		h.T.Errorf("the Node's keys changed (-before +after):\n%s", diff)
	}
}

// upgrade fails unless every version of the Node has the same keys while an agent is replaced.
func (h host) upgrade(replace func()) {
	h.T.Helper()
	h.Await(configured...)
	before, end := h.keys(), h.Always(configured...)
	replace()
	agent := &rig.Agent{Rig: h.Rig, Address: nodeIP + ":9757"}
	agent.AwaitMetric(1, "muster_budget_slot_held")
	end()
	h.wantKeys(before)
}

func (h host) awaitNoPods(namespace string) {
	h.T.Helper()
	h.Kubectl("wait", "--namespace", namespace, "--for=delete", "pod", "--selector=app.kubernetes.io/name=muster", "--timeout="+rig.Patience.String())
}

// The steps are one host's life, so each needs the ones before it.
func TestLifeOfAnInstall(t *testing.T) {
	h := newHost(t, "metal")
	// Helm reads a failed hook's log, and nothing resolves the Node's name.
	h.APIServerFlags = append(h.APIServerFlags, "--kubelet-preferred-address-types=InternalIP")
	h.ServeMutatingPolicies()
	repository := registry.Start(h.Rig) + "/muster"
	version := strings.Split(filepath.Base(released(t, "*_image.tar")), "_")[1]
	rig.Run(t, "make", "-C", cluster.Root(), "push", "VERSION="+version, "IMAGE="+repository)

	gate := filepath.Join(t.TempDir(), "ready")
	unit := h.startUnit(fmt.Sprintf("labels: {row: a}\nchecks: [{name: storage, file: %s, interval: 100ms, taint: 'storage:NoSchedule', gate: boot}]", gate), "--await-kubelet")
	h.Await("condition Ready=False", "label row=a", "taint storage:NoSchedule")
	uid, gateStays := h.Get().UID, h.Always("label row=a", "taint storage:NoSchedule")
	join := h.kubeadmJoin()
	kubelet := h.startKubeadmsKubelet(join)

	h.step("kubeadm join takes over the Node with its gate and labels", func(t *testing.T, h host) {
		<-join.Done
		if !join.Cmd.ProcessState.Success() {
			t.Fatal("kubeadm failed")
		}
		node := h.Await("condition Ready=True", "no taint node.kubernetes.io/not-ready:NoSchedule")
		if node.UID != uid || node.Status.NodeInfo.KubeletVersion == "" {
			t.Errorf("it is another Node, or not the kubelet's: %+v", node)
		}
		gateStays()
		rig.Must(t, os.WriteFile(gate, nil, 0o644))
		h.Await("no taint storage:NoSchedule", "no label muster.internal/standalone", "no label "+corev1.LabelNodeExcludeBalancers)
	})
	unit.Stop()
	h.Kubectl("delete", "-k", filepath.Join(cluster.Root(), "manifests/access"))
	bare := h.keys()

	h.step("the release's manifests upgrade to these with no key changed", func(t *testing.T, h host) {
		binary, source, err := cluster.Released(t.Context())
		rig.Must(t, err)
		hostfiles := filepath.Join(t.TempDir(), "muster-hostfiles")
		rig.Run(t, "env", "CGO_ENABLED=0", "go", "build", "-C", source, "-buildvcs=false", "-trimpath", "-gcflags=all=-l", "-o", hostfiles, "./cmd/hostfiles")
		buildOnBusybox(t, "muster:released",
			"COPY muster muster-hostfiles /usr/local/bin/\nRUN mkdir /host && ln -s /proc /host/proc\nENTRYPOINT [\"/usr/local/bin/muster\"]", binary, hostfiles)
		load(t, "muster:released")
		old := filepath.Dir(h.File("kustomization.yaml", "resources: [manifests]\nimages: [{name: muster, newName: localhost/muster, newTag: released}]"))
		rig.Must(t, os.CopyFS(old+"/manifests", os.DirFS(source+"/manifests")))
		rig.Must(t, os.WriteFile(old+"/manifests/config.yaml", []byte(config), 0o644))
		h.Kubectl("apply", "-k", old)
		h.awaitAgent("muster", "released")

		current := h.Overlay(fmt.Sprintf("images: [{name: muster, newName: %q, newTag: %q}]", repository, version))
		rig.Must(t, os.WriteFile(current+"/manifests/config.yaml", []byte(config), 0o644))
		h.upgrade(func() {
			h.Kubectl("apply", "-k", current)
			h.awaitAgent("muster", version)
		})
		h.upgrade(func() {
			h.Kubectl("rollout", "undo", "--namespace=muster", "daemonset/muster")
			h.awaitAgent("muster", "released")
		})

		h.Kubectl("delete", "--namespace=muster", "daemonset/muster")
		h.awaitNoPods("muster")
		h.Muster("cleanup", "--all").Expect(0)
		h.Kubectl("delete", "-k", current, "--ignore-not-found")
		h.wantKeys(bare)
	})

	inInfra := []string{"--kubeconfig", h.Kubeconfig, "--namespace=infra", "--wait", "--timeout", rig.Patience.String()}
	helm := func(t *testing.T, args ...string) { rig.Run(t, "helm", append(args, inInfra...)...) }
	chart := released(t, "muster-*.tgz")
	h.step("the chart installs elsewhere on a host with no machine ID and nothing in /boot", func(t *testing.T, h host) {
		rig.Run(t, "mount", "-t", "tmpfs", "tmpfs", "/boot")
		rig.Must(t, os.Remove("/etc/machine-id"))
		helm(t, "install", "nodes", chart, "--create-namespace", "--set=image.repository="+repository, "--set-file=config="+h.File("config.yaml", config))
		// The sandbox cannot remove /boot itself, so see that the pod asks for no such path.
		for _, volume := range h.awaitAgent("infra", version).Spec.Volumes {
			if path := volume.HostPath; path != nil && path.Path != "/" && path.Path != "/sys" {
				t.Errorf("the pod needs %s, which a host may lack", path.Path)
			}
		}
		h.Await(configured...)
		h.Muster("doctor").Expect(0)
		if _, err := os.Stat("/etc/machine-id"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the pod made the host an /etc/machine-id: %v", err)
		}
	})

	h.step("it upgrades to an image with a shell with no key changed", func(t *testing.T, h host) {
		buildOnBusybox(t, "shell:dev", linkedCertificates+"\nENV FROM_THE_BASE=yes")
		buildah(t, "push", "--tls-verify=false", "--format=v2s2", "localhost/shell:dev", repository+":base")
		rig.Run(t, "make", "-C", cluster.Root(), "push", "VERSION="+version, "IMAGE="+repository+":shell", "BASE="+repository+":base")
		const script = "#!/bin/sh\ntest -L /etc/ssl/certs -a $FROM_THE_BASE = yes\n"
		h.upgrade(func() {
			helm(t, "upgrade", "nodes", chart, "--reset-then-reuse-values", "--set=image.tag=shell", `--set-file=files.bin/base\.sh=`+h.File("base.sh", script))
			h.awaitAgent("infra", "shell")
		})
	})

	h.step("a config change restarts no pod", func(t *testing.T, h host) {
		before := h.awaitAgent("infra", "shell")
		const check = "  - {name: shell, exec: [/etc/muster/bin/base.sh], interval: 1s, condition: Shell}"
		helm(t, "upgrade", "nodes", chart, "--reset-then-reuse-values", "--set-file=config="+h.File("config.yaml", config+check))
		h.Await("condition Shell=True")
		if after := h.awaitAgent("infra", "shell"); after.UID != before.UID || after.Status.ContainerStatuses[0].RestartCount > 0 {
			t.Errorf("the pod was restarted: %+v", after.Status)
		}
	})

	h.step("an invalid config is refused with its line and reaches no agent", func(t *testing.T, h host) {
		invalid := h.File("config.yaml", "apiVersion: muster.internal/v1\nlables: {a: b}\n")
		args := append([]string{"upgrade", "nodes", chart, "--reset-then-reuse-values", "--set-file=config=" + invalid}, inInfra...)
		out, err := cluster.Command(t.Context(), "helm", args...).CombinedOutput()
		if t.Logf("%s", out); err == nil {
			t.Error("the upgrade succeeded")
		}
		wantAll(t, "Helm's output", string(out), `config.yaml:2: .*lables`)
		wantAll(t, "the agent's config", h.Kubectl("get", "configmap", "nodes-muster", "--namespace=infra", "--output=yaml"), "condition: Shell")
	})

	h.step("it uninstalls cleanly", func(t *testing.T, h host) {
		helm(t, "uninstall", "nodes")
		h.awaitNoPods("infra")
		h.Muster("cleanup", "--all").Expect(0)
		h.wantKeys(bare)
		h.Has("no condition Disk", "no condition Shell", "no resource example.com/widgets")
		left := h.Kubectl("get", "--all-namespaces", "--output=name",
			"namespaces,daemonsets,configmaps,secrets,serviceaccounts,resourcequotas,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,"+
				"mutatingadmissionpolicies,mutatingadmissionpolicybindings")
		left += h.Kubectl("get", "leases", "--namespace=infra", "--output=name")
		for line := range strings.Lines(left) {
			if strings.Contains(line, "muster") || strings.Contains(line, "infra-hosts") || strings.HasPrefix(line, "lease") {
				t.Errorf("it left %s", line)
			}
		}
	})

	h.step("a new Node is gated though its kubelet has no taint flag", func(t *testing.T, h host) {
		gated := h.File("config.yaml", config+"  - {name: storage, nodeCondition: {type: StorageUp, healthy: 'True'}, taint: 'storage=late:NoSchedule', gate: once}\n")
		helm(t, "install", "nodes", chart, "--set=image.repository="+repository, "--set-file=config="+gated)
		h.Has("no taint storage:NoSchedule")

		kubelet.Stop(syscall.SIGTERM)
		h.Delete()
		h.Kubectl("delete", "pods", "--all", "--namespace=infra", "--force")
		h.runKubeadmsKubelet()
		h.Await("taint storage:NoSchedule=late")
		staysGated := h.Always("taint storage:NoSchedule=late")
		h.awaitAgent("infra", version)
		h.Await(configured...)
		h.Eventually(func() error {
			if out := h.Muster("doctor"); out.Code != 0 || !out.Has("gate storage protects a new Node, since the API server adds") {
				return errors.New(out.Stdout)
			}
			return nil
		})
		staysGated()
		h.EditStatus(rig.Set("condition StorageUp=True"))
		h.Await("no taint storage:NoSchedule")

		h.guidesCommandsFindTheInstall(gated)
	})
}

// guidesCommandsFindTheInstall runs them with no --namespace.
func (h host) guidesCommandsFindTheInstall(config string) {
	h.T.Helper()
	snapshot := h.File("fleet.json", h.Muster("snapshot").Expect(0).Stdout)
	for _, c := range []struct{ line, want string }{
		{"nodes --failing disk", "ok"},
		{"why metal disk", "/absent"},
		{"plan --all --config " + config, "0 of 1"},
		{"plan --snapshot " + snapshot + " --config " + config, "0 of 1"},
		{"silence metal --check disk --for 1h", "metal"},
		{"silence metal --check disk --for 0", "metal"},
		{"pause --all --for 1h", "metal"},
		{"resume --all", "metal"},
		{"history --since 7d", "disk"},
		{"facts --all host-arch", "1"},
		{"rollout status", "1"},
		{"doctor", "1 of 1 reports"},
		{"clear metal --check disk", "cleared"},
		{"out metal --reason repair", "metal out"},
		{"return metal", "returning"},
	} {
		out := h.Muster(strings.Fields(c.line)...).Expect(0, c.want)
		h.T.Logf("$ muster %s\n%s%s", c.line, out.Stdout, out.Stderr)
	}
}
