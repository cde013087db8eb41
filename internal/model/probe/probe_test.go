package probe

import (
	"context"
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
	"k8s.io/apimachinery/pkg/util/wait"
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

// wantRun runs a probe once, and checks its state and a part of its message.
func wantRun(t *testing.T, probe Polled, state State, message string) {
	t.Helper()
	wantRunOn(t, Host{}, probe, state, message)
}

func wantRunOn(t *testing.T, host Host, probe Polled, state State, message string) {
	t.Helper()
	if got := probe.Run(t.Context(), host); got.State != state || !strings.Contains(got.Message, message) {
		t.Errorf("%+v is %s: %q; want %s: %q", probe, got.State, got.Message, state, message)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 2*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		t.Fatalf("never happened: %s", what)
	}
}

func sh(script string, args ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, args...)
}

func TestExec(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "@unused")
	wantRun(t, Exec{Command: []string{"echo", "$HOME;"}}, Passing, "$HOME;")
	wantRun(t, Exec{Command: sh("echo out; echo err >&2; exit 2")}, Failing, "out\nerr")
	wantRun(t, Exec{Command: sh("exit 3")}, Failing, "exit status 3")
	wantRun(t, Exec{Command: sh("cat; echo ${NOTIFY_SOCKET-unset}")}, Passing, "unset")
}

func TestACommandThatCannotBeRunIsUnknown(t *testing.T) {
	text := filepath.Join(t.TempDir(), "text")
	must(t, os.WriteFile(text, nil, 0o644))
	wantRun(t, Exec{Command: []string{text + "-missing"}}, Unknown, "no such file")
	wantRun(t, Exec{Command: []string{"no-such-program"}}, Unknown, "not found")
	wantRun(t, Exec{Command: []string{text}}, Unknown, "permission denied")
	wantRun(t, Exec{Command: sh("no-such-program")}, Unknown, "not found")
	wantRun(t, Exec{Command: sh(text)}, Unknown, "denied")
}

func TestControlCharactersAreEscaped(t *testing.T) {
	wantRun(t, Exec{Command: sh(`printf '\033[31mred\a\r\nnext\rover\0\302\233\n'`)}, Passing, `\x1b[31mred\a`+"\n"+`next\rover\x00\u009b`)
	equal(t, "ab", Clean("ab\x1b", 5))
	equal(t, `left\u202eright`, Clean("left\u202eright", 80))
}

func TestAPluginMayHaveALongerMessage(t *testing.T) {
	long := sh("printf %05000d 1")
	equal(t, 2000, len(Plugin{Command: long, MaxOutput: 2000}.Run(t.Context(), Host{}).Message))
	equal(t, MaxPluginOutput, len(Plugin{Command: long, MaxOutput: 1 << 30}.Run(t.Context(), Host{}).Message))
}

func TestPluginExitCodes(t *testing.T) {
	for script, want := range map[string]Outcome{
		"echo fine":                      {Passing, "fine"},
		"echo bad; echo err >&2; exit 1": {Failing, "bad"},
		"echo ééééééé; exit 1":           {Failing, "éééé"},
		"echo unsure; exit 2":            {Unknown, "unsure"},
		"exit 127":                       {Unknown, "exit status 127"},
		"kill -KILL $$":                  {Unknown, "signal: killed"},
	} {
		got := Plugin{Command: sh(script), MaxOutput: 9}.Run(t.Context(), Host{})
		if got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
	wantRun(t, Plugin{Command: []string{filepath.Join(t.TempDir(), "missing")}, MaxOutput: 80}, Unknown, "no such file")
}

func TestOutputIsBoundedAndCutBetweenCharacters(t *testing.T) {
	for _, lead := range []string{"", "x", "xx", "xxx", "\n\n\n\n\n", "          "} {
		path := filepath.Join(t.TempDir(), "output")
		text := lead + strings.Repeat("🔥", 100_000) // more than a pipe holds
		must(t, os.WriteFile(path, []byte(text), 0o644))
		got := Exec{Command: []string{"cat", path}}.Run(t.Context(), Host{})
		if n := len(got.Message); got.State != Passing || n > MaxMessage || n <= MaxMessage-utf8.UTFMax ||
			!utf8.ValidString(got.Message) || !strings.HasPrefix(strings.TrimSpace(text), got.Message) {
			t.Errorf("after %q: %s, %d bytes: %q", lead, got.State, n, got.Message)
		}
	}
	wantRun(t, Exec{Command: sh(`printf 'a\377b'`)}, Passing, "a\uFFFDb")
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

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	equal(t, Failing, HTTP{URL: plain.URL + "/hang"}.Run(ctx, Host{}).State)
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
	wantRun(t, File{Path: path, MaxAge: 3 * time.Hour}, Passing, "exists")
	wantRun(t, File{Path: path, MaxAge: time.Hour}, Failing, "is older than 1h")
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
