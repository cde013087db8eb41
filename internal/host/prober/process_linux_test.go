package prober

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/internal/model/probe"
)

// stateOf returns a process's state, or "" if there is no trace of it.
func stateOf(pid int) string {
	p, _ := procfs.NewProc(pid)
	if stat, err := p.Stat(); p.PID == pid && err == nil {
		return stat.State
	}
	return ""
}

// child is a command that writes its process ID to the file $1, and hangs.
const child = `sh -c 'echo $$ >"$0"; exec sleep 60' "$1"`

func pidIn(t *testing.T, path string) (pid int) {
	t.Helper()
	eventually(t, "the child starts", func() bool {
		text, _ := os.ReadFile(path)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

func wantDead(t *testing.T, pid int) {
	t.Helper()
	eventually(t, "the child dies", func() bool { state := stateOf(pid); return state == "" || state == "Z" })
}

func TestAHungScriptIsKilledWithItsChildren(t *testing.T) {
	for name, script := range map[string]string{
		"child":           child + "; true",
		"deaf to SIGTERM": "trap '' TERM; " + child + "; true",
		"own group":       "timeout 60 " + child + "; true",
		"daemon":          "(setsid " + child + " &); sleep 60",
		"own session":     "setsid " + child + "; true",
		"orphan":          "(timeout 60 " + child + " &); sleep 60",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "pid")
			// A timeout and a stop kill in the same way, and a stop can wait for the child to be there.
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var run sync.WaitGroup
			run.Go(func() { execProber{Command: sh(script, path)}.Run(ctx, Host{}) })
			pid := pidIn(t, path)
			stop()
			run.Wait()
			wantDead(t, pid)
		})
	}
}

const untilStarted = `; until test -s "$1"; do sleep 0.01; done`

func TestWhatAScriptLeavesRunningIsKilled(t *testing.T) {
	for name, script := range map[string]string{
		"holding the output":      "(" + child + " &)",
		"in its own group":        "(timeout 60 " + child + " >/dev/null 2>&1 &)",
		"in its own session":      "(setsid " + child + " >/dev/null 2>&1 &)",
		"with a child of its own": "(setsid env -i timeout 60 " + child + " &)",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "pid")
			wantRun(t, execProber{Command: sh(script+untilStarted+"; echo done", path)}, probe.Passing, "done")
			wantDead(t, pidIn(t, path))
		})
	}
}

func TestOrphansAreReapedAndScriptsKeepTheirStatus(t *testing.T) {
	wantRun(t, execProber{Command: []string{"true"}}, probe.Passing, "") // which makes this a subreaper
	orphan := func() int {
		path := filepath.Join(t.TempDir(), "pid")
		must(t, exec.CommandContext(t.Context(), "sh", sh("("+child+" &)"+untilStarted, path)[1:]...).Run())
		pid := pidIn(t, path)
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		return pid
	}
	early := orphan()
	eventually(t, "the orphan is a zombie", func() bool { return stateOf(early) == "Z" })

	ctx, stop := context.WithCancel(t.Context())
	var reaper sync.WaitGroup
	defer reaper.Wait()
	defer stop()
	reaper.Go(func() { ReapOrphans(ctx) })
	eventually(t, "an earlier zombie is reaped", func() bool { return stateOf(early) == "" })

	late := orphan()
	eventually(t, "a later one is reaped", func() bool {
		must(t, exec.CommandContext(ctx, "true").Run())
		return stateOf(late) == ""
	})
}

func TestAScriptsDaemonOutlivesOtherScriptsButNotItsOwn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pid")
	var run sync.WaitGroup
	run.Go(func() {
		script := "(setsid " + child + ` >/dev/null 2>&1 &); until test -e "$1.end"; do sleep 0.01; done`
		wantRun(t, execProber{Command: sh(script, path)}, probe.Passing, "")
	})
	pid := pidIn(t, path)
	eventually(t, "the daemon is adopted", func() bool {
		return slices.ContainsFunc(children(), func(p procfs.ProcStat) bool { return p.PID == pid })
	})
	wantRun(t, execProber{Command: []string{"true"}}, probe.Passing, "")
	eventually(t, "the daemon is still asleep", func() bool { return stateOf(pid) == "S" })

	must(t, os.WriteFile(path+".end", nil, 0o644))
	run.Wait()
	wantDead(t, pid)
}

func TestAScriptIsTheFirstToGoWhenMemoryRunsOut(t *testing.T) {
	script := `until test "$(cat /proc/$$/oom_score_adj)" = 1000; do sleep 0.01; done`
	wantRun(t, execProber{Command: append([]string{"timeout", "30"}, sh(strings.ReplaceAll(script, "$$", "$PPID"))...)}, probe.Passing, "")
}
