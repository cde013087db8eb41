//go:build !linux

package prober

import (
	"context"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killTree(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

// A job is one run of a command. Here only its process group can be found.
type job struct{ pid int }

func newJob() *job { return &job{} }

func (j *job) started(pid int) { j.pid = pid }

func (*job) disownOrphans() {}

func (j *job) end() {
	if j.pid != 0 {
		killTree(j.pid)
	}
}

// ReapOrphans does nothing: muster adopts orphans only on Linux.
func ReapOrphans(context.Context) {}
