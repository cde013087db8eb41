//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/budget"
	agentreport "github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/test/rig"
)

// reportForAll gives every Node the report that an agent on this machine would write.
func reportForAll(r *rig.Rig, configPath string) {
	ctx := r.T.Context()
	flags := config.Flags{Config: configPath, AttributePrefix: config.DefaultAttributePrefix}
	reader, err := sources.Open(ctx, flags, "/", "any")
	rig.Must(r.T, err)
	nodes, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	rig.Must(r.T, err)
	snapshot := reader.Snapshot()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range nodes.Items {
		group.Go(func() error {
			lease := agentreport.Lease(agentreport.Subject{Node: &nodes.Items[i], Config: snapshot.Config, Facts: snapshot.Facts, Report: agentreport.Report{Flags: &flags}})
			_, err := r.Client.CoordinationV1().Leases(budget.DefaultNamespace).Create(ctx, lease, metav1.CreateOptions{})
			return err
		})
	}
	rig.Must(r.T, group.Wait())
}

func BenchmarkFleetCommands(b *testing.B) {
	r := rig.Private(b)
	r.StopControllers()
	claims := []string{"taint dedicated:NoSchedule=a"}
	for i := range 40 {
		claims = append(claims, fmt.Sprintf("label feature.node.kubernetes.io/feature-%d=true", i))
	}
	r.Populate(5000, rig.Set(claims...))
	configPath := r.File("muster.yaml", "apiVersion: muster.internal/v1\n"+usual+"rules: [{when: cpu-count > 0, taints: 'new:NoSchedule'}]")
	reportForAll(r, configPath)
	placement := r.File("placement.yaml", "tolerations: [{operator: Exists}]")

	// Each may take as long as kubectl. peak is in MiB.
	commands := []struct {
		args, prints string
		exit         int
		peak         float64
		took         samples
	}{
		{args: "nodes", prints: "node-4999", peak: 200},
		{args: "nodes --problems", prints: "on 5000 Nodes", peak: 200},
		{args: "nodes --sum", prints: "5000 5000", peak: 200},
		{args: "facts --all", prints: "5000 node-0000", peak: 200},
		{args: "outliers", prints: "0 of 5000", peak: 200},
		{args: "fit -f " + placement, prints: "5000 of 5000", peak: 200},
		{args: "plan --all --config " + configPath, prints: "5000 of 5000", exit: 2, peak: 300},
	}
	var kubectl samples
	timed := func(s *samples, run func()) {
		began := time.Now()
		run()
		s.add(time.Since(began))
	}
	for range 3 {
		timed(&kubectl, func() { r.Kubectl("get", "nodes", "-o", "json") })
		for i, c := range commands {
			timed(&commands[i].took, func() { r.Muster(strings.Fields(c.args)...).Expect(c.exit, c.prints) })
		}
	}
	laptop := r.Machine("laptop", "")
	for _, c := range commands {
		args := strings.Fields(c.args)
		name := strings.Join(args[:min(len(args), 2)], " ") + " on 5,000"
		compare(name+", to kubectl get", c.took, kubectl, 0.5, 1)
		// The peak that wait4 gives a child starts at its parent's, so ask while it runs.
		var peak float64
		p := spawn(laptop, rig.Binary, append(args, "--kubeconfig", r.Kubeconfig)...)
		for tick := time.Tick(5 * time.Millisecond); !p.Exited(); <-tick {
			peak = max(peak, peakResident(p))
		}
		report(name+", peak resident", peak, c.peak, "MiB", "")
	}
}

func BenchmarkFleetFault(b *testing.B) {
	const size, allowed = 100, 5
	r := rig.Private(b)
	r.StopControllers()
	r.Populate(size)
	shared := r.Machine("shared", `checks: [{name: disk, file: ok, interval: 5s, failureThreshold: 1, condition: DiskHealthy, taint: "disk:NoSchedule", maxNodes: 5%}]`)
	shared.Write("ok", "")
	var machines []*rig.Machine
	var agents []*rig.Agent
	for i := range size {
		m := r.Machine(fmt.Sprintf("node-%04d", i), "")
		machines, agents = append(machines, m), append(agents, m.Start("--config", shared.Path("config.yaml")))
	}
	// settle returns each agent's requests, on average, once all have a condition and have reported it.
	settle := func(condition corev1.ConditionStatus) (requests float64) {
		for _, m := range machines {
			m.Await("condition DiskHealthy=" + string(condition))
		}
		<-time.After(30 * time.Second)
		for _, a := range agents {
			requests += a.Metric("muster_api_requests_total")
		}
		return requests / size
	}
	before := settle(corev1.ConditionTrue)
	shared.Remove("ok")
	after := settle(corev1.ConditionFalse)
	report("requests each, when all fail a check", after-before, 5, "", fmt.Sprintf("%d agents and %d slots", size, allowed))
}
