package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

// beFrugal tunes the runtime for a process that is on every node and, once it
// has started, mostly waits. Then a second processor only spins, and the
// default heap is twice what is live. GOMAXPROCS and GOGC still decide.
func beFrugal() {
	processors := func(most int) {
		if os.Getenv("GOMAXPROCS") == "" {
			runtime.GOMAXPROCS(min(most, runtime.GOMAXPROCS(0)))
		}
	}
	processors(2)
	time.AfterFunc(time.Second, func() {
		processors(1)
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50)
		}
		debug.FreeOSMemory()
	})
}
