package prober

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// blockSize is the unit of the block counts. Bsize is only the best size for
// I/O, which on virtiofs is hundreds of times larger.
func blockSize(fs *syscall.Statfs_t) float64 { return float64(fs.Frsize) }

func readClock() (clockStatus, error) {
	var state unix.Timex // with no mode set, the call changes nothing
	if _, err := unix.Adjtimex(&state); err != nil {
		return clockStatus{}, err
	}
	unit := time.Microsecond
	if state.Status&unix.STA_NANO != 0 {
		unit = time.Nanosecond
	}
	return clockStatus{
		offset:         time.Duration(state.Offset) * unit,
		estimatedError: time.Duration(state.Esterror) * time.Microsecond,
		maxError:       time.Duration(state.Maxerror) * time.Microsecond,

		kernelSteers:         state.Status&unix.STA_PLL != 0,
		markedUnsynchronized: state.Status&unix.STA_UNSYNC != 0,
	}, nil
}
