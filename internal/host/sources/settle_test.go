package sources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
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
		m.configure(version(1))
		m.open()
		m.configure(header)
		equal(t, 1, versionOf(m.after(0)))
		m.configure(header + "attributes: {vers")
		must(t, m.after(time.Second).ConfigErr)
		m.configure(version(2))
		equal(t, 1, versionOf(m.after(time.Second)))
		equal(t, time.Now().Add(settleTime), m.files.tracker.due)
		equal(t, 1, versionOf(m.after(settleTime-time.Millisecond)))
		equal(t, 2, versionOf(m.after(time.Millisecond)))
	})
}

func TestEachFeatureFileSettlesByItself(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(header + "featureFiles: features")
		for _, name := range []string{"restless", "renewed", "deleted"} {
			m.write("etc/features/"+name, name+"=old\n")
		}
		m.open()
		must(t, os.Remove(m.path("etc/features/deleted")))
		for n := range 3 {
			m.write("etc/features/restless", fmt.Sprint("restless=", strings.Repeat("x", n)))
			m.write("etc/features/renewed", fmt.Sprint("#", strings.Repeat("x", n), "\nrenewed=new\n"))
			m.after(time.Second)
		}
		set := m.Snapshot().Facts
		equal(t, []string{"old", "new"}, []string{set.Value("feature-restless"), set.Value("feature-renewed")})
		_, found, doubt := set.Lookup("feature-deleted")
		equal(t, true, !found && doubt == "")
	})
}

func TestWithoutEventsARenameIsKnownByItsTimestamps(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1))
	m.open()
	m.write("new", version(2))
	m.backdate("new", time.Second)
	m.rename("new", "etc/muster.yaml")
	equal(t, 2, versionOf(m.after(0)))
	m.configure(version(30))
	m.backdate("etc/muster.yaml", time.Hour) // as by a file server whose clock is behind
	equal(t, 2, versionOf(m.after(0)))
}

func (m *machine) backdate(name string, by time.Duration) {
	must(m.t, os.Chtimes(m.path(name), time.Time{}, time.Now().Add(-by)))
}

func TestAConfigWaitsForTheFilesThatItNames(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1))
	m.watch()
	m.write("etc/p.json", `{"plugin": `)
	m.put("etc/muster.yaml", version(2)+"npdPlugins: p.json")
	equal(t, 1, versionOf(m.look()))
	must(t, m.Snapshot().ConfigErr)
	m.put("etc/p.json", `{"plugin": "custom"}`)
	equal(t, 2, versionOf(m.look()))
}

func TestANewlyNamedSourceIsUnreadableUntilItIsWhole(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1))
	m.watch()
	m.write("etc/i.csv", "host,rack\nn1,r")
	m.put("etc/muster.yaml", version(2)+"inventory: i.csv")
	equal(t, 2, versionOf(m.look()))
	equal(t, true, errors.Is(m.Snapshot().Facts[facts.Inventory].Err, errSettling))
	m.write("etc/i.csv", "host,rack\nn1,r1")
	m.look()
	equal(t, "r1", m.settle().Facts.Value("inventory-rack"))
}

func TestAConfigMapIsAdoptedWhenItsNamesAreInPlace(t *testing.T) {
	m := newMachine(t)
	m.configure(header + "featureFiles: ../features")
	m.mount("features", 0, "a", "n=0")
	m.watch()
	m.mount("features", 1, "b", "n=1")
	equal(t, "0", m.look().Facts.Value("feature-n"))
	must(t, os.Symlink("..data/b", m.path("features/b")))
	must(t, os.Remove(m.path("features/a")))
	equal(t, "1", m.look().Facts.Value("feature-n"))
	equal(t, 2, len(m.Snapshot().Facts.Features())) // the directory and b
}

func TestWhatTheStartWaitsFor(t *testing.T) {
	const long = settleTime / 2 // more than any wait but the full one
	for name, tc := range map[string]struct {
		waits   bool
		prepare func(m *machine)
	}{
		"missing":   {false, func(*machine) {}},
		"renamed":   {false, func(m *machine) { m.write("new", "text"); m.backdate("new", time.Second); m.rename("new", "f") }},
		"old":       {false, func(m *machine) { m.write("f", ""); m.backdate("f", settleTime) }},
		"truncated": {true, func(m *machine) { m.write("f", "") }},
		"rewritten": {true, func(m *machine) { m.write("f", "text"); m.backdate(".", time.Minute) }},
		"still open": {true, func(m *machine) {
			f, err := os.Create(m.path("f"))
			must(m.t, err)
			m.t.Cleanup(func() { f.Close() })
			fmt.Fprint(f, "text")
		}},
		"a directory that gained a file": {false, func(m *machine) { m.put("f/a", "text") }},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			tc.prepare(m)
			equal(t, tc.waits, waitLeft(m.path("f"), lookAt(m.path("f"), look{}, false)) > long)
		})
	}
}

func TestOpenSettledTakesOnlyTheWholeFileAndOpenNeverWaits(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure("")
	f, err := os.OpenFile(m.flags.Config, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	fmt.Fprint(f, version(1))
	m.open()
	equal(t, 1, versionOf(m.Snapshot()))

	stopped, stop := context.WithTimeout(t.Context(), appendTime)
	defer stop()
	_, err = OpenSettled(stopped, m.flags, m.path("host"), "n1")
	equal(t, true, errors.Is(err, context.DeadlineExceeded) || errors.Is(err, hardware.ErrStuck))

	fmt.Fprint(f, "inventory: i.csv\n")
	m.write("etc/i.csv", "host,rack\nn1,r1")
	r, err := OpenSettled(t.Context(), m.flags, m.path("host"), "n1")
	must(t, err)
	equal(t, "r1", r.Snapshot().Facts.Value("inventory-rack"))
}

func TestAFeatureExpiresWithNoEdit(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		expiry := time.Now().Add(30 * time.Second).Truncate(time.Second)
		m.configure(header + "featureFiles: features")
		m.write("etc/features/f", "# +expiry-time="+expiry.Format(time.RFC3339)+"\na=1")
		m.open()
		equal(t, "1", m.after(time.Second).Facts.Value("feature-a"))
		equal(t, expiry, m.files.features.nextExpiry)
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

func TestAnUnchangedConfigIsLoadedAgainOnlyByForce(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(version(1))
		m.open()
		m.after(0)
		loads := 0
		m.files.load = func(flags config.Flags) (*config.Config, []string, error) {
			loads++
			return configfile.Load(flags)
		}
		m.after(rereadEvery)
		equal(t, 0, loads)
		m.readFiles(t.Context(), true)
		equal(t, 1, loads)
	})
}

func TestAStuckConfigIsWaitedForOnceAndAnEditIsStillRead(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(version(1))
		m.open()
		release, stuck := make(chan struct{}), make(chan struct{}, 3)
		defer close(release)
		m.files.load = func(flags config.Flags) (*config.Config, []string, error) {
			c, paths, err := configfile.Load(flags)
			if versionOf(&Snapshot{Config: c}) == 20 {
				stuck <- struct{}{}
				<-release
			}
			return c, paths, err
		}
		m.configure(version(20))
		m.after(0)
		equal(t, true, errors.Is(m.after(settleTime).ConfigErr, hardware.ErrStuck))
		start := time.Now()
		equal(t, true, errors.Is(m.after(0).ConfigErr, hardware.ErrStuck))
		equal(t, true, len(stuck) == 1 && time.Since(start) == 0)

		m.configure(version(300))
		m.after(0)
		equal(t, 300, versionOf(m.after(settleTime)))
		must(t, m.Snapshot().ConfigErr)
	})
}

func TestAConfigThatIsSlowToParseIsNotStuck(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(version(1))
		m.open()
		m.files.load = func(flags config.Flags) (*config.Config, []string, error) {
			time.Sleep(2 * hardware.ReadTimeout)
			return configfile.Load(flags)
		}
		m.configure(version(20))
		m.after(0)
		equal(t, 20, versionOf(m.after(settleTime)))
	})
}

func TestAStuckInventoryDoesNotHoldUpTheNextOne(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.configure(header + "inventory: dead.csv")
		m.write("etc/dead.csv", "host,rack\nn1,r1")
		m.write("etc/healthy.csv", "host,rack\nn1,r2")
		m.open()
		release := make(chan struct{})
		defer close(release)
		call(t.Context(), &m.files.tracker.stalls, m.path("etc/dead.csv"), hardware.ReadTimeout, func() bool { <-release; return true })
		equal(t, true, errors.Is(m.after(0).Facts[facts.Inventory].Err, hardware.ErrStuck))

		m.configure(header + "inventory: healthy.csv")
		m.after(0)
		equal(t, "r2", m.after(settleTime).Facts.Value("inventory-rack"))
	})
}

func TestHostFactsAreReadAgainEveryMinute(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.flags = config.Flags{} // with no file to watch, only timers are left
		m.open()
		go m.Run(t.Context(), nil)
		for _, id := range []string{"a", "b", "c"} {
			m.write("host/proc/sys/kernel/random/boot_id", id)
			time.Sleep(rereadEvery)
			synctest.Wait()
			equal(t, id, m.Snapshot().Facts.Value("host-boot_id"))
		}
	})
}

func TestADirectoryThatWasGoneWhenItWasToBeWatchedIsTriedAgain(t *testing.T) {
	m, w := newMachine(t), &watcher{}
	defer w.close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for range 2 {
		w.watch(ctx, map[spot]bool{{m.path("etc"), "muster.yaml"}: true})
		w.wait(ctx, nil, time.Now().Add(rereadEvery))
	}
	must(t, ctx.Err())
}
