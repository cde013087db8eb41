// Package sleep waits, for no longer than a context lasts.
package sleep

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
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

// Retry calls try for as long as its error is transient and ctx lasts, and returns
// the last error. When backoff's steps run out, its last delay repeats.
func Retry(ctx context.Context, backoff wait.Backoff, transient func(error) bool, try func() error) error {
	for {
		if err := try(); err == nil || !transient(err) || !For(ctx, backoff.Step()) {
			return err
		}
	}
}

// Wake tells whoever waits on c, which has room for one, that there is news. It does not block.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
