//go:build bench

package bench_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// barePatch returns a way to time one PATCH of one label, from request to
// reply, with a host's credentials on a Node like the agent's.
func barePatch(r *rig.Rig, config string) func() time.Duration {
	twin := r.Machine("twin", config)
	twin.Start(realHost) // it keeps the Node alive, and does not own the label
	client, err := kube.New(twin.Credentials)
	rig.Must(r.T, err)
	return func() time.Duration {
		began := time.Now()
		patch(twin.Node, client, fmt.Sprintf(`"bare":"%d"`, began.UnixNano()))
		return time.Since(began)
	}
}

func patch(n rig.Node, client *kube.Client, label string) {
	_, err := client.Nodes().Patch(n.T.Context(), n.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{`+label+`}}}`), metav1.PatchOptions{})
	rig.Must(n.T, err)
}

// drifter returns a way to delete the next of the labels with a prefix and time
// its repair, and how often that can be done before a key counts as contested.
func drifter(n rig.Node, prefix string) (drift func() time.Duration, every time.Duration) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(n.Get().Labels)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	admin, err := kube.New(n.Config)
	rig.Must(n.T, err)
	next, turn := watchNode(n), 0
	return func() time.Duration {
		turn++
		key := keys[turn%len(keys)]
		patch(n, admin, fmt.Sprintf("%q:null", key))
		drifted := next("no label " + key)
		return next("label " + key).Sub(drifted)
	}, 2500 * time.Millisecond / time.Duration(len(keys))
}

func BenchmarkRepair(b *testing.B) {
	r := rig.Private(b)
	m, bare := r.Machine("repaired", usual), barePatch(r, usual)
	m.Start(realHost)
	drift, every := drifter(m.Node, "feature.node.kubernetes.io/")
	var repairs, patches samples
	// Taking turns on a clock keeps one's aftermath out of the other's time.
	for tick := time.Tick(max(every/2, 50*time.Millisecond)); len(repairs) < 1000; {
		<-tick
		repairs.add(drift())
		<-tick
		patches.add(bare())
	}
	compare("drift to repair, median", repairs, patches, 0.5, 1.3)
	compare("drift to repair, p99", repairs, patches, 0.99, 2)
}

func BenchmarkStart(b *testing.B) {
	r, minimal := rig.Private(b), buildMinimal(b)
	var ours, baseline samples
	tick := time.Tick(300 * time.Millisecond)
	measure := func(s *samples, name string, start func(*rig.Machine) *cluster.Process) {
		m := r.Machine(fmt.Sprint(name, len(*s)), usual)
		next := watchNode(m.Node)
		<-tick
		began := time.Now()
		p := start(m)
		s.add(next().Sub(began))
		p.Stop(os.Kill)
	}
	for range 101 {
		measure(&baseline, "minimal", func(m *rig.Machine) *cluster.Process { return spawn(m, minimal, m.Path("kubeconfig"), m.Name) })
		measure(&ours, "muster", func(m *rig.Machine) *cluster.Process {
			return spawn(m, rig.Binary, m.Args("run", realHost, "--listen=127.0.0.1:0")...)
		})
	}
	compare("start to Node created, median", ours, baseline, 0.5, 2)
}

func BenchmarkEdit(b *testing.B) {
	m := rig.Private(b).Machine("edited", usual)
	m.Start(realHost)
	next := watchNode(m.Node)
	var edits samples
	for tick := time.Tick(200 * time.Millisecond); len(edits) < 100; {
		<-tick
		began := time.Now()
		m.Configure(fmt.Sprintf("%slabels: {edit: %d}", usual, len(edits)))
		edits.add(next(fmt.Sprint("label edit=", len(edits))).Sub(began))
	}
	report("file edit to Node, median", edits.quantile(0.5), 100, "ms", fmt.Sprintf("slowest of %d: %.0f ms", len(edits), edits.quantile(0.999)))
}

func BenchmarkTaint(b *testing.B) {
	// The probe waits for its answer, so the check is decided when we say.
	verdicts := make(chan int)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case code := <-verdicts:
			w.WriteHeader(code)
		case <-r.Context().Done():
		}
	}))
	b.Cleanup(service.Close)
	r := rig.Private(b)
	m := r.Machine("tainted", usual+"  - {name: app, http: '"+service.URL+"', interval: 10ms, timeout: 1m, failureThreshold: 1, successThreshold: 1, taint: 'app:NoSchedule'}")
	bare := barePatch(r, usual)
	m.Start(realHost)
	next := watchNode(m.Node)
	var taints, patches samples
	for tick := time.Tick(60 * time.Millisecond); len(taints) < 200; {
		<-tick
		began := time.Now()
		verdicts <- http.StatusInternalServerError
		taints.add(next("taint app:NoSchedule").Sub(began))
		verdicts <- http.StatusOK
		next("no taint app:NoSchedule")
		<-tick
		<-tick
		patches.add(bare())
	}
	compare("check decided to taint, median", taints, patches, 0.5, 2)
}

func BenchmarkOutage(b *testing.B) {
	r := rig.Private(b)
	var machines []*rig.Machine
	for i := range 10 {
		machines = append(machines, r.Machine(fmt.Sprint("cut-off-", i), usual))
		machines[i].Start(realHost)
	}
	r.StopAPIServer()
	outage := time.After(30 * time.Second)
	for _, m := range machines {
		m.Configure(usual + "labels: {edited: meanwhile}")
	}
	<-outage
	rig.Must(b, r.StartAPIServer(b.Context()))
	ready := time.Now()
	for _, m := range machines {
		m.Await("label edited=meanwhile")
	}
	report("converged after a 30 s outage", time.Since(ready).Seconds(), 5, "s", "the last of 10 agents, from the server's first ready answer")
}

func BenchmarkFleet(b *testing.B) {
	r := rig.Private(b)
	r.StopControllers()
	claims := []string{"taint dedicated:NoSchedule=a"}
	for i := range 40 {
		claims = append(claims, fmt.Sprintf("label feature.node.kubernetes.io/feature-%d=true", i))
	}
	r.Populate(5000, rig.Set(claims...))
	placement := r.File("placement.yaml", "tolerations: [{operator: Exists}]")
	var kubectl, nodes, fit samples
	timed := func(s *samples, run func()) {
		began := time.Now()
		run()
		s.add(time.Since(began))
	}
	for range 3 {
		timed(&kubectl, func() { r.Kubectl("get", "nodes", "-o", "json") })
		timed(&nodes, func() { r.Muster("nodes").Expect(0, "node-4999") })
		timed(&fit, func() { r.Muster("fit", "-f", placement).Expect(0, "5000 of 5000") })
	}
	compare("nodes on 5,000, to kubectl get", nodes, kubectl, 0.5, 1)
	compare("fit on 5,000, to kubectl get", fit, kubectl, 0.5, 1)
}
