package sources

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
)

// inBubble runs a test on a fake clock that is far past the files' real times,
// so that a file is read again only if its stamp says so.
func inBubble(t *testing.T, test func(t *testing.T, m *machine)) {
	later := time.Now().AddDate(1, 0, 0)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(later))
		test(t, newMachine(t))
	})
}

// after reads the files again when d has passed.
func (m *machine) after(d time.Duration) *Snapshot {
	time.Sleep(d)
	m.readFiles(m.t.Context(), false)
	return m.Snapshot()
}

func TestAFileSettlesOnceItHasReadTheSameForTwoSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		settling := func(s *Snapshot) [2]bool { return [2]bool{s.ConfigSettling, s.Facts["feature/f"].Settling} }
		save := func(lines string) {
			m.configure(header + "featureFiles: features\n" + lines)
			m.write("etc/features/f", lines)
		}
		save("# one\n# two\n")
		m.open()
		equal(t, [2]bool{false, false}, settling(m.Snapshot()))

		save("")
		equal(t, [2]bool{true, true}, settling(m.after(0)))
		equal(t, [2]bool{false, false}, settling(m.Snapshot().Trusted()))
		save("# one\n")
		equal(t, [2]bool{true, true}, settling(m.after(time.Second)))
		equal(t, time.Now().Add(settleTime), m.files.due(time.Now().Add(rereadEvery)))
		equal(t, [2]bool{true, true}, settling(m.after(settleTime-time.Millisecond)))
		equal(t, [2]bool{false, false}, settling(m.after(time.Millisecond)))
	})
}

func TestAConfigThatBreaksBeforeItSettlesIsNeverTrusted(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(version(1))
		m.open()
		m.configure(header)
		m.after(0)
		m.configure(header + "attributes: {vers")
		m.after(time.Second)
		equal(t, true, m.after(time.Hour).ConfigSettling)
		m.configure(header)
		equal(t, true, m.after(0).ConfigSettling)
		equal(t, false, m.after(settleTime).ConfigSettling)
	})
}

func TestAFileWrittenJustBeforeTheStartIsWaitedFor(t *testing.T) {
	for _, age := range []time.Duration{time.Second, -time.Hour} { // the second is from a clock that is ahead
		inBubble(t, func(t *testing.T, m *machine) {
			m.configure(header)
			must(t, os.Chtimes(m.flags.Config, time.Time{}, time.Now().Add(-age)))
			r, err := Open(t.Context(), m.flags, m.path("host"), "n1")
			must(t, err)
			equal(t, true, r.Snapshot().ConfigSettling)
			equal(t, time.Now().Add(settleTime-max(age, 0)).UnixNano(), r.files.settlesAt().UnixNano())
			equal(t, true, r.Settle(t.Context()))
			equal(t, false, r.Snapshot().ConfigSettling)
			equal(t, false, r.Settle(t.Context()))
		})
	}
}

func TestAFeatureExpiresWithNoEdit(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		expiry := time.Now().Add(30 * time.Second).Truncate(time.Second)
		m.configure(header + "featureFiles: features")
		m.write("etc/features/f", "# +expiry-time="+expiry.Format(time.RFC3339)+"\na=1")
		m.open()
		equal(t, "1", m.after(time.Second).Facts.Value("feature-a"))
		equal(t, expiry, m.files.due(time.Now().Add(rereadEvery)))
		_, found, doubt := m.after(time.Until(expiry)).Facts.Lookup("feature-a")
		equal(t, true, !found && doubt == "")
	})
}

func TestAFailedReadIsTriedAgainAlthoughTheFileHasNotChanged(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(header + "inventory: i.csv")
		m.write("etc/i.csv", "host,rack\nn1,r1")
		m.open()

		var limit syscall.Rlimit
		must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
		m.readFiles(t.Context(), true)
		must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
		s := m.Snapshot()
		equal(t, true, errors.Is(s.ConfigErr, syscall.EMFILE) && errors.Is(s.Facts[facts.Inventory].Err, syscall.EMFILE))

		s = m.after(rereadEvery)
		must(t, s.ConfigErr)
		equal(t, "r1", s.Facts.Value("inventory-rack"))
	})
}

func TestAnUnchangedFileIsReadAgainOnlyByForce(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.write("f", "1")
		var in input[int]
		reads := 0
		refresh := func(options string, force bool) int {
			in.refresh(t.Context(), []string{m.path("f")}, options, force, func() int { reads++; return reads })
			return in.result
		}
		equal(t, []int{1, 1, 2, 3}, []int{refresh("", false), refresh("", false), refresh("", true), refresh("other", false)})
	})
}

func TestAStuckReadIsGivenUpOnAndNotRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *machine) {
		var in input[string]
		release, reads := make(chan struct{}), make(chan struct{}, 3)
		refresh := func() bool {
			return in.refresh(t.Context(), nil, "", false, func() string { reads <- struct{}{}; <-release; return "text" })
		}
		equal(t, []bool{false, false}, []bool{refresh(), refresh()})
		equal(t, 1, len(reads))
		close(release)
		equal(t, true, refresh())
		equal(t, "text", in.result)
	})
}

func TestHostFactsAreReadAgainEveryMinute(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.flags = config.Flags{} // with no file to watch, only timers are left
		m.open()
		go m.Run(t.Context(), nil)
		for _, id := range []string{"a", "b", "c"} {
			m.write("host/etc/machine-id", id)
			time.Sleep(rereadEvery)
			synctest.Wait()
			equal(t, id, m.Snapshot().Facts.Value("host-machine_id"))
		}
	})
}

func TestADirectoryThatWasGoneWhenItWasToBeWatchedIsTriedAgain(t *testing.T) {
	m, w := newMachine(t), newWatcher(klog.Background())
	defer w.close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	w.watch(ctx, spots{{m.path("etc"), "muster.yaml"}: true})
	w.wait(ctx, nil, time.Now().Add(rereadEvery))
	must(t, ctx.Err())
}
