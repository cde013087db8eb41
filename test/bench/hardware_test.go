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

// BenchmarkHardware measures what hardware.yaml adds on a made-up GPU server: to the usual
// agent, and to one with an empty config, which has yet to page in what any check needs.
// Its files are ordinary ones, so the time that drivers take to answer is not counted.
func BenchmarkHardware(b *testing.B) {
	const minutes = 4 // a multiple of each check's interval
	r := rig.Private(b)
	type measured struct {
		*rig.Agent
		writes        float64
		before, after usage
		resident      samples
	}
	var all []*measured
	start := func(config string) *measured {
		m := r.Machine(fmt.Sprint("gpu-", len(all)), config)
		rig.Must(b, hosttree.Base(m.Path("root")))
		rig.Must(b, hosttree.GPUServer(m.Path("root")))
		r.KeepAlive(m.Create().Name)
		all = append(all, &measured{Agent: m.Start()})
		return all[len(all)-1]
	}
	const learnSoon = "  - {name: devices, devices: {learnAfter: 1s}}\n"
	shipped := filepath.Join(cluster.Root(), "checks")
	hardware := learnSoon + fmt.Sprintf("include: %s/hardware.yaml", shipped)
	both := start(usual + learnSoon + fmt.Sprintf("include: [%[1]s/kernel.yaml, %[1]s/hardware.yaml]", shipped))
	pairs := []struct {
		base          string
		without, with *measured
	}{
		{"the usual config", start(usual), start(usual + hardware)},
		{"an empty config", start(""), start("checks:\n" + hardware)},
	}
	<-time.After(75 * time.Second) // it learns at its second run

	for _, m := range all {
		m.writes = m.Writes()
		m.before = usageOf(b, m.Process)
	}
	// Resident memory rises and falls with each collection, so one look says little.
	for tick := time.Tick(time.Second); len(all[0].resident) < minutes*60; {
		<-tick
		for _, m := range all {
			m.after = usageOf(b, m.Process)
			m.resident = append(m.resident, m.after.resident)
		}
	}

	cpu := func(m *measured) float64 { return (m.after.cpu - m.before.cpu).Seconds() * 1000 / minutes }
	resident := func(m *measured) float64 { return m.resident.quantile(0.5) }
	writes := func(m *measured) float64 { return m.Writes() - m.writes }
	for _, p := range pairs {
		report("CPU a minute, added to "+p.base, cpu(p.with)-cpu(p.without), 15, "ms", fmt.Sprintf("without: %.1f", cpu(p.without)))
		report("resident, added to "+p.base, resident(p.with)-resident(p.without), 1, "MiB", fmt.Sprintf("without: %.1f", resident(p.without)))
		report("writes, added to "+p.base, writes(p.with)-writes(p.without), 0, "", "")
	}
	report("resident, with kernel.yaml too", resident(both), 24, "MiB", "")
}
