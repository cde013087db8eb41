//go:build !linux

package prober

import (
	"context"
	"time"

	"github.com/muster/muster/internal/sleep"
)

// A logWatch only polls here.
type logWatch struct{}

func watchLog(_, _ string) logWatch { return logWatch{} }

func (logWatch) close() {}

func (logWatch) wait(ctx context.Context, timeout time.Duration) { sleep.For(ctx, timeout) }

func (logWatch) wasRenamedTo(context.Context, string) bool { return false }
