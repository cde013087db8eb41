// Package stall contains calls that may never return, such as a read from a
// dead disk, which no context can interrupt.
package stall

import (
	"context"
	"fmt"
	"time"
)

// Timeout is how long a file may take to answer before it counts as unreadable.
const Timeout = 3 * time.Second

// ErrStuck is the error of a read that took longer than [Timeout].
var ErrStuck = fmt.Errorf("no answer within %v", Timeout)

// A Guard lets one call run at a time, so that stuck calls do not pile up.
type Guard chan struct{}

// NewGuard returns a Guard with no call running.
func NewGuard() Guard { return make(Guard, 1) }

// Busy reports whether a call is running.
func (g Guard) Busy() bool { return len(g) > 0 }

// Do returns what call returns, or false if ctx ends first. A call that is
// given up on keeps the Guard until it returns.
func Do[T any](ctx context.Context, g Guard, call func() T) (result T, ok bool) {
	if ctx.Err() != nil {
		return result, false
	}
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return result, false
	}
	done := make(chan T, 1)
	go func() {
		defer func() { <-g }()
		done <- call()
	}()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}
