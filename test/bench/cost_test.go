//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

func BenchmarkBinary(b *testing.B) {
	megabytes := func(path string) float64 {
		info, err := os.Stat(path)
		rig.Must(b, err)
		return float64(info.Size()) / 1e6
	}
	report("stripped binary", megabytes(rig.Binary), 20.5, "MB", fmt.Sprintf("minimal client: %.1f", megabytes(buildMinimal(b))))
}

// A usage is what a process has cost so far. Memory is in MiB.
type usage struct {
	resident, anonymous float64
	cpu                 time.Duration
}

func usageOf(b *testing.B, p *cluster.Process) (u usage) {
	threads, err := procfs.AllThreads(p.Cmd.Process.Pid)
	rig.Must(b, err)
	for _, thread := range threads {
		stat, err := thread.Schedstat() // unlike stat, it is finer than 10 ms
		rig.Must(b, err)
		u.cpu += time.Duration(stat.RunningNanoseconds)
	}
	status, err := threads[0].NewStatus()
	rig.Must(b, err)
	u.resident, u.anonymous = float64(status.VmRSS)/mebibyte, float64(status.RssAnon)/mebibyte
	return u
}

// peakResident returns the most MiB that a process has had, or 0 if it has ended.
func peakResident(p *cluster.Process) float64 {
	process, err := procfs.NewProc(p.Cmd.Process.Pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus() // it is empty on an error
	return float64(status.VmHWM) / mebibyte
}

// replacingBoth returns a machine that does the work of node-feature-discovery
// and node-problem-detector.
func replacingBoth(r *rig.Rig, name string) *rig.Machine {
	kernelChecks := filepath.Join(cluster.Root(), "checks", "kernel.yaml")
	m := r.Machine(name, usual+"include: "+kernelChecks+"\nnfdRules: rules.yaml\nrollout: {maxNodes: 5%}")
	m.Write("rules.yaml", vendorRules(30))
	return m
}

func BenchmarkIdle(b *testing.B) {
	const minutes = 5
	r := rig.Private(b)
	alone, beside, loaded, bare := r.Machine("standalone", usual), r.Machine("beside", usual), replacingBoth(r, "loaded"), r.Machine("minimal", "")
	r.KeepAlive(beside.Create().Name, loaded.Create().Name)
	minimal := spawn(bare, buildMinimal(b), bare.Path("kubeconfig"), bare.Name)
	idlers := []struct {
		mode     string
		agent    *rig.Agent
		resident float64 // this and the next two are targets
		cpu      float64
		requests float64
	}{
		{"beside a kubelet", beside.Start(realHost), 22, 8, 1},
		{"standalone", alone.Start(realHost), 22, 15, 31},
		{"replacing both", loaded.Start(realHost), 24, 15, 1},
	}
	loaded.Await("condition DiskHealthy=True", "condition FilesystemsHealthy=True")

	// Serving the metrics costs memory and CPU, so they are read outside the window.
	requests := func(a *rig.Agent) float64 { return a.Metric("muster_api_requests_total") }
	<-time.After(20 * time.Second) // the start is not idling
	var requestsBefore []float64
	for _, idler := range idlers {
		requestsBefore = append(requestsBefore, requests(idler.agent))
	}
	var before []usage
	for _, idler := range idlers {
		before = append(before, usageOf(b, idler.agent.Process))
	}
	minimalBefore := usageOf(b, minimal)
	<-time.After(minutes * time.Minute)

	perMinute := func(d time.Duration) float64 { return d.Seconds() * 1000 / minutes }
	least := usageOf(b, minimal)
	for i, idler := range idlers {
		now := usageOf(b, idler.agent.Process)
		report("resident, "+idler.mode, now.resident, idler.resident, "MiB", fmt.Sprintf("minimal client: %.1f", least.resident))
		report("anonymous, "+idler.mode, now.anonymous, 7, "MiB", fmt.Sprintf("minimal client: %.1f", least.anonymous))
		report("CPU a minute, "+idler.mode, perMinute(now.cpu-before[i].cpu), idler.cpu, "ms", fmt.Sprintf("minimal client: %.1f", perMinute(least.cpu-minimalBefore.cpu)))
		report("requests in 5 min, "+idler.mode, requests(idler.agent)-requestsBefore[i], idler.requests, "", "")
	}
}

func BenchmarkHeap(b *testing.B) {
	const repairs, window = 10_000, 1000
	config := usual + "labels:\n"
	for i := range 200 {
		config += fmt.Sprintf("  example.com/k%d: v\n", i)
	}
	m := rig.Private(b).Machine("churned", config)
	a := m.Start(realHost, unpaced)
	drift, every := drifter(m.Node, "example.com/")
	// The least of many samples is what survives a collection.
	var heap []float64
	tick := time.Tick(every)
	for i := range repairs {
		<-tick
		if drift(); i%10 == 0 {
			heap = append(heap, a.Metric("go_memstats_heap_alloc_bytes")/mebibyte)
		}
	}
	first, last := slices.Min(heap[:window/10]), slices.Min(heap[len(heap)-window/10:])
	resident := usageOf(b, a.Process).resident
	report("heap growth over 10,000 repairs", last-first, 0.25, "MiB", fmt.Sprintf("from %.2f to %.2f; %.1f resident at the end", first, last, resident))
}
