//go:build !linux

package check

import (
	"context"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killSession(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

func killLeftovers(leader int) { killSession(leader) }

// ReapOrphans does nothing: muster is PID 1 only in a Linux container.
func ReapOrphans(context.Context) {}
