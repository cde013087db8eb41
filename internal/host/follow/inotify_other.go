//go:build !linux

package follow

import (
	"context"
	"errors"
)

// Away from Linux there are no events, and every changed file waits to settle.
type inotify struct{}

func newInotify(context.Context) (*inotify, error) { return nil, errors.ErrUnsupported }

func (*inotify) whenReady(func())        {}
func (*inotify) add(string) (int, error) { return 0, errors.ErrUnsupported }
func (*inotify) remove(int)              {}
func (*inotify) read(func(dirEntry, op)) {}
