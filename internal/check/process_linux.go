package check

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

func processes() []procfs.ProcStat {
	all, _ := procfs.AllProcs() // without /proc, only the process group can be found
	stats := make([]procfs.ProcStat, 0, len(all))
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			stats = append(stats, stat)
		}
	}
	return stats
}

// killSession kills a probe and all it started. The process group is not
// enough: timeout(1) and setsid(1) leave it.
func killSession(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGSTOP) // so that it starts nothing more
	doomed, all := map[int]bool{leader: true}, processes()
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			if !doomed[p.PID] && (doomed[p.Session] || doomed[p.PPID]) {
				doomed[p.PID], grew = true, true
			}
		}
	}
	_ = syscall.Kill(-leader, syscall.SIGKILL)
	for pid := range doomed {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// killLeftovers kills what a probe that has exited left in its session. It
// follows every run, so it reads no process's files.
func killLeftovers(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGKILL)
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if session, err := unix.Getsid(p.PID); err == nil && session == leader {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
	}
}

// ReapOrphans does the duty of PID 1, if this is PID 1, until ctx ends.
func ReapOrphans(ctx context.Context) {
	if os.Getpid() == 1 {
		reap(ctx)
	}
}

func reap(ctx context.Context) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	for {
		all := processes()
		// os/exec collects its own children at once. Reaping only what is
		// still there a second later never takes an exit status from it.
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		for _, p := range all {
			if p.State == "Z" && p.PPID == os.Getpid() {
				_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-exits:
		}
	}
}
