package prober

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

	"github.com/muster/muster/internal/model/probe"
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
func wantRun(t *testing.T, p Prober, state probe.State, message string) {
	t.Helper()
	wantRunOn(t, Host{}, p, state, message)
}

func wantRunOn(t *testing.T, host Host, p Prober, state probe.State, message string) {
	t.Helper()
	if got := p.Run(t.Context(), host); got.State != state || !strings.Contains(got.Message, message) {
		t.Errorf("%+v is %s: %q; want %s: %q", p, got.State, got.Message, state, message)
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
	wantRun(t, execProber{Command: []string{"echo", "$HOME;"}}, probe.Passing, "$HOME;")
	wantRun(t, execProber{Command: sh("echo out; echo err >&2; exit 2")}, probe.Failing, "out\nerr")
	wantRun(t, execProber{Command: sh("exit 3")}, probe.Failing, "exit status 3")
	wantRun(t, execProber{Command: sh("cat; echo ${NOTIFY_SOCKET-unset}")}, probe.Passing, "unset")
}

func TestACommandThatCannotBeRunIsUnknown(t *testing.T) {
	text := filepath.Join(t.TempDir(), "text")
	must(t, os.WriteFile(text, nil, 0o644))
	wantRun(t, execProber{Command: []string{text + "-missing"}}, probe.Unknown, "no such file")
	wantRun(t, execProber{Command: []string{"no-such-program"}}, probe.Unknown, "not found")
	wantRun(t, execProber{Command: []string{text}}, probe.Unknown, "permission denied")
	wantRun(t, execProber{Command: sh("no-such-program")}, probe.Unknown, "not found")
	wantRun(t, execProber{Command: sh(text)}, probe.Unknown, "denied")
}

func TestControlCharactersAreEscaped(t *testing.T) {
	wantRun(t, execProber{Command: sh(`printf '\033[31mred\a\r\nnext\rover\0\302\233\n'`)}, probe.Passing, `\x1b[31mred\a`+"\n"+`next\rover\x00\u009b`)
	equal(t, "ab", probe.Clean("ab\x1b", 5))
	equal(t, `left\u202eright`, probe.Clean("left\u202eright", 80))
}

func TestAPluginMayHaveALongerMessage(t *testing.T) {
	long := sh("printf %05000d 1")
	equal(t, 2000, len(pluginProber{Command: long, MaxOutput: 2000}.Run(t.Context(), Host{}).Message))
	equal(t, probe.MaxPluginOutput, len(pluginProber{Command: long, MaxOutput: 1 << 30}.Run(t.Context(), Host{}).Message))
}

func TestPluginExitCodes(t *testing.T) {
	for script, want := range map[string]probe.Outcome{
		"echo fine":                      {State: probe.Passing, Message: "fine"},
		"echo bad; echo err >&2; exit 1": {State: probe.Failing, Message: "bad"},
		"echo ééééééé; exit 1":           {State: probe.Failing, Message: "éééé"},
		"echo unsure; exit 2":            {State: probe.Unknown, Message: "unsure"},
		"exit 127":                       {State: probe.Unknown, Message: "exit status 127"},
		"kill -KILL $$":                  {State: probe.Unknown, Message: "signal: killed"},
	} {
		got := pluginProber{Command: sh(script), MaxOutput: 9}.Run(t.Context(), Host{})
		if got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
	wantRun(t, pluginProber{Command: []string{filepath.Join(t.TempDir(), "missing")}, MaxOutput: 80}, probe.Unknown, "no such file")
}

func TestOutputIsBoundedAndCutBetweenCharacters(t *testing.T) {
	for _, lead := range []string{"", "x", "xx", "xxx", "\n\n\n\n\n", "          "} {
		path := filepath.Join(t.TempDir(), "output")
		text := lead + strings.Repeat("🔥", 100_000) // more than a pipe holds
		must(t, os.WriteFile(path, []byte(text), 0o644))
		got := execProber{Command: []string{"cat", path}}.Run(t.Context(), Host{})
		if n := len(got.Message); got.State != probe.Passing || n > probe.MaxMessage || n <= probe.MaxMessage-utf8.UTFMax ||
			!utf8.ValidString(got.Message) || !strings.HasPrefix(strings.TrimSpace(text), got.Message) {
			t.Errorf("after %q: %s, %d bytes: %q", lead, got.State, n, got.Message)
		}
	}
	wantRun(t, execProber{Command: sh(`printf 'a\377b'`)}, probe.Passing, "a\uFFFDb")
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

	wantRun(t, httpProber{URL: plain.URL + "/200"}, probe.Passing, "HTTP 200 OK")
	wantRun(t, httpProber{URL: plain.URL + "/302"}, probe.Passing, "HTTP 302")
	wantRun(t, httpProber{URL: plain.URL + "/400"}, probe.Failing, "HTTP 400")
	wantRun(t, httpProber{URL: plain.URL + "/503"}, probe.Failing, "HTTP 503 Service Unavailable: the body")
	wantRun(t, httpProber{URL: secure.URL + "/200"}, probe.Failing, "certificate")
	wantRun(t, httpProber{URL: secure.URL + "/200", Insecure: true}, probe.Passing, "HTTP 200")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	equal(t, probe.Failing, httpProber{URL: plain.URL + "/hang"}.Run(ctx, Host{}).State)
}

func TestAURLsUserAndQueryReachTheServerAndNoMessage(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch r.URL.Path {
		case "/ok":
			if user+password+r.URL.RawQuery != "SECRET1SECRET2token=SECRET3" {
				w.WriteHeader(http.StatusForbidden)
			}
		case "/page":
			http.Error(w, user+password+r.URL.String(), http.StatusNotFound)
		case "/moved":
			w.Header().Set("Location", "%zz?"+r.URL.RawQuery)
			w.WriteHeader(http.StatusFound)
		default:
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, r.URL.Query().Get(r.URL.Path[1:]), "\r\n\r\n")
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"/ok": "HTTP 200", "/page": "HTTP 404", "/moved": "HTTP 302", "/token": "GET " + server.URL + "/token: ", "/%zz": "not valid",
	} {
		address := strings.Replace(server.URL, "//", "//SECRET1:SECRET2@", 1) + path + "?token=SECRET3#SECRET4"
		if got := (httpProber{URL: address}).Run(t.Context(), Host{}); !strings.Contains(got.Message, want) || strings.Contains(got.Message, "SECRET") {
			t.Errorf("%s: %q; want %q and no secret", path, got.Message, want)
		}
	}
}

func TestTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	wantRun(t, tcpProber{listener.Addr().String()}, probe.Passing, "connected to 127.0.0.1:")

	// The near end of a connection is a port that is ours and that nothing listens on.
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer conn.Close()
	wantRun(t, tcpProber{conn.LocalAddr().String()}, probe.Failing, "refused")
}

func TestFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "up")
	wantRun(t, fileProber{Path: path}, probe.Failing, "no such file")
	must(t, os.WriteFile(path, nil, 0o644))
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	wantRun(t, fileProber{Path: path}, probe.Passing, "exists")
	wantRun(t, fileProber{Path: path, MaxAge: 3 * time.Hour}, probe.Passing, "exists")
	wantRun(t, fileProber{Path: path, MaxAge: time.Hour}, probe.Failing, "is older than 1h")
}

func TestDiskFree(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "used"), make([]byte, 1<<16), 0o644))
	wantRun(t, diskFreeProber{Path: dir, Bytes: 1024}, probe.Passing, "GiB free")
	wantRun(t, diskFreeProber{Path: dir, Percent: 1e-9}, probe.Passing, "GiB free")
	wantRun(t, diskFreeProber{Path: dir, Bytes: 1<<63 - 1}, probe.Failing, "GiB free")
	wantRun(t, diskFreeProber{Path: dir, Percent: 100}, probe.Failing, "GiB free")
	wantRun(t, diskFreeProber{Path: filepath.Join(dir, "missing"), Bytes: 1024}, probe.Failing, "no such file")
}
