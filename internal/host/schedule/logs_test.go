package schedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

// A listened check has the test in the place of its log.
type listened struct {
	*logCheck
	reports  []check.Result
	position int64
}

func listen(t *testing.T, count int, within time.Duration) *listened {
	l := &listened{}
	r := NewRunner(func(_ string, result check.Result) { l.reports = append(l.reports, result) })
	r.checks = map[string]*running{}
	l.logCheck = r.add(t.Context(), check.Spec{Name: "a", Probe: probe.Log{Count: count, Within: within}}).log
	return l
}

func (l *listened) line() {
	l.position++
	l.Matched(check.Match{Position: l.position, At: time.Now(), Line: fmt.Sprint("line ", l.position)})
}

func (l *listened) result() check.Result { return l.runner.Results()["a"] }

func (l *listened) reportCount() int {
	l.runner.mu.Lock()
	defer l.runner.mu.Unlock()
	return len(l.reports)
}

func (l *listened) want(t *testing.T, state check.State, since int64, message string) {
	t.Helper()
	if got := l.result(); got.State != state || got.Since != since || got.Message != message {
		t.Fatalf("got %+v; want %s since %d: %q", got, state, since, message)
	}
}

func TestALogCheckDecidesWhenItsBacklogIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := listen(t, 1, 0)
		l.line()
		l.want(t, check.Undecided, 0, "")
		equal(t, 0, l.reportCount())
		l.CaughtUp()
		l.want(t, check.Failing, 1, "line 1")
		equal(t, check.Failing, l.result().First)

		advance(1000 * time.Hour)
		l.line()
		l.Unreadable(errors.New("gone"))
		l.want(t, check.Failing, 2, "line 2")
	})
}

func TestALogCheckRecoversAsItsWindowSlides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := listen(t, 2, 10*time.Minute)
		l.CaughtUp()
		l.line()
		advance(10 * time.Minute)
		l.line()
		l.want(t, check.Passing, 0, "fewer than 2 matching lines within 10m0s")
		advance(time.Minute)
		l.line()
		l.want(t, check.Failing, 2, "2 matching lines within 10m0s, the last: line 3")
		advance(time.Minute)
		l.line()
		advance(9*time.Minute - 1)
		l.want(t, check.Failing, 3, "2 matching lines within 10m0s, the last: line 4")
		equal(t, time.Now().Add(1), l.result().Ends)
		advance(1)
		equal(t, time.Time{}, l.result().Ends)
		equal(t, check.Passing, l.reports[l.reportCount()-1].State)
	})
}

func TestAnUnreadableLogIsUnknownAndLossesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := listen(t, 1, 0)
		l.Unreadable(errors.New("no access"))
		l.want(t, check.Unknown, 0, "no access")
		l.CaughtUp()
		l.Lost(7)
		l.want(t, check.Passing, 0, "no matching line; records lost: 7")
		equal(t, 7, l.reports[l.reportCount()-1].Lost)
	})
}

func TestAStormIsReportedOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := listen(t, 1, 0)
		l.CaughtUp()
		for range 2500 {
			l.line()
			advance(time.Millisecond)
		}
		advance(time.Second)
		equal(t, 5, l.reportCount()) // caught up, the first line, and then after 1, 2 and 3 seconds
		last := l.reports[4]
		equal(t, [3]int64{2500, maxMatches, 2485}, [3]int64{last.Total, int64(len(last.Matches)), last.Matches[0].Position})
		for after, want := range map[int64]string{0: "line 1", 1: "line 2485", 2490: "line 2491", 2500: ""} {
			equal(t, want, last.MatchAfter(after).Line)
		}
	})
}

func TestAFlappingLogCheckFailsUntilItIsSteady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := listen(t, 1, time.Second)
		l.CaughtUp()
		for range 10 {
			l.line()
			advance(2 * time.Second)
		}
		l.want(t, check.Failing, 10, "flapping, so failing until it is steady for 30s: line 10")
		advance(30 * time.Second)
		l.want(t, check.Passing, 0, "no matching line within 1s")
	})
}

func kernelCheck(name, pattern string) check.Spec {
	return check.Spec{Name: name, Probe: probe.Log{Source: probe.Source{Kind: probe.KernelLog}, Pattern: pattern, Count: 1}}
}

func runnerWithKernelLog(t testing.TB, text string) (r *Runner, path string) {
	r = NewRunner(func(string, check.Result) {})
	r.HostRoot = t.TempDir()
	path = filepath.Join(r.HostRoot, "dev/kmsg")
	must(t, os.Mkdir(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return r, path
}

func TestOnceLetsTheBacklogDecide(t *testing.T) {
	r, _ := runnerWithKernelLog(t, "3,0,1,-;disk failed\n")
	missing := check.Spec{Name: "missing", Probe: probe.Log{Source: probe.Source{Kind: probe.LogFile, Path: "/var/log/a"}, Pattern: "a", Count: 1}}
	r.Once(t.Context(), []check.Spec{kernelCheck("disk", "disk"), kernelCheck("gpu", "gpu"), missing})
	got := r.Results()
	equal(t, []check.State{check.Failing, check.Passing, check.Unknown}, []check.State{got["disk"].State, got["gpu"].State, got["missing"].State})
}

func TestANewCheckReadsTheBacklogAndTheOthersCountNothingTwice(t *testing.T) {
	const backlog = "3,0,1,-;disk failed\n3,1,2,-;gpu failed\n"
	r, path := runnerWithKernelLog(t, backlog)
	t.Cleanup(r.Wait)
	await := func(name string, total int64) {
		t.Helper()
		must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
			got := r.Results()[name]
			return got.State == check.Failing && got.Total >= total, nil
		}))
	}
	r.Start(t.Context(), []check.Spec{kernelCheck("disk", "disk")})
	await("disk", 1)
	r.Start(t.Context(), []check.Spec{kernelCheck("disk", "disk"), kernelCheck("gpu", "gpu")})
	await("gpu", 1)
	must(t, os.WriteFile(path, []byte(backlog+"3,2,3,-;disk failed again\n"), 0o644))
	await("disk", 2)
	equal(t, []string{"disk failed", "disk failed again"}, linesOf(r.Results()["disk"]))
	equal(t, 1, r.Results()["disk"].Transitions)
	equal(t, 1, len(r.logs))

	r.Start(t.Context(), nil)
	r.Wait()
}

// BenchmarkAMillionLines reads a kernel log against 30 patterns, as `grep -Ec` does for comparison.
func BenchmarkAMillionLines(b *testing.B) {
	var patterns []string
	for _, device := range []string{"sd", "nvme", "md", "dm-", "eth", "gpu"} {
		for _, shape := range []string{
			`I/O error, dev %s[a-z0-9]+, sector [0-9]+`, `task %s.* blocked for more than [0-9]+ seconds`, `%s[0-9]+: (reset failed|link lost)`,
			`EXT4-fs \(%s.*\): Remounting filesystem read-only`, `Xid \(%s.*\): (48|79),`,
		} {
			patterns = append(patterns, fmt.Sprintf(shape, device))
		}
	}
	ordinary := []string{
		"IPv6: ADDRCONF(NETDEV_CHANGE): veth%d: link becomes ready",
		"EXT4-fs (nvme%dn1): mounted filesystem with ordered data mode. Quota mode: none.",
		`audit: type=1400 audit(%d.120:44): apparmor="STATUS" operation="profile_load" name="task"`,
		"cni0: port %d(veth7c1d) entered blocking state",
	}
	const lines, faultEvery = 1_000_000, 1000
	var log strings.Builder
	for i := range lines {
		format := ordinary[i%len(ordinary)]
		if i%faultEvery == 0 {
			format = "I/O error, dev sda, sector %d op 0x0:(READ)"
		}
		fmt.Fprintf(&log, "6,%d,%d,-;%s\n", i, i, fmt.Sprintf(format, i))
	}
	r, path := runnerWithKernelLog(b, log.String())
	var specs []check.Spec
	for i, pattern := range patterns {
		specs = append(specs, kernelCheck(fmt.Sprint(i), pattern))
	}

	b.Run("muster", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			r.Once(b.Context(), specs)
			if total := r.Results()["0"].Total; total != lines/faultEvery {
				b.Fatalf("it found %d lines", total)
			}
		}
	})
	b.Run("grep", func(b *testing.B) {
		for b.Loop() {
			out, err := exec.CommandContext(b.Context(), "grep", "-Ec", strings.Join(patterns, "|"), path).Output()
			if err != nil || string(out) != fmt.Sprintln(lines/faultEvery) {
				b.Fatalf("it found %s lines: %v", out, err)
			}
		}
	})
}
