package prober

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/test/hosttree"
)

// A machine is a made-up host. As after a restart, only a probe's notes carry
// anything from one run to the next.
type machine struct {
	t     *testing.T
	probe probe.Probe
	host  Host
	// writes counts the runs that changed the notes.
	writes int
}

func newMachine(t *testing.T, p probe.Probe) *machine {
	m := &machine{t: t, probe: p, host: Host{Root: t.TempDir()}}
	must(t, hosttree.Base(m.host.Root))
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.host.Root, name) }

// write takes pairs of a path and its text.
func (m *machine) write(pairs ...string) {
	m.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		must(m.t, hosttree.Write(m.host.Root, map[string]string{pairs[i]: pairs[i+1]}))
	}
}

func (m *machine) remove(name string) { must(m.t, os.RemoveAll(m.path(name))) }

func (m *machine) plug(cards ...hosttree.Card) { must(m.t, hosttree.Plug(m.host.Root, cards...)) }

func (m *machine) unplug(address string) { must(m.t, hosttree.Unplug(m.host.Root, address)) }

// trap makes any read of a file an error, to show that it is left alone.
func (m *machine) trap(name string) {
	m.remove(name)
	m.write(name+"/", "")
}

func (m *machine) run() probe.Outcome {
	outcome := For(m.probe).Run(m.t.Context(), m.host)
	if outcome.Notes != "" && outcome.Notes != m.host.Past.Notes {
		m.host.Past.Notes = outcome.Notes
		m.writes++
	}
	m.host.Past.Accept = false
	return outcome
}

func (m *machine) want(state probe.State, message string) {
	m.t.Helper()
	if got := m.run(); got.State != state || !strings.Contains(got.Message, message) {
		m.t.Fatalf("it is %s: %q; want %s: %q\nnotes: %s", got.State, got.Message, state, message, m.host.Past.Notes)
	}
}
