package sources

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
)

func TestTheLastRenameOfABurstIsSeen(t *testing.T) {
	m := newMachine(t)
	m.configure(version(0))
	m.run()
	for n := 100; n < 500; n++ { // all of one size
		m.put("etc/muster.yaml", version(n))
		if n%100 == 99 {
			m.awaitVersion(n)
		}
	}
}

func TestAPluginFileThatArrivesAfterItsConfigIsSeen(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(version(1))
	m.run()
	m.write("new", version(2)+"npdPlugins: ../plugins/p.json")
	m.rename("new", "etc/muster.yaml")
	m.awaitBroken()
	m.write("plugins/p.json", `{"plugin": "custom"}`)
	m.awaitVersion(2)
}

func TestFeatureFilesInAConfigMapAreFollowed(t *testing.T) {
	m := newMachine(t)
	m.configure(header + "featureFiles: ../features")
	m.mount("features", 0, "f", "n=0")
	m.run()
	for n := 1; n <= 3; n++ {
		m.mount("features", n, "f", fmt.Sprint("n=", n))
		m.awaitFact("feature-n", strconv.Itoa(n))
	}
}

func TestASignalFindsAChangeThatGaveNoEvent(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.flags.Config = m.path("top/etc/muster.yaml")
	m.write("top/etc/muster.yaml", version(1))
	m.write("next/etc/muster.yaml", version(2))
	m.run()
	m.rename("top", "last") // above what is watched
	m.rename("next", "top")
	m.reload <- syscall.SIGHUP
	m.awaitVersion(2)
}

func TestOnlyABadConfigFailsToOpen(t *testing.T) {
	m := newMachine(t)
	m.configure(header + "inventory: i.csv\nfeatureFiles: missing")
	m.write("etc/i.csv", "name\nn1")
	m.write("host/etc/machine-id", "abc\n")
	m.flags.Attributes = "rack:r1"
	m.open()
	s := m.Snapshot()
	equal(t, []string{"abc", "r1"}, []string{s.Facts.Value("host-machine_id"), s.Facts.Value("attribute-rack")})
	equal(t, true, strings.Contains(fmt.Sprint(s.Invalid()), "no header row"))
	equal(t, nil, s.Invalid(facts.Feature))

	m.configure("")
	if _, err := Open(t.Context(), m.flags, m.path("host"), "n1"); err == nil {
		t.Error("an empty config opened")
	}
}

func TestHostFactsAreReadAgainEveryMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t)
		m.flags = config.Flags{} // with no file to watch, only timers are left
		m.open()
		go m.Run(t.Context(), nil)
		for _, id := range []string{"a", "b", "c"} {
			m.write("host/proc/sys/kernel/random/boot_id", id)
			time.Sleep(readHostEvery)
			synctest.Wait()
			equal(t, id, m.Snapshot().Facts.Value("host-boot_id"))
		}
	})
}

func TestIdenticalBytesGiveNoSnapshot(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "featureFiles: features")
	m.write("etc/features/a", "a=1")
	m.open()
	before := m.Snapshot()
	must(t, m.readConfig(t.Context(), m.watcher.NewInput(t.Context())))
	m.readHost(t.Context())
	equal(t, true, m.Snapshot() == before)
}

func TestABrokenConfigKeepsTheLastGoodOneAndItsSources(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "inventory: i.csv")
	m.write("etc/i.csv", "host,rack\nn1,r1")
	m.run()
	good := m.Snapshot().Config
	m.put("etc/muster.yaml", header+"lables:")
	equal(t, true, m.awaitBroken().Config == good)
	m.put("etc/i.csv", "host,rack\nn1,r2")
	m.awaitFact("inventory-rack", "r2")
	m.put("etc/muster.yaml", version(2))
	equal(t, "", m.awaitVersion(2).Facts.Value("inventory-rack"))
}

func TestEachSourceIsFollowedFromBeforeItExistsAndLosesNothingToARewrite(t *testing.T) {
	t.Parallel()
	sources := []struct{ file, prefix, fact string }{
		{"a/i/i.csv", "host,rack\nN1,", "inventory-rack"}, {"a/features/f", "rack=", "feature-rack"}, {"a/attributes/rack", "", "attribute-rack"},
	}
	m := newMachine(t)
	m.configure(header + "inventory: ../a/i/i.csv\nfeatureFiles: ../a/features")
	m.flags.Attributes = "file://" + m.path("a/attributes")
	m.run()
	for _, s := range sources {
		if _, _, doubt := m.Snapshot().Facts.Lookup(s.fact); doubt == "" {
			t.Errorf("%s: a missing file is taken for an answer", s.fact)
		}
		m.write(s.file, s.prefix+"r1")
	}
	for _, s := range sources {
		m.awaitFact(s.fact, "r1")
	}
	must(t, os.RemoveAll(m.path("a")))
	for _, s := range sources {
		m.write(s.file, s.prefix+"r2")
	}
	m.await("the new values", func(snapshot *Snapshot) bool {
		done := true
		for _, s := range sources {
			value := snapshot.Facts.Value(s.fact)
			equal(t, true, value != "")
			done = done && value == "r2"
		}
		return done
	})
}

func TestAGlobDoesNotLoadWithoutAFileThatIsBeingWrittenAnew(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(header + "include: conf.d/*.yaml\nfeatureFiles: features")
	m.write("etc/conf.d/a.yaml", version(1))
	m.write("etc/features/f", "looked=0")
	m.run()
	must(t, os.Remove(m.path("etc/conf.d/a.yaml")))
	m.put("etc/features/f", "looked=1")
	m.awaitFact("feature-looked", "1")
	m.write("etc/conf.d/a.yaml", version(2))
	m.await("version 2", func(s *Snapshot) bool {
		equal(t, true, versionOf(s) > 0)
		return versionOf(s) == 2
	})
}

func TestANewlyNamedSourceIsUnreadableUntilItIsWhole(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(version(1))
	m.run()
	m.write("etc/i.csv", "host,rack\nn1,r")
	m.put("etc/muster.yaml", version(2)+"inventory: i.csv")
	if source := m.awaitVersion(2).Facts[facts.Inventory]; source.Err == nil && len(source.Facts) == 0 {
		t.Error("the config came without its inventory")
	}
	m.write("etc/i.csv", "host,rack\nn1,r1")
	m.awaitFact("inventory-rack", "r1")
}

func TestTheStartWaitsForFilesThatWereJustWritten(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(version(1) + "inventory: i.csv")
	m.write("etc/i.csv", "host,rack\nn1,r1")
	must(t, os.Chtimes(m.flags.Config, time.Time{}, time.Now().Add(-time.Second)))
	r, err := OpenSettled(t.Context(), m.flags, m.path("host"), "n1")
	must(t, err)
	equal(t, "r1", r.Snapshot().Facts.Value("inventory-rack"))
}

func TestAFeatureExpiresWithNoEdit(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(header + "featureFiles: features")
	m.write("etc/features/f", "b=1\n# +expiry-time="+time.Now().Add(time.Second).Format(time.RFC3339Nano)+"\na=1")
	m.run()
	m.awaitFact("feature-a", "")
	equal(t, "1", m.Snapshot().Facts.Value("feature-b"))
}

func TestANewConfigComesWithTheHostFactsThatItNeeds(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "publish: kernel-config.VFIO")
	m.write("host/etc/os-release", "ID=old")
	m.write("host/proc/sys/kernel/osrelease", "6.8.0")
	m.write("host/boot/config-6.8.0", "CONFIG_VFIO=m\nCONFIG_XEN=y\n")
	m.run()
	m.put("etc/muster.yaml", version(2)+"publish: [kernel-config.VFIO, kernel-config.XEN]")
	equal(t, "true", m.awaitVersion(2).Facts[facts.KernelConfig].Facts["kernel-config.XEN"].Value)
	m.write("host/etc/os-release", "ID=new")
	m.put("etc/muster.yaml", version(3)+"publish: system-os_release.ID")
	equal(t, "new", m.awaitVersion(3).Facts.Value("system-os_release.ID"))
}
