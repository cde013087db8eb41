//go:build kubelet

package kubelet_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// startUnit runs the shipped unit's command line, with the files that it names.
func (h host) startUnit(config string, flags ...string) *rig.Agent {
	h.T.Helper()
	unit, err := os.ReadFile(filepath.Join(cluster.Root(), "manifests/systemd/muster.service"))
	rig.Must(h.T, err)
	line := regexp.MustCompile(`(?m)^ExecStart=muster (.*)$`).FindStringSubmatch(string(unit))[1]
	rig.Run(h.T, "mkdir", "-p", "/etc/muster", "/var/lib/muster")
	rig.Must(h.T, os.WriteFile("/etc/muster/config.yaml", []byte("apiVersion: muster.internal/v1\n"+config), 0o644))
	h.Muster("enroll", h.Name, "--output", "/var/lib/muster/kubeconfig").Expect(0)
	args := strings.Fields(strings.Replace(line, "$MUSTER_FLAGS", "--node-ip="+nodeIP, 1))
	a := &rig.Agent{Process: h.daemon(rig.Binary, append(args, flags...)...), Rig: h.Rig, Address: "127.0.0.1:9756"}
	a.AwaitHTTP("/readyz", http.StatusOK)
	return a
}

// deploy applies the manifests, and returns the DaemonSet's pod once it is ready.
func (h host) deploy(tag, config string, components ...string) corev1.Pod {
	h.T.Helper()
	dir := h.Overlay(fmt.Sprintf("images: [{name: muster, newName: localhost/muster, newTag: %s}]\ncomponents: [%s]", tag, strings.Join(components, ", ")))
	if config != "" {
		rig.Must(h.T, os.WriteFile(filepath.Join(dir, "manifests/config.yaml"), []byte("apiVersion: muster.internal/v1\nrollout: {maxNodes: 100%}\n"+config), 0o644))
	}
	h.Kubectl("apply", "-k", dir)
	return h.awaitAgent("muster", tag)
}

// awaitAgent returns a namespace's one pod, once it has an image of this tag and is ready.
func (h host) awaitAgent(namespace, tag string) (pod corev1.Pod) {
	h.T.Helper()
	h.Eventually(func() error {
		pods, err := h.Client.CoreV1().Pods(namespace).List(h.T.Context(), metav1.ListOptions{})
		if err != nil || len(pods.Items) != 1 {
			return errors.Join(err, errors.New("want one pod"))
		}
		if pod = pods.Items[0]; !strings.HasSuffix(pod.Spec.Containers[0].Image, tag) || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
			return fmt.Errorf("the pod is not ready: %+v", pod.Status)
		}
		return nil
	})
	return pod
}

func (h host) awaitPod(name, field, want string) {
	h.T.Helper()
	h.Kubectl("wait", "pod", name, "--for=jsonpath={"+field+"}="+want, "--timeout="+rig.Patience.String())
}

// podProcess returns the /proc directory of the agent that runs in the pod.
func podProcess(t *testing.T) string {
	t.Helper()
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), "--host-root=/host") {
			return filepath.Dir(path)
		}
	}
	t.Fatal("no process is the pod's agent")
	return ""
}

func wantAll(t *testing.T, what, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%s does not match %q:\n%s", what, pattern, text)
		}
	}
}

// The steps are one host's life, so each needs the ones before it.
func TestLifeOfAHost(t *testing.T) {
	h := newHost(t, "metal")
	buildDockerfile(t)
	unitsKeys := []string{"label rack=r12", "taint dedicated:NoSchedule=storage"}
	unit := h.startUnit("labels: {rack: r12}\ntaints: ['dedicated=storage:NoSchedule']")
	unitsKeysStay := h.Always(unitsKeys...)

	h.step("the unit registers it and no pod is bound", func(_ *testing.T, h host) {
		h.Await("condition Ready=True", "label "+corev1.LabelNodeExcludeBalancers)
		h.Kubectl("run", "work", "--image=localhost/pause:dev", `--overrides={"spec":{"hostNetwork":true,"tolerations":[{"operator":"Exists"}]}}`)
		h.awaitPod("work", ".status.conditions[0].reason", corev1.PodReasonUnschedulable)
	})

	kubelet := h.startKubelet()
	h.step("the kubelet takes over", func(_ *testing.T, h host) {
		h.awaitPod("work", ".status.phase", string(corev1.PodRunning))
		h.Await("condition Ready=True", "no label "+corev1.LabelNodeExcludeBalancers)
		unit.AwaitMetric(1, "muster_mode", `mode="kubelet"`)
	})
	renewals := unit.Metric("muster_lease_renewals_total")

	inPod := &rig.Agent{Rig: h.Rig, Address: nodeIP + ":9757"}
	var first corev1.Pod
	h.step("the DaemonSet as shipped is confined and changes no key", func(t *testing.T, h host) {
		before := h.keys()
		first = h.deploy("dev", "")
		h.wantKeys(before)
		if writes := inPod.Writes(); writes != 1 {
			t.Errorf("it made %v writes, want one, of the rollout's memo", writes)
		}
		if code, _ := inPod.Get("/status"); code != http.StatusForbidden {
			t.Errorf("/status answers %d away from loopback", code)
		}
		process := podProcess(t)
		wantAll(t, "the process", rig.Run(t, "cat", process+"/status"), `Uid:\s+65532`, `CapBnd:\s+0+\n`, `NoNewPrivs:\s+1`, `Seccomp:\s+2`, `NSpid:.*\s1\n`)
		wantAll(t, "its mounts", rig.Run(t, "cat", process+"/mounts"), ` / \S+ ro,`, ` /host/sys \S+ ro,`, ` /host/boot \S+ ro,`)
		if copied := rig.Run(t, "ls", process+"/root/host/etc"); copied != "machine-id\nos-release\n" {
			t.Errorf("of the host's /etc it sees:\n%s", copied)
		}
		if _, err := os.Stat(process + "/root/host-root"); err == nil {
			t.Error("it sees the host's root")
		}

		podStatus, err := agent.Ask(t.Context(), "127.0.0.1:9757")
		rig.Must(t, err)
		for i, source := range unit.Status().Sources {
			if got := podStatus.Sources[i]; got.Name != source.Name || got.Facts != source.Facts {
				t.Errorf("the pod reads %+v, and the host %+v", got, source)
			}
		}
	})

	h.step("a config edit needs no restart and the two agents do not fight", func(t *testing.T, h host) {
		unitWrites := unit.Writes()
		const config = "labels: {machine: '${host-machine_id}', rack: other}\nchecks: [{name: disk, file: absent, interval: 100ms, taint: 'disk:NoSchedule', maxNodes: 1}]"
		h.deploy("dev", config)
		h.Await("label machine=0123456789abcdef0123456789abcdef", "taint disk:NoSchedule")
		inPod.AwaitMetric(1, "muster_budget_slot_held")
		inPod.AwaitMetric(1, "muster_keys_skipped", `reason="conflict"`)
		if pod := h.deploy("dev", config); pod.UID != first.UID || pod.Status.ContainerStatuses[0].RestartCount > 0 {
			t.Errorf("the pod was restarted: %+v", pod.Status)
		}
		if unit.Writes() != unitWrites || inPod.Metric("muster_repairs_total") > 0 {
			t.Error("one agent answered the other's write")
		}
	})

	h.step("as PID 1 it leaves no zombie of a hung script", func(t *testing.T, h host) {
		h.deploy("shell", "checks: [{name: hang, exec: [sh, -c, 'sleep 600 & (sleep 600 &); wait'], interval: 50ms, timeout: 50ms, failureThreshold: 40, condition: Hang}]")
		h.Await("condition Hang=False", "no taint disk:NoSchedule", "no label machine")
		children := strings.Fields(rig.Run(t, "pgrep", "--parent", filepath.Base(podProcess(t))))
		h.Eventually(func() error {
			for _, pid := range children {
				if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
					return fmt.Errorf("a child is still there: %s", stat)
				}
			}
			return nil
		})
	})

	h.step("a script has room for temporary files", func(_ *testing.T, h host) {
		h.deploy("shell", "checks: [{name: tmp, exec: [mktemp], interval: 1s, condition: Tmp}]")
		h.Await("condition Tmp=True")
	})

	h.step("host access opens public files and then root's files and the host's tools", hostAccess)

	h.step("with the kubelet stopped the Node goes Unknown", func(t *testing.T, h host) {
		kubelet.Stop(syscall.SIGTERM)
		h.Await("condition Ready=Unknown", "taint node.kubernetes.io/unreachable:NoSchedule")
		if now := unit.Metric("muster_lease_renewals_total"); now != renewals {
			t.Errorf("muster renewed the Lease %v times after the kubelet came", now-renewals)
		}
	})
	unitsKeysStay()
}
