// Package sleep waits, for no longer than a context lasts.
package sleep

import (
	"context"
	"time"
)

// For waits for d, and returns false if ctx ended first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
