package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/stall"
)

const name = "etc/muster.yaml"

func textOf(n int) string { return fmt.Sprint("version ", n) }

// A machine is a directory of files, and an Input of them.
type machine struct {
	t   *testing.T
	dir string
	in  *Input
}

func newMachine(t *testing.T) *machine {
	return &machine{t: t, dir: t.TempDir(), in: NewWatcher(t.Context()).NewInput(t.Context())}
}

// deaf runs a test with no events, on a fake clock that starts at the real time.
func deaf(t *testing.T, test func(t *testing.T, m *machine)) {
	later := time.Now().Add(time.Hour)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(later))
		w := &Watcher{settleTime: SettleTime, listeners: map[*alarm]map[dirEntry]bool{}, watches: map[int]bool{}}
		test(t, &machine{t: t, dir: t.TempDir(), in: w.NewInput(t.Context())})
	})
}

// read returns a file's text as a new run of a parser would see it.
func (m *machine) read(name string) string {
	clear(m.in.opened)
	m.in.err = nil
	text, err := fs.ReadFile(m.in, m.path(name))
	switch {
	case errors.Is(m.in.Err(), ErrSettling):
		return "settling"
	case errors.Is(err, fs.ErrNotExist):
		return "missing"
	}
	must(m.t, err)
	return string(text)
}

// settle makes it as if SettleTime had passed since each file was last seen.
func (m *machine) settle() {
	for _, state := range m.in.files {
		state.wholeAt = state.wholeAt.Add(-SettleTime)
	}
}

func (m *machine) list(dir string) (names []string) {
	entries, err := fs.ReadDir(m.in, m.path(dir))
	must(m.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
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

func (m *machine) rename(from, to string) { must(m.t, os.Rename(m.path(from), m.path(to))) }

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

// A way of saving a file, and whether it is adopted at once.
var ways = map[string]struct {
	atOnce bool
	save   func(m *machine, n int)
}{
	"renamed from elsewhere": {true, func(m *machine, n int) { m.put(name, textOf(n)) }},
	"renamed from beside it": {true, func(m *machine, n int) {
		m.write("etc/.new", textOf(n))
		m.rename("etc/.new", name)
	}},
	"ConfigMap": {true, func(m *machine, n int) { m.mount("etc", n, "muster.yaml", textOf(n)) }},
	"symlink switched": {true, func(m *machine, n int) {
		m.write(fmt.Sprint(n, "/muster.yaml"), textOf(n))
		must(m.t, os.Symlink(fmt.Sprint(n), m.path("link")))
		m.rename("link", "etc")
	}},
	"in place": {false, func(m *machine, n int) { m.write(name, textOf(n)) }},
	"unlinked first": {false, func(m *machine, n int) {
		must(m.t, os.RemoveAll(m.path(name)))
		m.write(name, textOf(n))
	}},
	"moved aside first": {false, func(m *machine, n int) {
		if n > 0 {
			m.rename(name, "etc/muster.yaml~")
		}
		m.write(name, textOf(n))
	}},
	"renamed and then written": {false, func(m *machine, n int) {
		m.put(name, textOf(99))
		m.write(name, textOf(n))
	}},
	"directory made anew": {false, func(m *machine, n int) {
		must(m.t, os.RemoveAll(m.path("etc")))
		m.write(name, textOf(n))
	}},
	"behind a symlink": {false, func(m *machine, n int) {
		m.write("real/muster.yaml", textOf(n))
		if n == 0 {
			must(m.t, os.Symlink(m.path("real"), m.path("etc")))
		}
	}},
	"by another name, as with a bind mount": {false, func(m *machine, n int) {
		m.write("real/muster.yaml", textOf(n))
		if n == 0 {
			must(m.t, os.Mkdir(m.path("etc"), 0o755))
			must(m.t, os.Link(m.path("real/muster.yaml"), m.path(name)))
		}
	}},
}

func TestOnlyAFileThatArrivesWholeIsReadAtOnce(t *testing.T) {
	for how, way := range ways {
		t.Run(how, func(t *testing.T) {
			m := newMachine(t)
			for n := range 5 {
				way.save(m, n)
				if got := m.read(name); n > 0 {
					equal(t, map[bool]string{true: textOf(n), false: "settling"}[way.atOnce], got)
				}
				m.settle()
				equal(t, textOf(n), m.read(name))
			}
		})
	}
}

func TestEveryWayOfSavingEndsTheWait(t *testing.T) {
	// That is short of pollEvery, so only an event can meet it.
	ctx, cancel := context.WithTimeout(t.Context(), pollEvery/2)
	defer cancel()
	w := NewWatcher(ctx)
	var all sync.WaitGroup
	for how, way := range ways {
		m := &machine{t: t, dir: t.TempDir(), in: w.NewInput(ctx)}
		texts := make(chan string)
		go func() {
			defer close(texts)
			for ok := true; ok; ok = m.in.Wait() {
				text, _ := fs.ReadFile(m.in, m.path(name))
				select {
				case texts <- string(text):
				case <-ctx.Done():
				}
			}
		}()
		all.Go(func() {
			<-texts
			for n := range 2 {
				way.save(m, n)
				for text, ok := "", true; text != textOf(n); text, ok = <-texts {
					if !ok {
						t.Errorf("%s: version %d was never read", how, n)
						return
					}
				}
			}
		})
	}
	all.Wait()
}

func TestAnEmptyOrRemovedFileWaitsHoweverItCame(t *testing.T) {
	m := newMachine(t)
	equal(t, "missing", m.read("f"))
	m.put("f", "a")
	equal(t, "a", m.read("f"))
	m.put("f", "")
	equal(t, "settling", m.read("f"))
	m.settle()
	equal(t, "", m.read("f"))
	must(t, os.Remove(m.path("f")))
	equal(t, "settling", m.read("f"))
	m.settle()
	equal(t, "missing", m.read("f"))
}

func TestANewlyNamedFileThatWasJustRenamedIsReadAtOnce(t *testing.T) {
	m := newMachine(t)
	m.read("config")
	m.put("renamed", "a")
	m.write("written", "b")
	equal(t, []string{"a", "settling"}, []string{m.read("renamed"), m.read("written")})
}

func TestADirectoryListsARemovedFileUntilThatHasSettled(t *testing.T) {
	m := newMachine(t)
	m.put("d/a", "a")
	m.put("d/b", "b")
	m.read("d/a")
	_, _ = fs.Stat(m.in, m.path("d"))
	m.settle()
	must(t, os.Remove(m.path("d/a")))
	clear(m.in.opened)
	equal(t, []string{"a", "b"}, m.list("d"))
	m.settle()
	equal(t, []string{"b"}, m.list("d"))
}

func TestAConfigMapIsWholeWhenItsNamesAreInPlace(t *testing.T) {
	m := newMachine(t)
	m.mount("d", 0, "a", "0")
	equal(t, "0", m.read("d/a"))
	m.mount("d", 1, "b", "1")
	equal(t, []string{"settling", "settling"}, []string{m.read("d/a"), m.read("d/b")})
	must(t, errors.Join(os.Symlink("..data/b", m.path("d/b")), os.Remove(m.path("d/a"))))
	equal(t, []string{"missing", "1"}, []string{m.read("d/a"), m.read("d/b")})
}

func TestAFileThatChangesWhileItIsReadFails(t *testing.T) {
	m := newMachine(t)
	m.read("f")
	m.put("f", "first")
	m.read("f")
	f, err := m.in.Open(m.path("f"))
	must(t, err)
	defer f.Close()
	m.write("f", "sec")
	_, err = io.ReadAll(f)
	equal(t, true, errors.Is(err, ErrSettling))
}

func TestAFileSettlesOnceItHasReadTheSameForTwoSeconds(t *testing.T) {
	deaf(t, func(t *testing.T, m *machine) {
		m.in.IgnoreComments = true
		m.write("f", "old")
		equal(t, "old", m.read("f"))
		for _, text := range []string{"ne", "# 1\nnew", "# 22\nnew"} {
			m.write("f", text)
			equal(t, "settling", m.read("f"))
			time.Sleep(SettleTime/2 - time.Millisecond)
		}
		start := time.Now()
		equal(t, true, m.in.Wait())
		equal(t, 2*time.Millisecond, time.Since(start))
		equal(t, "# 22\nnew", m.read("f"))
	})
}

func TestAtTheStartAFileIsAsOldAsItLooks(t *testing.T) {
	for age, wait := range map[time.Duration]time.Duration{time.Second: time.Second, 0: SettleTime, -time.Hour: SettleTime} {
		deaf(t, func(t *testing.T, m *machine) {
			start := time.Now()
			m.write("f", "text")
			must(t, os.Chtimes(m.path("f"), time.Time{}, start.Add(-age)))
			equal(t, "settling", m.read("f"))
			m.in.Wait()
			equal(t, wait, time.Since(start))
		})
	}
}

func TestWhatEndsTheWaitWithNoEvent(t *testing.T) {
	for why, tc := range map[string]struct {
		after time.Duration
		cause func(m *machine)
	}{
		"an expiry": {3*pollEvery + time.Second, func(m *machine) { m.in.ExpireAt(time.Now().Add(3*pollEvery + time.Second)) }},
		"a reload":  {0, func(m *machine) { m.in.watcher.Reload() }},
		"an edit": {pollEvery, func(m *machine) {
			time.AfterFunc(time.Second, func() { m.write("f", "another") })
		}},
		"a read that failed": {pollEvery, func(m *machine) {
			_, _ = guarded(m.in, m.path("f"), func() (int, error) { return 0, syscall.EMFILE })
		}},
	} {
		t.Run(why, func(t *testing.T) {
			deaf(t, func(t *testing.T, m *machine) {
				start := time.Now()
				m.write("f", "text")
				m.read("f")
				tc.cause(m)
				equal(t, true, m.in.Wait())
				equal(t, tc.after, time.Since(start))
			})
		})
	}
}

func TestADeadDiskIsWaitedForOnceAndRecovers(t *testing.T) {
	deaf(t, func(t *testing.T, m *machine) {
		m.write("dead", "a")
		m.write("healthy", "b")
		m.read("dead")
		start, release := time.Now(), make(chan struct{})
		_, _ = guarded(m.in, m.path("dead"), func() (int, error) { <-release; return 0, nil })
		for range 3 {
			_, err := fs.ReadFile(m.in, m.path("dead"))
			equal(t, true, errors.Is(err, stall.ErrStuck) && errors.Is(m.in.Err(), stall.ErrStuck))
		}
		equal(t, "b", m.read("healthy"))
		equal(t, stall.Timeout, time.Since(start))
		close(release)
		synctest.Wait()
		equal(t, "a", m.read("dead"))
	})
}

func TestTheZeroWatcherNeverWaits(t *testing.T) {
	m := &machine{t: t, dir: t.TempDir(), in: new(Watcher).NewInput(t.Context())}
	m.write("f", "half")
	equal(t, "half", m.read("f"))
}
