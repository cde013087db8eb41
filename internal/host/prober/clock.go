package prober

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/model/probe"
)

type clockProber probe.Clock

// A clockStatus is what the time daemon last told the kernel.
type clockStatus struct {
	offset, estimatedError, maxError time.Duration
	// kernelSteers is set by ntpd and timesyncd, which leave the offset to the kernel.
	kernelSteers bool
	// markedUnsynchronized says nothing otherwise: chrony leaves it set unless it has rtcsync.
	markedUnsynchronized bool
}

// unsynchronized is the error that the kernel starts with, and that it lets the
// maximum error grow back to, in about nine hours, when no daemon resets it.
const unsynchronized = 16 * time.Second

func (p clockProber) Run(context.Context, Host) probe.Outcome {
	status, err := readClock()
	if err != nil {
		return unknown(withAdvice(fmt.Errorf("read the clock's state: %w", err)))
	}
	return p.judge(status)
}

func (p clockProber) judge(status clockStatus) probe.Outcome {
	// Many versions of ntpd start by giving the 16 in microseconds.
	ntpdHasNoServer := status.estimatedError == 16*time.Microsecond && status.offset == 0
	if status.maxError >= unsynchronized || status.kernelSteers && (status.markedUnsynchronized || ntpdHasNoServer) {
		return judge(false, "the clock is not synchronized")
	}
	if !status.kernelSteers && status.estimatedError >= unsynchronized {
		return unknown(errors.New("the time daemon does not tell the kernel how far off the clock is; for PTP, ask pmc in an exec check"))
	}
	// chrony corrects the offset itself, and reports what is left as the estimated error.
	offset := status.offset.Abs()
	if status.estimatedError < unsynchronized {
		offset = max(offset, status.estimatedError)
	}
	return judge(offset <= p.MaxOffset, "the clock is synchronized, and off by %v", offset.Round(time.Microsecond))
}

// SinceBoot returns how long the machine has been running, on the clock that
// the journal uses. Setting the time does not move it.
func SinceBoot() time.Duration { return clockTime(unix.CLOCK_MONOTONIC) }

func clockTime(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
