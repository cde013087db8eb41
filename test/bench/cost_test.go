//go:build bench

package bench_test

import (
	"fmt"
	"os"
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
	report("stripped binary", megabytes(rig.Binary), 24, "MB", fmt.Sprintf("minimal client: %.1f", megabytes(buildMinimal(b))))
}

// usage returns a process's resident MiB, and the CPU time of its threads.
func usage(b *testing.B, p *cluster.Process) (resident float64, cpu time.Duration) {
	threads, err := procfs.AllThreads(p.Cmd.Process.Pid)
	rig.Must(b, err)
	for _, thread := range threads {
		stat, err := thread.Schedstat() // unlike stat, it is finer than 10 ms
		rig.Must(b, err)
		cpu += time.Duration(stat.RunningNanoseconds)
	}
	status, err := threads[0].NewStatus()
	rig.Must(b, err)
	return float64(status.VmRSS) / mebibyte, cpu
}

func BenchmarkIdle(b *testing.B) {
	const minutes = 5
	r := rig.Private(b)
	alone, beside, bare := r.Machine("standalone", usual), r.Machine("beside", usual), r.Machine("minimal", "")
	r.KeepAlive(beside.Create().Name)
	minimal := spawn(bare, buildMinimal(b), bare.Path("kubeconfig"), bare.Name)
	agents := []*rig.Agent{beside.Start(realHost), alone.Start(realHost)}
	alone.Await("condition DiskHealthy=True")
	<-time.After(15 * time.Second) // the start is not idling

	requests := func(a *rig.Agent) float64 { return a.Metric("muster_api_requests_total") }
	var requestsBefore [2]float64
	var cpuBefore [2]time.Duration
	for i, a := range agents {
		requestsBefore[i] = requests(a)
		_, cpuBefore[i] = usage(b, a.Process)
	}
	_, minimalBefore := usage(b, minimal)
	<-time.After(minutes * time.Minute)
	minimalResident, minimalCPU := usage(b, minimal)
	perMinute := func(d time.Duration) float64 { return d.Seconds() * 1000 / minutes }
	for i, a := range agents {
		mode := []string{"beside a kubelet", "standalone"}[i]
		resident, cpu := usage(b, a.Process)
		report("resident, "+mode, resident, 22, "MiB", fmt.Sprintf("minimal client: %.1f", minimalResident))
		report("CPU a minute, "+mode, perMinute(cpu-cpuBefore[i]), 15, "ms", fmt.Sprintf("minimal client: %.1f", perMinute(minimalCPU-minimalBefore)))
		report("requests a minute, "+mode, (requests(a)-requestsBefore[i])/minutes, []float64{0, 6.2}[i], "", "")
	}
}

func BenchmarkHeap(b *testing.B) {
	const repairs, window = 10_000, 1000
	config := usual + "labels:\n"
	for i := range 200 {
		config += fmt.Sprintf("  example.com/k%d: v\n", i)
	}
	m := rig.Private(b).Machine("churned", config)
	a := m.Start(realHost)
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
	resident, _ := usage(b, a.Process)
	report("heap growth over 10,000 repairs", last-first, 0.25, "MiB", fmt.Sprintf("from %.2f to %.2f; %.1f resident at the end", first, last, resident))
}
