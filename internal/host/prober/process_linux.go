package prober

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/sleep"
)

func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// A job is one run of a command.
//
// A script can leave its process group and its session, as `setsid daemon &`
// does, but not muster's descendants: muster is a subreaper, so what a script
// leaves behind becomes muster's child. Nothing says which script such an
// orphan came from, and a script that is still running may need it. So it is
// killed once every job that began before it has ended.
type job struct {
	began uint64 // in the clock ticks since boot that /proc counts in
	pid   int
	// disowned is set once no orphan is to be spared for this job's sake.
	disowned bool
}

// jobs are those of the whole process, as its children are.
var jobs struct {
	sync.Mutex
	running []*job
	// firstBegan spares any children that muster was started with.
	firstBegan uint64
}

func newJob() *job {
	const tick = 10 * time.Millisecond
	j := &job{began: uint64(clockTime(unix.CLOCK_BOOTTIME) / tick)}

	jobs.Lock()
	defer jobs.Unlock()
	if jobs.firstBegan == 0 {
		jobs.firstBegan = j.began
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if not, the process group is still killed
	}
	jobs.running = append(jobs.running, j)
	return j
}

func (j *job) started(pid int) {
	// When memory runs out, the kernel should kill the script and not muster.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	jobs.Lock()
	defer jobs.Unlock()
	j.pid = pid
}

func (j *job) disownOrphans() {
	jobs.Lock()
	defer jobs.Unlock()
	j.disowned = true
}

// end kills what this job, or one that ended earlier, has left behind.
func (j *job) end() {
	jobs.Lock()
	jobs.running = slices.DeleteFunc(jobs.running, func(other *job) bool { return other == j })
	jobs.Unlock()
	if j.pid != 0 {
		_ = syscall.Kill(-j.pid, syscall.SIGKILL)
	}
	for _, child := range children() {
		switch {
		case !j.isLastUserOf(child):
		case child.State == "Z":
			_, _ = syscall.Wait4(child.PID, nil, syscall.WNOHANG, nil)
		default:
			killTree(child.PID)
		}
	}
}

func (j *job) isLastUserOf(child procfs.ProcStat) bool {
	if session, _ := unix.Getsid(0); child.Session == session {
		return false // not a probe's: a kubeconfig's credential plugin, say
	}
	jobs.Lock()
	defer jobs.Unlock()
	needed := slices.ContainsFunc(jobs.running, func(other *job) bool {
		return other.pid == child.PID || !other.disowned && other.began <= child.Starttime
	})
	return child.Session == j.pid || !needed && child.Starttime >= jobs.firstBegan
}

// children returns muster's orphans, and perhaps its other children.
func children() []procfs.ProcStat {
	self := os.Getpid()
	// Orphans go to the main thread. This follows every run, so it avoids reading all of /proc.
	list, err := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/children", self))
	if err != nil { // the kernel lacks CONFIG_PROC_CHILDREN
		return slices.DeleteFunc(processes(), func(p procfs.ProcStat) bool { return p.PPID != self })
	}
	var all procfs.Procs
	for field := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(field)
		if p, err := procfs.NewProc(pid); err == nil {
			all = append(all, p)
		}
	}
	return statsOf(all)
}

func processes() []procfs.ProcStat {
	all, _ := procfs.AllProcs() // without /proc, only the process group can be found
	return statsOf(all)
}

func statsOf(all procfs.Procs) []procfs.ProcStat {
	stats := make([]procfs.ProcStat, 0, len(all))
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			stats = append(stats, stat)
		}
	}
	return stats
}

// killTree kills a process and all it started. The process group is not
// enough: timeout(1) and setsid(1) leave it.
func killTree(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGSTOP) // so that it starts nothing more
	_ = syscall.Kill(leader, syscall.SIGSTOP)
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

// ReapOrphans collects the processes that muster adopts, as PID 1 or as a
// subreaper, until ctx ends.
func ReapOrphans(ctx context.Context) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	for {
		zombies := slices.DeleteFunc(children(), func(p procfs.ProcStat) bool { return p.State != "Z" })
		// os/exec collects its own children at once. Reaping only what is
		// still there a second later never takes an exit status from it.
		if len(zombies) > 0 && !sleep.For(ctx, time.Second) {
			return
		}
		for _, p := range zombies {
			_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil)
		}
		select {
		case <-ctx.Done():
			return
		case <-exits:
		}
	}
}
