package sources

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/host/stall"
)

// parseTimeout is for a call that also parses, which takes seconds for a large file
// on a busy machine. A dead disk is found sooner, by the look that comes first.
const parseTimeout = 30 * time.Second

// stalls has the calls that were given up on and may still be running, by what
// they were reading. A dead disk then costs one wait and one goroutine, and
// does not hold up the reading of anything else.
type stalls map[string]stall.Guard

// call returns what read returns, or false if it does not answer in time or
// has not answered since the last call with this key.
func call[T any](ctx context.Context, s *stalls, key string, timeout time.Duration, read func() T) (result T, answered bool) {
	maps.DeleteFunc(*s, func(_ string, guard stall.Guard) bool { return len(guard) == 0 })
	if _, stuck := (*s)[key]; stuck {
		return result, false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	guard := stall.NewGuard()
	result, answered = stall.Do(ctx, guard, read)
	if !answered {
		if *s == nil {
			*s = stalls{}
		}
		(*s)[key] = guard
	}
	return result, answered
}

func errStuck(path string) error { return fmt.Errorf("read %s: %w", path, hardware.ErrStuck) }
