//go:build scale

// Package scale_test runs whole fleets of agents against a real control plane.
package scale_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

var agents = flag.Int("agents", 5000, "how many agents to run")

const (
	tainted  = "taint disk:NoSchedule"
	patience = 15 * time.Minute
	// startRate is the pods a second that a DaemonSet's controller creates by default.
	startRate = 20

	fleetConfig = `
rollout: {maxNodes: 5%%, soak: 1h}
labels: {rack: %s}
checks: [{name: disk, file: ok, interval: 30s, failureThreshold: 1, successThreshold: 1, condition: DiskHealthy, taint: "disk:NoSchedule", maxNodes: 5%%}]`
)

func TestMain(m *testing.M) { rig.Main(m) }

// A fleet is agents in this process, which share this machine's facts and one
// config. As in a DaemonSet, each is beside a kubelet, and has a connection of its
// own and a pod's token.
type fleet struct {
	*rig.Machine
	*ledger
	agents []*agent.Agent
	census *census
}

func newFleet(r *rig.Rig) *fleet {
	f := &fleet{Machine: r.Machine("shared", fmt.Sprintf(fleetConfig, "r1")), ledger: &ledger{}}
	f.Write("ok", "")
	r.StopControllers() // no kubelet keeps these Nodes alive
	r.Populate(*agents)
	ctx := r.T.Context()
	shared, err := sources.Open(ctx, config.Flags{Config: f.Path("config.yaml"), AttributePrefix: config.DefaultAttributePrefix}, "/", f.Name)
	rig.Must(r.T, err)
	go shared.Run(ctx, nil)
	for i := range *agents {
		name := fmt.Sprintf("node-%04d", i)
		credentials := r.Node(name).PodCredentials()
		credentials.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{f.ledger, name, next} })
		a, err := agent.New(agent.Options{Name: name, Sources: shared, Cluster: credentials, Namespace: budget.DefaultNamespace, MaxWriteRate: 1, Log: klog.Logger{}})
		rig.Must(r.T, err)
		f.agents = append(f.agents, a)
	}
	f.census = takeCensus(r)
	return f
}

func (f *fleet) await(what string, want int, count func() int) {
	f.T.Helper()
	// Counting costs CPU, which the agents and the server need.
	tick := time.Tick(2 * time.Second)
	rig.Must(f.T, cluster.Poll(f.T.Context(), patience, func() error {
		if got := count(); got != want {
			<-tick
			return fmt.Errorf("%s: %d, want %d", what, got, want)
		}
		return nil
	}))
}

func (f *fleet) awaitNodes(want int, claims ...string) {
	f.T.Helper()
	f.await(fmt.Sprint("Nodes with ", claims), want, func() int { return f.census.count(claims...) })
}

func (f *fleet) awaitAgents(what string, want int, is func(agent.Status) bool) {
	f.T.Helper()
	f.await("agents "+what, want, func() int {
		return len(slices.DeleteFunc(slices.Clone(f.agents), func(a *agent.Agent) bool { return !is(a.Status()) }))
	})
}

// awaitQuiet waits out the reports and Events that follow a change.
func (f *fleet) awaitQuiet() {
	f.T.Helper()
	f.await("requests in the last 6 s beyond an idle fleet's", 0, func() int { return max(0, f.since(time.Now().Add(-6*time.Second))-*agents/20) })
}

func reconciled(s agent.Status) bool { return s.Error == "" }

func TestWholeFleet(t *testing.T) {
	f := newFleet(rig.Private(t))
	all, allowed := *agents, *agents*5/100
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()

	f.printStorage("before the agents")
	f.phase("They start", func() {
		tick := time.Tick(time.Second / startRate)
		for _, a := range f.agents {
			<-tick
			running.Go(func() {
				if err := a.Run(ctx); err != nil {
					t.Error(err)
				}
			})
		}
		f.awaitNodes(all, "label rack=r1", "condition DiskHealthy=True")
		f.awaitAgents("reconciled", all, reconciled)
		f.awaitQuiet()
	})
	f.printStorage("once they have reported")
	f.phase("Idle", func() { <-time.After(5 * time.Minute) })
	f.printStorage("five minutes later")

	f.phase("A preview", func() {
		next := f.File("next.yaml", "apiVersion: muster.internal/v1\nlabels: {rack: r2}")
		f.Muster("plan", "--all", "--config", next).Expect(2, fmt.Sprintf("%d of %[1]d Nodes would change", all))
	})
	f.restartAPIServer()

	f.phase("A harmful change is paced", func() {
		f.Configure(fmt.Sprintf(fleetConfig, "r2"))
		f.awaitNodes(allowed, "label rack=r2")
		f.awaitAgents("waiting", all-allowed, func(s agent.Status) bool { return len(s.Rollout.Waiting) > 0 })
		f.awaitQuiet()
	})
	f.phase("It is taken back", func() {
		f.Configure(fmt.Sprintf(fleetConfig, "r1"))
		f.awaitNodes(all, "label rack=r1")
		f.awaitQuiet()
	})
	f.phase("All fail one check", func() {
		f.Remove("ok")
		f.awaitNodes(all, "condition DiskHealthy=False")
		f.awaitNodes(allowed, tainted)
		f.awaitQuiet()
	})
	f.phase("All recover", func() {
		f.Write("ok", "")
		f.awaitNodes(all, "condition DiskHealthy=True", "no "+tainted)
		f.awaitQuiet()
	})
	f.phase("pause --all", func() {
		rig.Run(t, rig.Binary, "pause", "--all", "--kubeconfig", f.Kubeconfig)
		f.awaitAgents("paused", all, func(s agent.Status) bool { return s.Pause != nil })
	})
	f.printStorage("at the end")
	if changed, atOnce := f.census.ever("label rack=r2"), f.census.mostAtOnce(tainted); changed > allowed || atOnce > allowed {
		t.Errorf("%d Nodes were changed and %d tainted at once, and %d are allowed", changed, atOnce, allowed)
	}
}

func (f *fleet) restartAPIServer() {
	var back time.Time
	f.phase("The API server is down", func() {
		f.StopAPIServer()
		f.awaitAgents("reconciled", 0, reconciled)
		back = time.Now()
	})
	returns := map[string]time.Time{}
	for _, req := range f.phase("It starts again", func() {
		rig.Must(f.T, f.StartAPIServer(f.T.Context()))
		f.awaitAgents("reconciled", *agents, reconciled)
		f.awaitQuiet()
	}) {
		if _, ok := returns[req.agent]; !ok && req.answered && req.kind == "GET nodes" && req.sent.After(back) {
			returns[req.agent] = req.sent
		}
	}
	wave := peak(slices.Collect(maps.Values(returns)), 100*time.Millisecond)
	fmt.Printf("  at most %d agents came back in any 100 ms\n", wave)
	if len(returns) != *agents || wave > *agents/4 {
		f.T.Errorf("%d agents came back, %d of them together", len(returns), wave)
	}
}

// printStorage says how much the reports hold, and how large etcd's file is with their history.
func (f *fleet) printStorage(when string) {
	list, err := f.Client.CoordinationV1().Leases(budget.DefaultNamespace).List(f.T.Context(), metav1.ListOptions{LabelSelector: report.Label})
	rig.Must(f.T, err)
	file, err := os.Stat(filepath.Join(f.Cluster.Dir, "etcd", "member", "snap", "db"))
	rig.Must(f.T, err)
	fmt.Printf("Storage %s: %d reports take %.1f MB, and etcd's file %.0f MB\n", when, len(list.Items), float64(list.Size())/1e6, float64(file.Size())/1e6)
}
