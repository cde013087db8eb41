package sources

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/model/facts"
)

// A way of saving the config, and whether it is adopted at once.
var ways = map[string]struct {
	atOnce bool
	save   func(m *machine, n int)
}{
	"renamed from elsewhere": {true, func(m *machine, n int) { m.put("etc/muster.yaml", version(n)) }},
	"renamed from beside it": {true, func(m *machine, n int) {
		m.write("etc/.new", version(n))
		m.rename("etc/.new", "etc/muster.yaml")
	}},
	"ConfigMap": {true, func(m *machine, n int) { m.mount("etc", n, "muster.yaml", version(n)) }},
	"symlink switched": {true, func(m *machine, n int) {
		m.write(fmt.Sprint(n, "/muster.yaml"), version(n))
		must(m.t, os.Symlink(fmt.Sprint(n), m.path("link")))
		m.rename("link", "etc")
	}},
	"in place": {false, func(m *machine, n int) { m.configure(version(n)) }},
	"unlinked first": {false, func(m *machine, n int) {
		must(m.t, os.RemoveAll(m.flags.Config))
		m.configure(version(n))
	}},
	"moved aside first": {false, func(m *machine, n int) {
		if n > 0 {
			m.rename("etc/muster.yaml", "etc/muster.yaml~")
		}
		m.configure(version(n))
	}},
	"renamed and then written": {false, func(m *machine, n int) {
		m.put("etc/muster.yaml", version(99))
		m.configure(version(n))
	}},
	"directory made anew": {false, func(m *machine, n int) {
		must(m.t, os.RemoveAll(m.path("etc")))
		m.configure(version(n))
	}},
	"behind a symlink": {false, func(m *machine, n int) {
		m.write("real/muster.yaml", version(n))
		if n == 0 {
			must(m.t, os.Symlink(m.path("real"), m.path("etc")))
		}
	}},
	"by another name, as with a bind mount": {false, func(m *machine, n int) {
		m.write("real/muster.yaml", version(n))
		if n == 0 {
			must(m.t, os.Mkdir(m.path("etc"), 0o755))
			must(m.t, os.Link(m.path("real/muster.yaml"), m.flags.Config))
		}
	}},
}

func TestOnlyAFileThatArrivesWholeIsAdoptedAtOnce(t *testing.T) {
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			way.save(m, 0)
			m.watch()
			for n := 1; n <= 5; n++ {
				way.save(m, n)
				equal(t, way.atOnce, versionOf(m.look()) == n)
				must(t, m.Snapshot().ConfigErr)
				equal(t, n, versionOf(m.settle()))
			}
		})
	}
}

func TestEveryWayOfSavingWakesTheReader(t *testing.T) {
	t.Parallel()
	machines := map[string]*machine{}
	for name, way := range ways {
		machines[name] = newMachine(t)
		way.save(machines[name], 0)
		machines[name].run()
	}
	for n := 1; n <= 2; n++ {
		for name, m := range machines {
			ways[name].save(m, n)
		}
		for name, m := range machines {
			m.await(name, func(s *Snapshot) bool { return versionOf(s) == n })
		}
	}
}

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

func TestIdenticalBytesGiveNoSnapshot(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "featureFiles: features")
	m.write("etc/features/a", "a=1")
	m.watch()
	before := m.Snapshot()
	m.put("etc/muster.yaml", version(1)+"featureFiles: features")
	m.write("etc/features/a", "a=1")
	m.look()
	m.readFiles(t.Context(), true)
	m.readHost(t.Context())
	equal(t, true, m.settle() == before)
}

func TestABrokenConfigKeepsTheLastGoodOneAndItsSources(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "inventory: i.csv")
	m.write("etc/i.csv", "host,rack\nn1,r1")
	m.watch()
	good := m.Snapshot().Config
	for text, want := range map[string]string{
		"": "apiVersion is missing", header + "lables:": "lables", header + strings.Repeat("#", 1<<20): "1 MiB",
	} {
		m.put("etc/muster.yaml", text)
		m.look()
		s := m.settle()
		equal(t, true, s.Config == good && strings.Contains(fmt.Sprint(s.ConfigErr), want))
	}
	must(t, os.Remove(m.flags.Config))
	m.look()
	equal(t, true, errors.Is(m.settle().ConfigErr, os.ErrNotExist))
	m.put("etc/i.csv", "host,rack\nn1,r2")
	equal(t, "r2", m.look().Facts.Value("inventory-rack"))
	m.put("etc/muster.yaml", version(2))
	must(t, m.look().ConfigErr)
	equal(t, "", m.Snapshot().Facts.Value("inventory-rack"))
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

func TestEachSourceIsFollowedFromBeforeItExists(t *testing.T) {
	for name, tc := range map[string]struct{ config, attributes, file, prefix, fact string }{
		"inventory":           {"inventory: ../a/b/i.csv", "", "a/b/i.csv", "host,rack\nN1,", "inventory-rack"},
		"feature file":        {"featureFiles: ../a/b", "", "a/b/f", "rack=", "feature-rack"},
		"attribute file":      {"", "a/b/attributes", "a/b/attributes", "rack:", "attribute-rack"},
		"attribute directory": {"", "a/b", "a/b/rack", "", "attribute-rack"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.configure(header + tc.config)
			if tc.attributes != "" {
				m.flags.Attributes = "file://" + m.path(tc.attributes)
			}
			m.watch()
			if _, _, doubt := m.Snapshot().Facts.Lookup(tc.fact); doubt == "" {
				t.Error("a missing file is taken for an answer")
			}
			values := func() []string { return []string{m.look().Facts.Value(tc.fact), m.settle().Facts.Value(tc.fact)} }
			m.write(tc.file, tc.prefix+"r1")
			equal(t, []string{"", "r1"}, values())
			m.write(tc.file, tc.prefix+"r2")
			equal(t, []string{"r1", "r2"}, values())
			m.put(tc.file, tc.prefix+"r3")
			equal(t, []string{"r3", "r3"}, values())

			whole := m.Snapshot()
			for _, path := range []string{tc.file, "a"} {
				must(t, os.RemoveAll(m.path(path)))
				m.look()
				m.write(tc.file, "")
				m.look()
				m.write(tc.file, tc.prefix+"r3")
				m.look()
				equal(t, true, m.settle() == whole)
			}
			must(t, os.Remove(m.path(tc.file)))
			equal(t, []string{"r3", ""}, values())
		})
	}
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

func TestANewConfigDoesNotSeeStaleHostFacts(t *testing.T) {
	const fact = "system-os_release.ID"
	m := newMachine(t)
	m.configure(header)
	m.write("host/etc/os-release", "ID=old")
	m.watch()
	m.write("host/etc/os-release", "ID=new")
	m.put("etc/muster.yaml", header+"publish: "+fact)
	equal(t, "new", m.look().Facts.Value(fact))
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
