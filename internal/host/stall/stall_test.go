package stall_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/host/stall"
)

func TestStuckCallsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, disk, calls := stall.NewGuard(), make(chan struct{}), 0
		try := func() (int, bool) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return stall.Do(ctx, guard, func() int {
				<-disk
				calls++
				return calls
			})
		}
		for range 3 {
			if got, ok := try(); ok {
				t.Errorf("a stuck call returned %d", got)
			}
		}
		close(disk)
		if got, ok := try(); !ok || got != 2 {
			t.Errorf("once the disk answers: %d, %v; want the second call's own result", got, ok)
		}
	})
}

func TestNothingStartsOnceTheContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 { // a select chooses at random
			stall.Do(ctx, stall.NewGuard(), func() bool {
				t.Error("the call ran")
				return true
			})
		}
		synctest.Wait()
	})
}
