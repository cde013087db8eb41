package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/host/follow"
	"github.com/muster/muster/test/cluster"
)

// A Machine is a pretend host: a directory with its own root, config and
// credentials, which are an enrolled host's.
type Machine struct {
	Node
	Dir         string
	Credentials *rest.Config
	// Program, if set, is the binary that its agents run.
	Program string
	// Env is added to its agents' environment.
	Env []string
}

// Machine returns a host whose Node, if it gets one, has this name. config is
// its config without the apiVersion line; $DIR in it is the machine's directory.
func (r *Rig) Machine(name, config string) *Machine {
	r.T.Helper()
	m := &Machine{Node: r.Node(name), Dir: r.T.TempDir()}
	credentials, err := r.Host(r.T.Context(), name, time.Now(), time.Now().Add(24*time.Hour))
	Must(r.T, err)
	m.Use(credentials)
	m.Configure(config)
	// The last release holds keys for a while after its config has changed.
	Must(r.T, os.Chtimes(m.Path("config.yaml"), time.Time{}, time.Now().Add(-time.Hour)))
	for path, text := range map[string]string{
		"etc/machine-id":                 fmt.Sprintf("%032x\n", time.Now().UnixNano()),
		"etc/os-release":                 "ID=test\nPRETTY_NAME=\"Test Linux\"\n",
		"proc/sys/kernel/osrelease":      "6.1.0\n",
		"proc/sys/kernel/random/boot_id": "boot-1\n",
		"proc/meminfo":                   "MemTotal: 8388608 kB\nSwapTotal: 0 kB\n",
		"proc/cpuinfo":                   strings.Repeat("processor\t: 0\nvendor_id\t: GenuineIntel\nflags\t\t: avx2\n\n", 4),
	} {
		m.Write("root/"+path, text)
	}
	return m
}

// Path returns the full path of one of the machine's files.
func (m *Machine) Path(name string) string { return filepath.Join(m.Dir, name) }

// Write replaces one of the machine's files in one step.
func (m *Machine) Write(name, text string) {
	m.T.Helper()
	settled := time.Now().Add(-follow.SettleTime)
	Must(m.T, errors.Join(
		os.MkdirAll(filepath.Dir(m.Path(name)), 0o755),
		os.WriteFile(m.Path(".new"), []byte(text), 0o755),
		os.Rename(m.Path(".new"), m.Path(name)),
		// An agent that starts now would wait for what looks just written. inotify takes
		// a change to one time alone for a write.
		os.Chtimes(m.Path(name), settled, settled),
		os.Chtimes(filepath.Dir(m.Path(name)), settled, settled)))
}

// Remove deletes one of the machine's files or directories.
func (m *Machine) Remove(name string) {
	m.T.Helper()
	Must(m.T, os.RemoveAll(m.Path(name)))
}

// Configure replaces the config. Edits land at once unless it has the word
// "rollout:", for which a comment is enough.
func (m *Machine) Configure(config string) {
	m.T.Helper()
	if !strings.Contains(config, "rollout:") {
		config += "\nrollout: {maxNodes: 100%}"
	}
	m.Write("config.yaml", "apiVersion: muster.internal/v1\n"+strings.ReplaceAll(config, "$DIR", m.Dir)+"\n")
}

// Use replaces the credentials.
func (m *Machine) Use(credentials *rest.Config) {
	m.T.Helper()
	m.Credentials = credentials
	Must(m.T, cluster.WriteKubeconfig(m.Path("kubeconfig"), credentials))
}

// Args returns the arguments that run a command as this machine.
func (m *Machine) Args(command string, more ...string) []string {
	return append([]string{
		command, "--kubeconfig", m.Path("kubeconfig"), "--config", m.Path("config.yaml"), "--host-root", m.Path("root"), "--hostname-override", m.Name,
	}, more...)
}

// Do runs a command that takes the machine's flags, such as plan, to its end.
func (m *Machine) Do(command string, more ...string) Output {
	return m.Muster(m.Args(command, more...)...)
}

// An Agent is a running `muster run`.
type Agent struct {
	*cluster.Process
	*Rig
	Address string
}

// Spawn starts an agent, and waits only until it listens.
func (m *Machine) Spawn(more ...string) *Agent {
	m.T.Helper()
	cmd := cluster.Command(context.Background(), cmp.Or(m.Program, Binary), m.Args("run", append([]string{"--listen=127.0.0.1:0"}, more...)...)...)
	cmd.Env = Env(m.Env...)
	p, err := cluster.Spawn(cmd, m.Path(fmt.Sprintf("../log-%d", time.Now().UnixNano())))
	Must(m.T, err)
	m.T.Cleanup(func() {
		if p.Stop(os.Kill); m.T.Failed() {
			m.T.Logf("the log of %s:\n%s", m.Name, p.Tail())
		}
	})
	a := &Agent{Process: p, Rig: m.Rig}
	a.AwaitLog("Listening")
	_, rest, _ := strings.Cut(a.Log(), "127.0.0.1:")
	port, _, _ := strings.Cut(rest, `"`)
	a.Address = "127.0.0.1:" + port
	return a
}

// Start starts an agent, and waits until it has made the Node right.
func (m *Machine) Start(more ...string) *Agent {
	m.T.Helper()
	a := m.Spawn(more...)
	a.AwaitHTTP("/readyz", http.StatusOK)
	return a
}

// Stop ends the agent as its supervisor would.
func (a *Agent) Stop() {
	a.T.Helper()
	if a.Process.Stop(syscall.SIGTERM); !a.Cmd.ProcessState.Success() {
		a.T.Fatalf("the agent did not stop cleanly: %v", a.Cmd.ProcessState)
	}
}

// AwaitLog waits until the log has text.
func (a *Agent) AwaitLog(text string) {
	a.T.Helper()
	logged := func() bool { return strings.Contains(a.Log(), text) }
	_ = cluster.Poll(a.T.Context(), Patience, func() error {
		if a.Exited() || logged() {
			return nil
		}
		return errors.New("not yet")
	})
	if !logged() {
		a.T.Fatalf("the agent has not logged %q", text)
	}
}

// Get returns the status code, or 0, and the body of one of the agent's pages.
func (a *Agent) Get(path string) (int, string) {
	response, err := (&http.Client{Timeout: Patience}).Get("http://" + a.Address + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// AwaitHTTP waits until a page answers with code.
func (a *Agent) AwaitHTTP(path string, code int) {
	a.T.Helper()
	a.Eventually(func() error {
		if got, body := a.Get(path); got != code {
			return fmt.Errorf("%s answers %d %s, want %d", path, got, body, code)
		}
		return nil
	})
}

// Status returns what /status says.
func (a *Agent) Status() agent.Status {
	a.T.Helper()
	status, err := agent.Ask(a.T.Context(), a.Address)
	Must(a.T, err)
	return status
}

// Metric adds up the series of a metric that have all these labels, each written as name="value".
func (a *Agent) Metric(name string, labels ...string) (sum float64) {
	a.T.Helper()
	code, page := a.Get("/metrics")
	if code != http.StatusOK {
		a.T.Fatalf("/metrics answers %d %s", code, page)
	}
	for line := range strings.Lines(page) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			Must(a.T, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until [Agent.Metric] is want.
func (a *Agent) AwaitMetric(want float64, name string, labels ...string) {
	a.T.Helper()
	a.Eventually(func() error {
		if got := a.Metric(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}

// AwaitRise waits until [Agent.Metric] has grown.
func (a *Agent) AwaitRise(name string, labels ...string) {
	a.T.Helper()
	before := a.Metric(name, labels...)
	a.Eventually(func() error {
		if a.Metric(name, labels...) <= before {
			return fmt.Errorf("%s%v is still %v", name, labels, before)
		}
		return nil
	})
}

// Writes returns how many requests the agent has made to patch a Node.
func (a *Agent) Writes() float64 { return a.Metric("muster_api_requests_total", `verb="PATCH"`) }
