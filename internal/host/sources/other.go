//go:build !linux

package sources

import (
	"errors"
	"time"
)

// Away from Linux there are no events, and every new file waits to settle.

func birthTime(string) (time.Time, bool) { return time.Time{}, false }
func hasNoWriter(string) bool            { return false }

type notifier struct{ ready chan struct{} }

func newNotifier() (*notifier, error)     { return nil, errors.ErrUnsupported }
func (*notifier) add(string) (int, error) { return 0, errors.ErrUnsupported }
func (*notifier) remove(int)              {}
func (*notifier) read() []event           { return nil }
func (*notifier) close()                  {}
