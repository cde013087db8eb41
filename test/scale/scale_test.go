//go:build scale

// Package scale_test runs whole fleets of agents against a real control plane.
package scale_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

var (
	agents = flag.Int("agents", 5000, "how many agents to run")
	idle   = flag.Duration("idle", 5*time.Minute, "how long to watch them do nothing")
)

const (
	tainted  = "taint disk:NoSchedule"
	patience = 20 * time.Minute
	// startRate is the pods a second that a DaemonSet's controller creates by default.
	startRate = 20

	// A kubelet syncs a ConfigMap once a minute, so an edit reaches the agents over that long, in so many copies.
	syncEvery = time.Minute
	copies    = 25
	// mostRequests is what one phase may cost each agent.
	mostRequests = 20

	// All limits are as by default, but for a soak that lets a whole rollout end in minutes.
	fleetConfig = `
rollout: {soak: 3s}
labels: {rack: %s}
checks:
  - {name: disk, file: ok, interval: 30s, failureThreshold: 1, successThreshold: 1, condition: DiskHealthy, taint: "disk:NoSchedule"}`
	mistake = `
  - {name: wrong, file: absent, interval: 30s, failureThreshold: 1, condition: Wrong}`
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(300) // the agents' collector shares its cores with the server
	rig.Main(m)
}

// A fleet is agents in this process, which share this machine's facts and a few
// copies of one config. As in a DaemonSet, each is beside a kubelet, and has a connection of its
// own and a pod's token.
type fleet struct {
	*rig.Machine
	*ledger
	agents []*agent.Agent
	census *census
}

func newFleet(r *rig.Rig, size int) *fleet {
	f := &fleet{Machine: r.Machine("shared", ""), ledger: &ledger{size: size}}
	f.Write("ok", "")
	r.StopControllers() // no kubelet keeps these Nodes alive
	r.Populate(size)
	ctx := r.T.Context()
	var readers []*sources.Reader
	for i := range copies {
		f.writeCopy(i, fmt.Sprintf(fleetConfig, "r1"))
		flags := config.Flags{Config: f.Path(fmt.Sprint(i, ".yaml")), AttributePrefix: config.DefaultAttributePrefix}
		reader, err := sources.OpenSettled(ctx, flags, "/", f.Name)
		rig.Must(r.T, err)
		go reader.Run(ctx, nil)
		readers = append(readers, reader)
	}
	for i := range size {
		name := fmt.Sprintf("node-%04d", i)
		credentials := r.Node(name).PodCredentials()
		credentials.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{f.ledger, name, next} })
		a, err := agent.New(agent.Options{Name: name, Sources: readers[i%copies], Cluster: credentials, Namespace: budget.DefaultNamespace, MaxWriteRate: 1, Log: klog.Logger{}})
		rig.Must(r.T, err)
		f.agents = append(f.agents, a)
	}
	f.census = takeCensus(r)
	return f
}

func (f *fleet) writeCopy(i int, config string) {
	f.Write(fmt.Sprint(i, ".yaml"), "apiVersion: muster.internal/v1"+config)
}

func (f *fleet) deliver(config string) {
	tick := time.Tick(syncEvery / copies)
	for i := range copies {
		<-tick
		f.writeCopy(i, config)
	}
}

func (f *fleet) await(what string, want int, count func() int) {
	f.T.Helper()
	// Counting costs CPU, which the agents and the server need.
	tick := time.Tick(max(2*time.Second, time.Duration(f.size)*2*time.Millisecond))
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
	f.await("requests in the last 6 s beyond an idle fleet's", 0, func() int { return max(0, f.since(time.Now().Add(-6*time.Second))-len(f.agents)/20) })
}

func reconciled(s agent.Status) bool { return s.Error == "" }

// start runs the agents until the test ends.
func (f *fleet) start() {
	var running sync.WaitGroup
	f.T.Cleanup(running.Wait)
	f.phase("They start", func() {
		tick := time.Tick(time.Second / startRate)
		for _, a := range f.agents {
			<-tick
			running.Go(func() {
				if err := a.Run(f.T.Context()); err != nil {
					f.T.Error(err)
				}
			})
		}
		f.awaitNodes(f.size, "label rack=r1", "condition DiskHealthy=True")
		f.awaitAgents("reconciled", f.size, reconciled)
		f.awaitQuiet()
	})
}

// frugally is a phase that must cost each agent few requests, and leave no report stale.
func (f *fleet) frugally(name string, do func()) {
	requests := f.phase(name, func() {
		do()
		f.await("agents that have yet to report", 0, f.unreported)
		f.awaitQuiet()
	})
	refused := len(slices.DeleteFunc(slices.Clone(requests), func(r request) bool { return !r.refused }))
	if len(requests) > mostRequests*f.size || refused*10 > len(requests) {
		f.T.Errorf("%s: %d agents made %d requests, of which %d were refused", name, f.size, len(requests), refused)
	}
	reports, err := report.List(f.T.Context(), f.Client.CoordinationV1().Leases(budget.DefaultNamespace), "")
	rig.Must(f.T, err)
	for node, stored := range reports {
		if stored[0].Stale(time.Now()) {
			f.T.Fatalf("%s: the report of %s is stale", name, node)
		}
	}
}

// rollOut takes an edit from its canary to the last Node, and returns the Lease watch events that each agent saw.
func (f *fleet) rollOut() (events float64) {
	before := f.leaseEvents()
	f.frugally("A whole rollout", func() {
		f.deliver(fmt.Sprintf(fleetConfig, "r2"))
		f.awaitNodes(f.size, "label rack=r2")
		f.awaitAgents("done", f.size, func(s agent.Status) bool { return s.Rollout.Took == "" })
	})
	events = (f.leaseEvents() - before) / float64(f.size)
	fmt.Printf("  %.1f watch events for Leases an agent\n", events)
	return events
}

// leaseEvents asks the API server how many it has sent. With the controllers stopped, only agents watch Leases.
func (f *fleet) leaseEvents() (sent float64) {
	for line := range strings.Lines(f.Kubectl("get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_watch_events_total{") && strings.Contains(line, "coordination.k8s.io") {
			count, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			rig.Must(f.T, err)
			sent += count
		}
	}
	return sent
}

func BenchmarkRolloutCostsEachAgentTheSameInAnyFleet(b *testing.B) {
	var events []float64
	for _, size := range []int{50, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFleet(rig.Private(b), size)
			f.start()
			events = append(events, f.rollOut())
			b.ReportMetric(events[len(events)-1], "events/agent")
		})
	}
	if len(events) == 2 && (events[0] == 0 || events[1] > 1.5*events[0]) {
		b.Errorf("each agent saw %.1f events among 50, and %.1f among 1,000", events[0], events[1])
	}
}

func TestWholeFleet(t *testing.T) {
	f := newFleet(rig.Private(t), *agents)
	all, allowed := *agents, *agents/10
	f.printStorage("before the agents")
	f.start()
	f.printStorage("once they have reported")
	f.phase("Idle", func() { <-time.After(*idle) })
	f.printStorage("after idling")

	f.phase("A preview", func() {
		next := f.File("next.yaml", "apiVersion: muster.internal/v1\nlabels: {rack: r2}")
		f.Muster("plan", "--all", "--config", next).Expect(2, fmt.Sprintf("%d of %[1]d Nodes would change", all))
	})

	f.rollOut()
	f.frugally("An edit halts", func() {
		f.deliver(fmt.Sprintf(fleetConfig, "r3") + mistake)
		f.awaitAgents("halted", all-1, func(s agent.Status) bool { return s.Rollout.For == rollout.Halted })
	})
	f.frugally("It is taken back", func() {
		f.deliver(fmt.Sprintf(fleetConfig, "r2"))
		f.awaitNodes(all, "label rack=r2")
		f.awaitAgents("waiting", 0, func(s agent.Status) bool { return s.Rollout.Waits() })
	})
	f.frugally("All fail one check", func() {
		f.Remove("ok")
		f.awaitNodes(all, "condition DiskHealthy=False")
		f.awaitNodes(allowed, tainted)
	})
	f.frugally("All recover", func() {
		f.Write("ok", "")
		f.awaitNodes(all, "condition DiskHealthy=True", "no "+tainted)
	})
	f.phase("pause --all", func() {
		rig.Run(t, rig.Binary, "pause", "--all", "--kubeconfig", f.Kubeconfig)
		f.awaitAgents("paused", all, func(s agent.Status) bool { return s.Pause != nil })
	})
	f.printStorage("at the end")
	if changed, atOnce := f.census.ever("label rack=r3"), f.census.mostAtOnce(tainted); changed > 1 || atOnce > allowed {
		t.Errorf("the mistake reached %d Nodes, and %d were tainted at once where %d are allowed", changed, atOnce, allowed)
	}
	f.restartAPIServer()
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
