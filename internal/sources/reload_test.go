package sources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/facts"
)

const (
	header = "apiVersion: muster.internal/v1\n"
	// patience is short of rereadEvery, so that only an event can meet it.
	patience = 20 * time.Second
)

// version is a config that can be told from others by versionOf.
func version(n int) string { return fmt.Sprintf("%sattributes: {version: %d}\n", header, n) }

func versionOf(s *Snapshot) int {
	n, _ := strconv.Atoi(s.Config.Attributes["attribute-version"].Value)
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// A machine is a directory of files, and a Reader of them.
type machine struct {
	*Reader
	t      *testing.T
	dir    string
	flags  config.Flags
	reload chan os.Signal
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, dir: t.TempDir(), reload: make(chan os.Signal, 1)}
	m.flags = config.Flags{Config: m.path("etc/muster.yaml"), AttributePrefix: config.DefaultAttributePrefix}
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) write(name, text string) {
	m.t.Helper()
	must(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	must(m.t, os.WriteFile(m.path(name), []byte(text), 0o644))
}

func (m *machine) configure(text string) { m.write("etc/muster.yaml", text) }

func (m *machine) rename(from, to string) { must(m.t, os.Rename(m.path(from), m.path(to))) }

// open dates the files back first, so that no timer for them to settle can
// stand in for an event.
func (m *machine) open() {
	m.t.Helper()
	must(m.t, filepath.Walk(m.dir, func(path string, _ os.FileInfo, err error) error {
		return errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}))
	var err error
	m.Reader, err = Open(m.t.Context(), m.flags, m.path("host"), "n1")
	must(m.t, err)
}

// run returns once the Reader is watching.
func (m *machine) run() {
	m.t.Helper()
	m.open()
	first := m.Snapshot()
	var running sync.WaitGroup
	running.Go(func() { m.Run(m.t.Context(), m.reload) })
	m.t.Cleanup(running.Wait)
	m.await("the first read", func(s *Snapshot) bool { return s != first })
}

func (m *machine) await(what string, done func(*Snapshot) bool) *Snapshot {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	for {
		s := m.Snapshot()
		if done(s) {
			return s
		}
		select {
		case <-s.Outdated():
		case <-ctx.Done():
			m.t.Fatalf("never saw %s; the config is version %d, with the error %v", what, versionOf(s), s.ConfigErr)
		}
	}
}

func (m *machine) awaitVersion(n int) *Snapshot {
	m.t.Helper()
	return m.await(fmt.Sprint("version ", n), func(s *Snapshot) bool { return s.ConfigErr == nil && versionOf(s) == n })
}

func (m *machine) awaitFact(name, value string) {
	m.t.Helper()
	m.await(name+"="+value, func(s *Snapshot) bool { return s.Facts.Value(name) == value })
}

func (m *machine) awaitBroken() *Snapshot {
	m.t.Helper()
	return m.await("a broken config", func(s *Snapshot) bool { return s.ConfigErr != nil })
}

// mount updates a directory in the steps that the kubelet takes for a ConfigMap.
func (m *machine) mount(dir string, n int, name, text string) {
	m.t.Helper()
	m.write(fmt.Sprintf("%s/..%d/%s", dir, n, name), text)
	must(m.t, os.Symlink(fmt.Sprint("..", n), m.path(dir+"/..data_tmp")))
	m.rename(dir+"/..data_tmp", dir+"/..data")
	if n == 0 {
		must(m.t, os.Symlink("..data/"+name, m.path(dir+"/"+name)))
	}
	must(m.t, os.RemoveAll(m.path(fmt.Sprintf("%s/..%d", dir, n-1))))
}

func TestEveryWayOfSavingIsSeenEveryTime(t *testing.T) {
	for name, save := range map[string]func(m *machine, n int){
		"in place": func(m *machine, n int) { m.configure(version(n)) },
		"renamed over": func(m *machine, n int) {
			m.write("etc/.new", version(n))
			m.rename("etc/.new", "etc/muster.yaml")
		},
		"moved aside first": func(m *machine, n int) {
			if n > 0 {
				m.rename("etc/muster.yaml", "etc/muster.yaml~")
			}
			m.configure(version(n))
		},
		"ConfigMap": func(m *machine, n int) { m.mount("etc", n, "muster.yaml", version(n)) },
		"directory replaced": func(m *machine, n int) {
			must(m.t, os.RemoveAll(m.path("etc")))
			m.configure(version(n))
		},
		"directory swapped": func(m *machine, n int) {
			if m.write("new/muster.yaml", version(n)); n > 0 {
				m.rename("etc", fmt.Sprint("old", n))
			}
			m.rename("new", "etc")
		},
		"behind a symlink": func(m *machine, n int) {
			if m.write("real/muster.yaml", version(n)); n == 0 {
				must(m.t, os.Symlink(m.path("real"), m.path("etc")))
			}
		},
		"by another name, as with a bind mount": func(m *machine, n int) {
			if m.write("real/muster.yaml", version(n)); n == 0 {
				must(m.t, os.Mkdir(m.path("etc"), 0o755))
				must(m.t, os.Link(m.path("real/muster.yaml"), m.flags.Config))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			save(m, 0)
			m.run()
			for n := 1; n <= 5; n++ {
				save(m, n)
				m.awaitVersion(n)
			}
			// With no timer left, this one can only come as an event.
			m.await("a settled config", func(s *Snapshot) bool { return !s.ConfigSettling })
			save(m, 6)
			m.awaitVersion(6)
		})
	}
}

func TestTheLastWriteOfABurstIsSeen(t *testing.T) {
	m := newMachine(t)
	m.configure(version(0))
	m.run()
	for n := 100; n < 1000; n++ { // all of one size
		if m.configure(version(n)); n%100 == 99 {
			m.awaitVersion(n)
		}
	}
}

func TestIdenticalBytesChangeNothing(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "featureFiles: features")
	m.write("etc/features/a", "a=1")
	m.run()
	before := m.Snapshot()
	m.write("new", version(1)+"featureFiles: features")
	m.rename("new", "etc/muster.yaml")
	m.write("new", "a=1")
	m.rename("new", "etc/features/a")
	m.write("etc/features/b", "b=1")
	m.awaitFact("feature-b", "1")
	if after := m.Snapshot(); after.Config != before.Config || after.ConfigSettling || after.Facts["feature/a"].Settling {
		t.Errorf("a reload, or a wait to settle: %+v", after)
	}
}

func TestABrokenConfigKeepsTheLastGoodOneAndItsSources(t *testing.T) {
	m := newMachine(t)
	m.configure(version(1) + "inventory: i.csv")
	m.write("etc/i.csv", "host,rack\nn1,r1")
	m.run()
	good := m.Snapshot().Config
	for text, want := range map[string]string{
		"": "apiVersion is missing", header + "lables:": "lables", header + strings.Repeat("#", 1<<20): "1 MiB",
	} {
		m.write("new", text)
		m.rename("new", "etc/muster.yaml")
		s := m.await(want, func(s *Snapshot) bool { return strings.Contains(fmt.Sprint(s.ConfigErr), want) })
		equal(t, true, s.Config == good && !s.ConfigSettling)
	}
	must(t, os.Remove(m.flags.Config))
	m.await("a missing config", func(s *Snapshot) bool { return errors.Is(s.ConfigErr, os.ErrNotExist) })
	m.write("etc/i.csv", "host,rack\nn1,r2")
	m.awaitFact("inventory-rack", "r2")
	m.configure(version(2))
	equal(t, "", m.awaitVersion(2).Facts.Value("inventory-rack"))
}

func TestAPluginFileThatArrivesAfterItsConfigIsSeen(t *testing.T) {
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
			if m.configure(header + tc.config); tc.attributes != "" {
				m.flags.Attributes = "file://" + m.path(tc.attributes)
			}
			m.run()
			if _, _, doubt := m.Snapshot().Facts.Lookup(tc.fact); doubt == "" {
				t.Error("a missing file is taken for an answer")
			}
			for _, rack := range []string{"r1", "r2", "r3"} {
				m.write(tc.file, tc.prefix+rack)
				m.awaitFact(tc.fact, rack)
			}
			must(t, os.Remove(m.path(tc.file)))
			m.awaitFact(tc.fact, "")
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
	m.write("etc/i.csv", "host\nn1\nn1")
	m.write("host/etc/machine-id", "abc\n")
	m.flags.Attributes = "rack:r1"
	m.open()
	s := m.Snapshot()
	equal(t, []string{"abc", "r1"}, []string{s.Facts.Value("host-machine_id"), s.Facts.Value("attribute-rack")})
	equal(t, true, strings.Contains(fmt.Sprint(s.Invalid()), "appears twice"))
	equal(t, nil, s.Invalid(facts.Feature))

	m.configure("")
	if _, err := Open(t.Context(), m.flags, m.path("host"), "n1"); err == nil {
		t.Error("an empty config opened")
	}
}
