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

	"github.com/muster/muster/internal/cluster/kube"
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
	m.Start(realHost, unpaced)
	drift, every := drifter(m.Node, "feature.node.kubernetes.io/")
	var repairs, patches samples
	// Taking turns on a clock keeps one's aftermath out of the other's time.
	for tick := time.Tick(max(every/2, 50*time.Millisecond)); len(repairs) < 1000; {
		<-tick
		repairs.add(drift())
		<-tick
		patches.add(bare())
	}
	compare("drift to repair, median", repairs, patches, 0.5, 1.1)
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
	r := rig.Private(b)
	m, bare := r.Machine("edited", usual), barePatch(r, usual)
	m.Start(realHost, unpaced)
	next := watchNode(m.Node)
	var edits, patches samples
	for tick := time.Tick(100 * time.Millisecond); len(edits) < 200; {
		m.Write("next.yaml", fmt.Sprintf("apiVersion: muster.internal/v1\n%slabels: {edit: %d}\nrollout: {maxNodes: 100%%}", usual, len(edits)))
		<-tick
		began := time.Now()
		rig.Must(b, os.Rename(m.Path("next.yaml"), m.Path("config.yaml")))
		edits.add(next(fmt.Sprint("label edit=", len(edits))).Sub(began))
		<-tick
		patches.add(bare())
	}
	compare("renamed file to Node, median", edits, patches, 0.5, 2)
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
	bare, next := barePatch(r, usual), watchNode(m.Node)
	var taints, patches samples
	for tick := time.Tick(60 * time.Millisecond); len(taints) < 100; {
		a := m.Start(realHost)
		verdicts <- http.StatusOK
		for range 4 { // any more, and the check would be damped for flapping
			<-tick
			<-tick
			patches.add(bare())
			<-tick
			began := time.Now()
			verdicts <- http.StatusInternalServerError
			taints.add(next("taint app:NoSchedule").Sub(began))
			verdicts <- http.StatusOK
			next("no taint app:NoSchedule")
		}
		a.Stop()
	}
	compare("check decided to taint, median", taints, patches, 0.5, 4)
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
