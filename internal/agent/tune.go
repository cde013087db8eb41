package agent

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// softMemoryLimit makes the collector work harder in time to keep the process,
	// with its code, under 100 MiB. The pod's limit is 128.
	softMemoryLimit = 72 << 20
	// startedAfter allows for the first report, whose compressor takes a megabyte.
	startedAfter = 5 * time.Second
	// releaseEvery forestalls the collection that the runtime forces after two
	// minutes, which costs nearly as much and gives no memory back.
	releaseEvery = 118 * time.Second
)

// TuneRuntime sets the Go runtime up for a process that is on every node. The default
// heap is twice what is live, and one that has once been that large stays
// fragmented. Once started the agent mostly waits, and a second processor would only spin.
func TuneRuntime() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	limitProcessors(2)
	time.AfterFunc(startedAfter, func() {
		limitProcessors(1)
		for tick := time.Tick(releaseEvery); ; <-tick {
			debug.FreeOSMemory()
		}
	})
}

func limitProcessors(most int) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(most, runtime.GOMAXPROCS(0)))
	}
}
