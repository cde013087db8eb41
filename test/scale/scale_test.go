//go:build scale

// Package scale_test runs a thousand agents in one process, each with its own
// loop, credentials and connection, against a real control plane.
package scale_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/budget"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/sources"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const (
	agents   = 1000
	allowed  = agents * 5 / 100
	tainted  = "taint disk:NoSchedule"
	patience = 10 * time.Minute
)

// newFleet returns agents that share one machine's files.
func newFleet(m *rig.Machine, l *ledger) (fleet []*agent.Agent) {
	flags := config.Flags{Config: m.Path("config.yaml"), AttributePrefix: config.DefaultAttributePrefix}
	shared, err := sources.Open(m.T.Context(), flags, m.Path("root"), m.Name)
	rig.Must(m.T, err)
	go shared.Run(m.T.Context(), nil)
	for i := range agents {
		name := fmt.Sprintf("node-%04d", i)
		credentials, err := m.Host(m.T.Context(), name, time.Now(), time.Now().Add(24*time.Hour))
		rig.Must(m.T, err)
		credentials.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{l, name, next} })
		a, err := agent.New(agent.Options{
			Name: name, Sources: shared, Cluster: credentials, Register: true, Namespace: budget.DefaultNamespace,
			IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}, Log: klog.Logger{},
		})
		rig.Must(m.T, err)
		fleet = append(fleet, a)
	}
	return fleet
}

// watchNodes fails the test if a Node goes Unknown or too many are tainted. It
// returns a way to count the Nodes for which claims hold.
func watchNodes(r *rig.Rig) func(claims ...string) int {
	informer := informers.NewSharedInformerFactory(r.Client, 0).Core().V1().Nodes().Informer()
	carriers := map[string]bool{}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, latest any) {
		node := latest.(*corev1.Node)
		if carriers[node.Name] = true; rig.Holds(node, tainted) != nil {
			delete(carriers, node.Name)
		}
		if err := rig.Holds(node, "condition Ready=True"); err != nil || len(carriers) > allowed {
			r.T.Errorf("%d Nodes are tainted; %v", len(carriers), err)
		}
	}})
	rig.Must(r.T, err)
	go informer.RunWithContext(klog.NewContext(r.T.Context(), klog.Logger{}))
	return func(claims ...string) (n int) {
		for _, node := range informer.GetStore().List() {
			if rig.Holds(node.(*corev1.Node), claims...) == nil {
				n++
			}
		}
		return n
	}
}

func TestThousandAgents(t *testing.T) {
	r, l := rig.Private(t), &ledger{}
	m := r.Machine("shared", `
labels: {rack: r12}
checks: [{name: disk, file: $DIR/ok, condition: DiskHealthy, taint: "disk:NoSchedule", maxNodes: 5%}]`)
	m.Write("ok", "")
	fleet, nodesWith := newFleet(m, l), watchNodes(r)
	await := func(what string, want int, count func() int) {
		t.Helper()
		rig.Must(t, cluster.Poll(t.Context(), patience, func() error {
			if got := count(); got != want {
				return fmt.Errorf("%s: %d, want %d", what, got, want)
			}
			return nil
		}))
	}
	awaitNodes := func(want int, claims ...string) {
		t.Helper()
		await(fmt.Sprint("Nodes with ", claims), want, func() int { return nodesWith(claims...) })
	}
	awaitAgents := func(what string, want int, is func(agent.Status) bool) {
		t.Helper()
		await("agents "+what, want, func() int {
			return len(slices.DeleteFunc(slices.Clone(fleet), func(a *agent.Agent) bool { return !is(a.Status()) }))
		})
	}
	awaitSlots := func(want int) {
		t.Helper()
		await("slots", want, func() int {
			slots, err := r.Client.CoordinationV1().Leases(budget.DefaultNamespace).List(t.Context(), metav1.ListOptions{})
			rig.Must(t, err)
			return len(slots.Items)
		})
	}
	reconciled := func(s agent.Status) bool { return s.Error == "" }

	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	l.phase("All start at once", func() {
		for _, a := range fleet {
			running.Go(func() {
				if err := a.Run(ctx); err != nil {
					t.Error(err)
				}
			})
		}
		awaitNodes(agents, "label rack=r12", "condition Ready=True", "condition DiskHealthy=True")
		awaitAgents("reconciled", agents, reconciled)
	})
	l.phase("Idle", func() { <-time.After(3 * time.Minute) })

	var back time.Time
	l.phase("The API server is down", func() {
		r.StopAPIServer()
		awaitAgents("reconciled", 0, reconciled)
		<-time.After(5 * time.Second)
		back = time.Now()
	})
	returns := map[string]time.Time{}
	for _, req := range l.phase("It starts again", func() {
		rig.Must(t, r.StartAPIServer(t.Context()))
		awaitAgents("reconciled", agents, reconciled)
	}) {
		if _, ok := returns[req.agent]; !ok && req.answered && req.kind == "GET nodes" && req.sent.After(back) {
			returns[req.agent] = req.sent
		}
	}
	wave := peak(slices.Collect(maps.Values(returns)), 100*time.Millisecond)
	fmt.Printf("  at most %d agents came back in any 100 ms\n", wave)
	if len(returns) != agents || wave > agents/4 {
		t.Errorf("%d agents came back, %d of them together", len(returns), wave)
	}

	l.phase("All fail one check", func() {
		m.Remove("ok")
		awaitNodes(agents, "condition DiskHealthy=False")
		awaitAgents("waiting", agents-allowed, func(s agent.Status) bool { return s.Checks[0].Waiting })
		awaitNodes(allowed, tainted)
		awaitSlots(allowed)
	})
	l.phase("All but 50 wait for a slot", func() { <-time.After(time.Minute) })
	l.phase("All recover", func() {
		m.Write("ok", "")
		awaitNodes(agents, "condition DiskHealthy=True", "no "+tainted)
		awaitSlots(0)
	})
}
