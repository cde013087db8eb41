// Command demo shows this machine registering with a real control plane,
// repairing its Node and previewing a mistake, and then a made-up machine losing
// a GPU and being repaired. With KEEP=1 it leaves all running.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/hosttree"
)

const config = `apiVersion: muster.internal/v1
labels:
  example.com/cpus: ${cpu-count}
include: [/usr/share/muster/checks/hardware.yaml]
checks:
  - name: devices
    taint: example.com/hardware:NoSchedule
    devices: {learnAfter: 1s} # in a hurry, for the demo
    interval: 300ms
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.")
	c, err := cluster.Start(ctx)
	if err != nil {
		return err
	}
	defer c.Stop()
	d := &demo{dir: c.Dir}
	defer d.stopAgents()
	node, nameErr := register.NodeName("")
	address, addressErr := cluster.FreeAddress()
	path := filepath.Join(cluster.Root(), "bin") + ":" + c.Binaries.Dir
	err = errors.Join(nameErr, addressErr,
		os.Setenv("PATH", path+":"+os.Getenv("PATH")), os.Setenv("KUBECONFIG", c.Kubeconfig), os.Setenv("KUBECACHEDIR", c.Dir), os.Setenv("MUSTER_ADDRESS", address),
		os.WriteFile(filepath.Join(c.Dir, "muster.yaml"), []byte(config), 0o644))
	if err != nil {
		return err
	}

	d.say("This machine gets credentials for its own Node, and registers.")
	d.shell(ctx, "cat muster.yaml")
	d.shell(ctx, "muster enroll "+node+" -o host.kubeconfig")
	d.start(ctx, "muster run --kubeconfig host.kubeconfig --config muster.yaml --attributes rack:r12 --listen "+address)
	d.await(ctx, "+ condition  DevicesHealthy")
	d.quietly(ctx, `[ -z "$(kubectl get node `+node+` -o jsonpath='{.spec.taints}')" ]`) // the controller lifts not-ready
	d.shell(ctx, "muster nodes -o wide")

	d.say("Someone deletes a label. The agent puts it back.")
	d.shell(ctx, "kubectl label node "+node+" attribute.muster.internal/rack-")
	d.await(ctx, "+ label  attribute.muster.internal/rack")

	d.say("A new config has a rule that matches more than was meant. The preview shows what it would do.")
	d.quietly(ctx, "muster plan --all --config muster.yaml") // the agent has reported
	d.shell(ctx, `{ cat muster.yaml; echo 'rules: [{when: "cpu-count < 4000", taints: ["example.com/old:NoExecute"]}]'; } >next.yaml`)
	d.shell(ctx, "muster plan --all --config next.yaml || [ $? = 2 ]")

	d.loseAGPU(ctx)

	if d.err == nil && os.Getenv("KEEP") == "1" {
		d.say("Everything stays up until Ctrl-C. In another terminal:")
		fmt.Printf("export KUBECONFIG=%s MUSTER_ADDRESS=%s PATH=%s:$PATH\ncd %s\n", c.Kubeconfig, address, path, c.Dir)
		<-ctx.Done()
	}
	d.say("Stopping everything.")
	return d.err
}

func (d *demo) loseAGPU(ctx context.Context) {
	root := filepath.Join(d.dir, "made-up")
	address, err := cluster.FreeAddress()
	d.do(errors.Join(err, hosttree.Base(root), hosttree.GPUServer(root)))
	d.say("A server with eight GPUs joins. It is made up: its /sys is ordinary files under made-up/.")
	d.shell(ctx, "muster enroll gpu-07 -o gpu.kubeconfig")
	d.start(ctx, "muster run --kubeconfig gpu.kubeconfig --config muster.yaml --hostname-override gpu-07 --host-root made-up --listen "+address)
	d.await(ctx, "+ condition  DevicesHealthy")
	d.quietly(ctx, `kubectl get node gpu-07 -o json | grep best | grep -v learning`)

	d.say("The demo deletes one GPU's files. The Node taints itself, and whoever is on call asks why.")
	d.do(hosttree.Unplug(root, hosttree.GPUAddress(2)))
	d.await(ctx, "+ taint  example.com/hardware")
	d.quietly(ctx, "muster why gpu-07 | grep Slot")
	d.shell(ctx, "muster nodes")
	d.shell(ctx, "muster why gpu-07")

	d.say("They take it out for repair. The demo puts the files back, and the Node returns once its checks pass.")
	d.shell(ctx, `muster out gpu-07 --reason "replace the GPU"`)
	d.do(hosttree.GPUServer(root))
	d.await(ctx, "~ condition  DevicesHealthy  False → True")
	d.shell(ctx, "muster return gpu-07 --wait")
	d.shell(ctx, "muster history")
}

// A demo's steps do nothing once one has failed.
type demo struct {
	dir    string
	agents []*cluster.Process
	shown  int // bytes of the last agent's log
	err    error
}

func (d *demo) do(err error) { d.err = errors.Join(d.err, err) }

func (d *demo) stopAgents() {
	for _, agent := range d.agents {
		agent.Stop(syscall.SIGTERM)
	}
}

func (d *demo) say(text string) {
	if d.err == nil {
		fmt.Printf("\n# %s\n", text)
	}
}

func (d *demo) shell(ctx context.Context, line string) {
	if d.err == nil {
		fmt.Println("$", line)
		cmd := cluster.Command(ctx, "sh", "-c", line)
		cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, os.Stdout, os.Stderr
		d.err = cmd.Run()
	}
}

func (d *demo) quietly(ctx context.Context, condition string) {
	if d.err == nil {
		d.err = cluster.Poll(ctx, time.Minute, func() error {
			cmd := cluster.Command(ctx, "sh", "-c", condition)
			cmd.Dir = d.dir
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", condition, err, out)
			}
			return nil
		})
	}
}

func (d *demo) start(ctx context.Context, line string) {
	if d.err == nil {
		fmt.Println("$", line, "&")
		cmd := cluster.Command(ctx, "sh", "-c", "exec "+line)
		cmd.Dir = d.dir
		var agent *cluster.Process
		if agent, d.err = cluster.Spawn(cmd, filepath.Join(d.dir, fmt.Sprintf("muster-%d.log", len(d.agents)))); d.err == nil {
			d.agents, d.shown = append(d.agents, agent), 0
		}
	}
}

// await waits for the last agent to log text, and shows the changes that it has logged.
func (d *demo) await(ctx context.Context, text string) {
	if d.err != nil {
		return
	}
	var fresh string
	d.err = cluster.Poll(ctx, time.Minute, func() error {
		if fresh = d.agents[len(d.agents)-1].Log()[d.shown:]; !strings.Contains(fresh, text) {
			return fmt.Errorf("the agent has not logged %q:\n%s", text, fresh)
		}
		return nil
	})
	d.shown += len(fresh)
	for line := range strings.Lines(fresh) {
		if _, message, _ := strings.Cut(line, `] "`); strings.IndexAny(message, "+~-") == 0 {
			fmt.Println("  agent:", strings.TrimSuffix(message, "\"\n"))
		}
	}
}
