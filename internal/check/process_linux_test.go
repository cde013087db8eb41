package check

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		t.Fatalf("never happened: %s", what)
	}
}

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
		"own session":     "setsid " + child + "; true",
		"orphan":          "(timeout 60 " + child + " &); sleep 60",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "pid")
			// A timeout and a stop kill in the same way, and a stop can wait for the child to be there.
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			r := NewRunner(func(string, Result) {})
			r.Start(ctx, []Spec{{"a", Exec{sh(script, path)}, time.Hour, time.Hour, 1, 1}})
			pid := pidIn(t, path)
			stop()
			r.Wait()
			wantDead(t, pid)
			equal(t, Undecided, r.Results()["a"].State)
		})
	}
}

func TestATimeoutFailsAScriptAndKillsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pid")
	eventually(t, "a run gets as far as its child", func() bool {
		got := once(t, Exec{sh(child+"; true", path)}, 100*time.Millisecond)
		equal(t, [2]string{"failing", "timed out after 100ms"}, [2]string{string(got.State), got.Message})
		text, _ := os.ReadFile(path)
		return len(text) > 0
	})
	wantDead(t, pidIn(t, path))
}

const untilStarted = `; until test -s "$1"; do sleep 0.01; done`

func TestWhatAScriptLeavesRunningIsKilled(t *testing.T) {
	for name, script := range map[string]string{
		"holding the output": "(" + child + " &)",
		"in its own group":   "(timeout 60 " + child + " >/dev/null 2>&1 &)",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "pid")
			wantRun(t, Exec{sh(script+untilStarted+"; echo done", path)}, Passing, "done")
			wantDead(t, pidIn(t, path))
		})
	}
}

func TestOrphansAreReapedAndScriptsKeepTheirStatus(t *testing.T) {
	// Orphans come to a subreaper as they do to PID 1.
	must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	orphan := func() int {
		path := filepath.Join(t.TempDir(), "pid")
		wantRun(t, Exec{sh("("+child+" &)"+untilStarted, path)}, Passing, "")
		return pidIn(t, path)
	}
	early := orphan()
	eventually(t, "the orphan is a zombie", func() bool { return stateOf(early) == "Z" })

	ctx, stop := context.WithCancel(t.Context())
	var reaper sync.WaitGroup
	defer reaper.Wait()
	defer stop()
	reaper.Go(func() { reap(ctx) })
	eventually(t, "an earlier zombie is reaped", func() bool { return stateOf(early) == "" })

	late := orphan()
	eventually(t, "a later one is reaped", func() bool {
		must(t, exec.CommandContext(ctx, "true").Run())
		return stateOf(late) == ""
	})
}
