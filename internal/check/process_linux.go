package check

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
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

// ReapOrphans does the duty of PID 1, if this is PID 1, until ctx ends.
func ReapOrphans(ctx context.Context) {
	if os.Getpid() != 1 {
		return
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	for {
		select {
		case <-ctx.Done():
			return
		case <-exits:
		}
		all := processes()
		// os/exec collects its own children at once. Reaping only what is
		// still there a second later never takes an exit status from it.
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		for _, p := range all {
			if p.State == "Z" && p.PPID == 1 {
				_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil)
			}
		}
	}
}
