//go:build bench

package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/hosttree"
	"github.com/muster/muster/test/rig"
)

// BenchmarkHardware measures what hardware.yaml adds on a made-up GPU server.
// Its files are ordinary ones, so the time that drivers take to answer is not counted.
func BenchmarkHardware(b *testing.B) {
	const minutes = 4 // a multiple of each check's interval
	r := rig.Private(b)
	start := func(name, config string) *rig.Agent {
		m := r.Machine(name, config)
		rig.Must(b, hosttree.Base(m.Path("root")))
		rig.Must(b, hosttree.GPUServer(m.Path("root")))
		r.KeepAlive(m.Create().Name)
		return m.Start()
	}
	without := start("without", "")
	with := start("with", "include: "+filepath.Join(cluster.Root(), "checks", "hardware.yaml")+"\nchecks: [{name: devices, devices: {learnAfter: 1s}}]")
	<-time.After(75 * time.Second) // it learns at its second run

	// Serving the metrics costs memory, so both do.
	writes := with.Writes() - without.Writes()
	withBefore, withoutBefore := usageOf(b, with.Process), usageOf(b, without.Process)
	<-time.After(minutes * time.Minute)
	withAfter, withoutAfter := usageOf(b, with.Process), usageOf(b, without.Process)

	cpu := func(before, after usage) float64 { return (after.cpu - before.cpu).Seconds() * 1000 / minutes }
	base := cpu(withoutBefore, withoutAfter)
	report("CPU a minute, added by hardware.yaml", cpu(withBefore, withAfter)-base, 15, "ms", fmt.Sprintf("without: %.1f", base))
	report("resident, added by hardware.yaml", withAfter.resident-withoutAfter.resident, 1, "MiB",
		fmt.Sprintf("of which %.2f anonymous; without: %.1f", withAfter.anonymous-withoutAfter.anonymous, withoutAfter.resident))
	report("writes, added by hardware.yaml", with.Writes()-without.Writes()-writes, 0, "", "")
}
