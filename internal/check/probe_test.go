package check

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

const patience = 30 * time.Second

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

func once(t *testing.T, probe Probe, timeout time.Duration) Result {
	r := NewRunner(func(string, Result) {})
	r.Once(t.Context(), []Spec{{Name: "a", Probe: probe, Timeout: timeout, FailureThreshold: 3, SuccessThreshold: 2}})
	return r.Results()["a"]
}

// wantRun runs a probe once, and checks its state and a part of its message.
func wantRun(t *testing.T, probe Probe, state State, message string) {
	t.Helper()
	if got := once(t, probe, patience); got.State != state || !strings.Contains(got.Message, message) {
		t.Errorf("%+v is %s: %q; want %s: %q", probe, got.State, got.Message, state, message)
	}
}

func sh(script string, args ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, args...)
}

func TestExec(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "@unused")
	wantRun(t, Exec{[]string{"echo", "$HOME;"}}, Passing, "$HOME;")
	wantRun(t, Exec{sh("echo out; echo err >&2; exit 2")}, Failing, "out\nerr")
	wantRun(t, Exec{sh("exit 3")}, Failing, "exit status 3")
	wantRun(t, Exec{sh("cat; echo ${NOTIFY_SOCKET-unset}")}, Passing, "unset")
	wantRun(t, Exec{[]string{filepath.Join(t.TempDir(), "missing")}}, Failing, "no such file")
}

func TestPluginExitCodes(t *testing.T) {
	for script, want := range map[string]run{
		"echo fine":                      {Passing, "fine"},
		"echo bad; echo err >&2; exit 1": {Failing, "bad"},
		"echo ééééééé; exit 1":           {Failing, "éééé"},
		"echo unsure; exit 2":            {Unknown, "unsure"},
		"exit 127":                       {Unknown, "exit status 127"},
		"kill -KILL $$":                  {Unknown, "signal: killed"},
	} {
		got := once(t, Plugin{sh(script), 9}, patience)
		if (run{got.State, got.Message}) != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
	wantRun(t, Plugin{[]string{filepath.Join(t.TempDir(), "missing")}, 80}, Unknown, "no such file")
	equal(t, Unknown, once(t, Plugin{[]string{"sleep", "600"}, 80}, 20*time.Millisecond).State)
}

func TestOutputIsBoundedAndCutBetweenCharacters(t *testing.T) {
	for _, lead := range []string{"", "x", "xx", "xxx", "\n\n\n\n\n", "          "} {
		path := filepath.Join(t.TempDir(), "output")
		text := lead + strings.Repeat("🔥", 100_000) // more than a pipe holds
		must(t, os.WriteFile(path, []byte(text), 0o644))
		got := once(t, Exec{[]string{"cat", path}}, patience)
		if n := len(got.Message); got.State != Passing || n > maxOutput || n <= maxOutput-utf8.UTFMax ||
			!utf8.ValidString(got.Message) || !strings.HasPrefix(strings.TrimSpace(text), got.Message) {
			t.Errorf("after %q: %s, %d bytes: %q", lead, got.State, n, got.Message)
		}
	}
	wantRun(t, Exec{sh(`printf 'a\377b'`)}, Passing, "a\uFFFDb")
}

func TestHTTP(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Location", "/500")
		w.WriteHeader(status)
		fmt.Fprint(w, "the body")
	})
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()

	wantRun(t, HTTP{URL: plain.URL + "/200"}, Passing, "HTTP 200 OK")
	wantRun(t, HTTP{URL: plain.URL + "/302"}, Passing, "HTTP 302")
	wantRun(t, HTTP{URL: plain.URL + "/400"}, Failing, "HTTP 400")
	wantRun(t, HTTP{URL: plain.URL + "/503"}, Failing, "HTTP 503 Service Unavailable: the body")
	wantRun(t, HTTP{URL: secure.URL + "/200"}, Failing, "certificate")
	wantRun(t, HTTP{URL: secure.URL + "/200", Insecure: true}, Passing, "HTTP 200")
	equal(t, "timed out after 20ms", once(t, HTTP{URL: plain.URL + "/hang"}, 20*time.Millisecond).Message)
}

func TestTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	wantRun(t, TCP{listener.Addr().String()}, Passing, "connected to 127.0.0.1:")

	// The near end of a connection is a port that is ours and that nothing listens on.
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer conn.Close()
	wantRun(t, TCP{conn.LocalAddr().String()}, Failing, "refused")
}

func TestFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "up")
	wantRun(t, File{Path: path}, Failing, "no such file")
	must(t, os.WriteFile(path, nil, 0o644))
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	wantRun(t, File{Path: path}, Passing, "exists")
	wantRun(t, File{path, 3 * time.Hour}, Passing, "exists")
	wantRun(t, File{path, time.Hour}, Failing, "is older than 1h")
}

func TestDiskFree(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "used"), make([]byte, 1<<16), 0o644))
	wantRun(t, DiskFree{Path: dir, Bytes: 1024}, Passing, "GiB free")
	wantRun(t, DiskFree{Path: dir, Percent: 1e-9}, Passing, "GiB free")
	wantRun(t, DiskFree{Path: dir, Bytes: 1<<63 - 1}, Failing, "GiB free")
	wantRun(t, DiskFree{Path: dir, Percent: 100}, Failing, "GiB free")
	wantRun(t, DiskFree{Path: filepath.Join(dir, "missing"), Bytes: 1024}, Failing, "no such file")
}
