// Package stall contains calls that may never return, such as a read from a
// dead disk, which no context can interrupt.
package stall

import "context"

// A Guard lets one call run at a time, so that stuck calls do not pile up.
type Guard chan struct{}

// NewGuard returns a Guard with no call running.
func NewGuard() Guard { return make(Guard, 1) }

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
