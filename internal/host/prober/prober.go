// Package prober looks at the machine on behalf of probes: it answers those
// that are polled, and follows the logs of the others.
package prober

import (
	"context"
	"fmt"

	"github.com/muster/muster/internal/model/probe"
)

// A Prober answers one probe's question each time it is run. Its runs never
// overlap, so it may remember what the last one saw.
type Prober interface {
	Run(ctx context.Context, host Host) probe.Outcome
}

// For returns the Prober for a probe, or nil if the probe does not poll the machine.
func For(p probe.Probe) Prober {
	switch p := p.(type) {
	case probe.Exec:
		return execProber(p)
	case probe.Plugin:
		return pluginProber(p)
	case probe.HTTP:
		return httpProber(p)
	case probe.TCP:
		return tcpProber(p)
	case probe.File:
		return fileProber(p)
	case probe.FileAbsent:
		return fileAbsentProber(p)
	case probe.DiskFree:
		return diskFreeProber(p)
	case probe.Mount:
		return mountProber(p)
	case probe.Systemd:
		return systemdProber(p)
	case probe.Clock:
		return clockProber(p)
	case probe.Certificate:
		return certificateProber(p)
	case probe.Sysfs:
		return sysfsProber(p)
	case probe.Devices:
		return devicesProber(p)
	case probe.NvidiaSmi:
		return &nvidiaSmiProber{NvidiaSmi: p}
	case probe.NVMe:
		return nvmeProber(p)
	case Prober:
		return p
	}
	return nil
}

func failed(err error) probe.Outcome {
	return probe.Outcome{State: probe.Failing, Message: err.Error()}
}

func unknown(err error) probe.Outcome {
	return probe.Outcome{State: probe.Unknown, Message: err.Error()}
}

func judge(ok bool, format string, args ...any) probe.Outcome {
	if ok {
		return probe.Outcome{State: probe.Passing, Message: fmt.Sprintf(format, args...)}
	}
	return probe.Outcome{State: probe.Failing, Message: fmt.Sprintf(format, args...)}
}
