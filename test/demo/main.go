// Command demo shows this machine registering with a real control plane,
// repairing its Node, previewing a mistake, tainting itself and saying why.
// With KEEP=1 it leaves both running.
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
)

const config = `apiVersion: muster.internal/v1
labels:
  example.com/cpus: ${cpu-count}
checks:
  - name: disk
    file: %s
    interval: 300ms
    condition: DiskHealthy
    taint: example.com/disk:NoSchedule
    maxNodes: 10%%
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
	node, nameErr := register.NodeName("")
	address, addressErr := cluster.FreeAddress()
	path := filepath.Join(cluster.Root(), "bin") + ":" + c.Binaries.Dir
	err = errors.Join(nameErr, addressErr,
		os.Setenv("PATH", path+":"+os.Getenv("PATH")), os.Setenv("KUBECONFIG", c.Kubeconfig), os.Setenv("KUBECACHEDIR", c.Dir), os.Setenv("MUSTER_ADDRESS", address),
		os.WriteFile(filepath.Join(c.Dir, "muster.yaml"), fmt.Appendf(nil, config, filepath.Join(c.Dir, "disk-ok")), 0o644),
		os.WriteFile(filepath.Join(c.Dir, "disk-ok"), nil, 0o644))
	if err != nil {
		return err
	}

	d.say("This machine gets credentials for its own Node, and registers.")
	d.shell(ctx, "cat muster.yaml")
	d.shell(ctx, "muster enroll "+node+" -o host.kubeconfig")
	d.start(ctx, "muster run --kubeconfig host.kubeconfig --config muster.yaml --attributes rack:r12 --listen "+address)
	if d.agent != nil {
		defer d.agent.Stop(syscall.SIGTERM)
	}
	d.await(ctx, "+ condition  DiskHealthy")
	d.quietly(ctx, `[ -z "$(kubectl get node `+node+` -o jsonpath='{.spec.taints}')" ]`) // the controller lifts not-ready
	d.shell(ctx, "muster nodes -o wide")

	d.say("Someone deletes a label. The agent puts it back.")
	d.shell(ctx, "kubectl label node "+node+" attribute.muster.internal/rack-")
	d.await(ctx, "+ label  attribute.muster.internal/rack")

	d.say("A new config has a rule that matches more than was meant. The preview shows what it would do.")
	d.quietly(ctx, "muster plan --all --config muster.yaml") // the agent has reported
	d.shell(ctx, `{ cat muster.yaml; echo 'rules: [{when: "cpu-count < 4000", taints: ["example.com/old:NoExecute"]}]'; } >next.yaml`)
	d.shell(ctx, "muster plan --all --config next.yaml || [ $? = 2 ]")

	d.say("An admin adds a taint. Then the disk check fails, and the Node taints itself.")
	d.shell(ctx, "kubectl taint node "+node+" maintenance:NoSchedule")
	d.shell(ctx, "rm disk-ok")
	d.await(ctx, "~ condition  DiskHealthy  True → False")
	d.quietly(ctx, "muster why "+node+" | grep Slot")
	d.shell(ctx, "muster nodes")

	d.say("Whoever is on call asks why.")
	d.shell(ctx, "muster why "+node)

	if d.err == nil && os.Getenv("KEEP") == "1" {
		d.say("Everything stays up until Ctrl-C. In another terminal:")
		fmt.Printf("export KUBECONFIG=%s MUSTER_ADDRESS=%s PATH=%s:$PATH\ncd %s\n", c.Kubeconfig, address, path, c.Dir)
		<-ctx.Done()
	}
	d.say("Stopping everything.")
	return d.err
}

// A demo's steps do nothing once one has failed.
type demo struct {
	dir   string
	agent *cluster.Process
	shown int // bytes of the agent's log
	err   error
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
		d.agent, d.err = cluster.Spawn(cmd, filepath.Join(d.dir, "muster.log"))
	}
}

// await waits for the agent to log text, and shows the changes that it has logged.
func (d *demo) await(ctx context.Context, text string) {
	if d.err != nil {
		return
	}
	var fresh string
	d.err = cluster.Poll(ctx, time.Minute, func() error {
		if fresh = d.agent.Log()[d.shown:]; !strings.Contains(fresh, text) {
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
