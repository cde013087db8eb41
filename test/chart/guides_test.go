//go:build chart

package chart_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/hosttree"
	"github.com/muster/muster/test/rig"
)

// A reader follows the guides in a directory of its own. It also stands in for
// the kubelets, by starting the agents and delivering their ConfigMap.
type reader struct {
	*rig.Rig
	dir      string
	machines map[string]*rig.Machine
	agents   map[string]*rig.Agent
	// before has what happens in the fleet before a command of a guide.
	before  map[string]func()
	started bool
}

func newReader(r *rig.Rig) *reader {
	reader := &reader{Rig: r, dir: r.T.TempDir(), machines: map[string]*rig.Machine{}, agents: map[string]*rig.Agent{}}
	rig.Must(r.T, os.Symlink(filepath.Join(cluster.Root(), "manifests"), filepath.Join(reader.dir, "manifests")))
	for name, gpus := range map[string]int{"cpu-01": 0, "cpu-02": 0, "gpu-01": 8, "gpu-02": 8, "gpu-03": 8, "gpu-04": 8} {
		m := r.Machine(name, "")
		m.Create(rig.Set("label kubernetes.io/os=linux", "label kubernetes.io/hostname="+name))
		m.KeepAlive(name)
		m.Write("root/dev/kmsg", "")
		rig.Must(r.T, errors.Join(hosttree.Base(m.Path("root")), hosttree.ManyPCI(m.Path("root"), 0, gpus, "0302", "10de", "2330")))
		reader.machines[name] = m
	}
	r.Kubectl("delete", "-k", manifests+"/access")
	var hooks sync.WaitGroup
	hooks.Go(func() { wait.UntilWithContext(r.T.Context(), reader.finishHooks, 100*time.Millisecond) })
	r.T.Cleanup(hooks.Wait)
	return reader
}

// finishHooks lets the pod that validates the config succeed. test/kubelet runs it.
func (r *reader) finishHooks(ctx context.Context) {
	pods := r.Client.CoreV1().Pods("muster")
	pending, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "job-name", FieldSelector: "status.phase=Pending,spec.nodeName!="})
	if err != nil {
		return
	}
	for _, pod := range pending.Items {
		pod.Status.Phase = corev1.PodSucceeded
		_, _ = pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{}) // or else next time
	}
}

func (r *reader) deliver() {
	configMap, err := r.Client.CoreV1().ConfigMaps("muster").Get(r.T.Context(), "muster", metav1.GetOptions{})
	rig.Must(r.T, err)
	for _, m := range r.machines {
		for name, text := range configMap.Data {
			if name != "config.yaml" {
				m.Write(name, text)
			}
		}
		// The default soak of a minute would be slow to wait out.
		m.Write("config.yaml", configMap.Data["config.yaml"]+"\nrollout: {soak: 100ms}\n")
		if !r.started {
			m.Use(m.PodCredentials())
			r.agents[m.Name] = m.Start("--register-node=false")
		}
	}
	r.started = true
}

func (r *reader) shell(command string) (string, error) {
	cmd := cluster.Command(r.T.Context(), "bash", "-c", strings.ReplaceAll(command, "YOUR-REGISTRY", "localhost"))
	path := strings.Join([]string{filepath.Dir(rig.Binary), r.Binaries.Dir, os.Getenv("PATH")}, ":")
	cmd.Dir, cmd.Env = r.dir, rig.Env("KUBECONFIG="+r.Kubeconfig, "KUBECACHEDIR="+r.dir, "PATH="+path)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// run runs a command for which the guide shows no output. It must succeed.
func (r *reader) run(command string) {
	r.T.Helper()
	if out, err := r.shell(command); err != nil {
		r.T.Fatalf("%s: %v\n%s", command, err, out)
	}
	if strings.HasPrefix(command, "helm ") {
		r.deliver()
	}
}

// await runs a command until it prints what the guide shows.
func (r *reader) await(command string, shown []string) {
	r.T.Helper()
	want := asPattern(shown)
	r.Eventually(func() error {
		if out, _ := r.shell(command); !want.MatchString(strings.Join(strings.Fields(out), " ")) {
			return fmt.Errorf("%s prints\n%s\nand the guide shows\n%s", command, out, strings.Join(shown, "\n"))
		}
		return nil
	})
}

// asPattern matches output as a guide shows it, where spacing is free and "…" is anything.
func asPattern(shown []string) *regexp.Regexp {
	text := regexp.QuoteMeta(strings.Join(strings.Fields(strings.Join(shown, " ")), " "))
	return regexp.MustCompile("^" + regexp.MustCompile(" ?… ?").ReplaceAllString(text, ".*") + "$")
}

// A fenced block is a file if its language is followed by a name.
var fenced = regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```")

func (r *reader) follow(guide string) {
	r.T.Helper()
	page, err := os.ReadFile(filepath.Join(cluster.Root(), "docs", "guides", guide))
	rig.Must(r.T, err)
	for _, block := range fenced.FindAllStringSubmatch(string(page), -1) {
		language, file, text := block[1], block[2], block[3]
		switch {
		case file != "":
			rig.Must(r.T, os.WriteFile(filepath.Join(r.dir, file), []byte(text), 0o600))
		case language == "console":
			for _, step := range strings.Split("\n"+strings.TrimSpace(text), "\n$ ")[1:] {
				lines := strings.Split(step, "\n")
				if happen := r.before[lines[0]]; happen != nil {
					happen()
				}
				if len(lines) == 1 {
					r.run(lines[0])
				} else {
					r.await(lines[0], lines[1:])
				}
			}
		case language == "text": // another tool's, which is not here to run
		default:
			r.T.Fatalf("%s has a %s block that is neither a file nor commands", guide, cmp.Or(language, "plain"))
		}
	}
}

func TestTheGuides(t *testing.T) {
	r := newReader(rig.Private(t))
	r.follow("gpu-fleet.md")

	r.loseGPU("gpu-02")
	r.before = map[string]func(){"muster history --since 7d --by node": func() {
		for range 3 {
			r.loseGPU("gpu-03")
			r.reboot("gpu-03")
		}
	}}
	r.follow("on-call.md")
	r.follow("changing-a-config.md") // last, since its canary, which may be any Node, gets a fault in its history
}

func (r *reader) loseGPU(name string) {
	log, err := os.OpenFile(r.machines[name].Path("root/dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(r.T, err)
	_, err = log.WriteString("3,0,100,-;NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n")
	rig.Must(r.T, errors.Join(err, log.Close()))
	r.machines[name].Await("condition GPUHealthy=False")
}

func (r *reader) reboot(name string) {
	m := r.machines[name]
	r.agents[name].Stop()
	m.Write("root/dev/kmsg", "")
	m.Write("root/proc/sys/kernel/random/boot_id", time.Now().Format(time.RFC3339Nano))
	r.agents[name] = m.Start("--register-node=false")
	m.Await("condition GPUHealthy=True")
}
