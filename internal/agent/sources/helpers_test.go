package sources

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/model/config"
)

const (
	header = "apiVersion: muster.internal/v1\n"
	// patience is short of a minute, so that only an event can meet it.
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

// put renames a file into place.
func (m *machine) put(name, text string) {
	m.t.Helper()
	m.write("new", text)
	must(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.rename("new", name)
}

func (m *machine) configure(text string) { m.write("etc/muster.yaml", text) }

func (m *machine) rename(from, to string) { must(m.t, os.Rename(m.path(from), m.path(to))) }

func (m *machine) open() {
	m.t.Helper()
	var err error
	m.Reader, err = Open(m.t.Context(), m.flags, m.path("host"), "n1")
	must(m.t, err)
}

// run starts a Reader on files that have long been as they are.
func (m *machine) run() {
	m.t.Helper()
	must(m.t, filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
	}))
	var err error
	m.Reader, err = OpenSettled(m.t.Context(), m.flags, m.path("host"), "n1")
	must(m.t, err)
	var running sync.WaitGroup
	running.Go(func() { m.Run(m.t.Context(), m.reload) })
	m.t.Cleanup(running.Wait)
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
