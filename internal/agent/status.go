package agent

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
)

// Mode says who reports the Node's Ready condition.
type Mode string

// The modes.
const (
	Standalone    Mode = "standalone"
	BesideKubelet Mode = "kubelet"
)

// Status is what /status answers.
type Status struct {
	Node       string `json:"node"`
	Instance   string `json:"instance,omitempty"`
	Version    string `json:"version"`
	Mode       Mode   `json:"mode"`
	Registered bool   `json:"registered"`
	// LastSuccess is when the Node was last known to be right, and Error is
	// why it is not known to be now.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	// RecordError is what is wrong with the ownership record.
	RecordError       string          `json:"recordError,omitempty"`
	ConfigHash        string          `json:"configHash"`
	ConfigError       string          `json:"configError,omitempty"`
	CredentialExpires time.Time       `json:"credentialExpires,omitzero"`
	Sources           []SourceStatus  `json:"sources"`
	Checks            []health.Status `json:"checks"`
	Keys              []plan.Change   `json:"keys"`

	InventoryHash string `json:"inventoryHash,omitempty"`
	// Warnings are about the config, and about annotations that are ignored.
	Warnings []string       `json:"warnings,omitempty"`
	DryRun   bool           `json:"dryRun,omitempty"`
	Pause    *orders.Order  `json:"pause,omitempty"`
	Rollout  rollout.Status `json:"rollout,omitzero"`
}

// SourceStatus is how reading one source went.
type SourceStatus struct {
	Name  string   `json:"name"`
	Facts int      `json:"facts"`
	Error string   `json:"error,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

func (o *outcome) mode() Mode {
	if o.Standalone {
		return Standalone
	}
	return BesideKubelet
}

// Status returns the agent's state. It makes no request.
func (a *Agent) Status() Status {
	snapshot := a.snapshot.Load()
	return a.status(snapshot, rules.Decide(a.lastWorld(snapshot)))
}

// status takes a decision made just now, and not the last pass's: a gate opens
// on the machine, whether or not the API server can be told.
func (a *Agent) status(snapshot *sources.Snapshot, d rules.Decision) Status {
	last := a.outcome.Load()
	s := Status{
		Node: a.opts.Name, Instance: snapshot.Config.Instance, Version: a.opts.Version,
		Mode: last.mode(), Registered: last.Node != nil, LastSuccess: last.succeeded, Error: text(last.Err),
		ConfigHash: snapshot.Config.Hash(), ConfigError: text(snapshot.ConfigErr),
		Checks: d.Checks, Keys: []plan.Change{},
		InventoryHash: snapshot.Facts[facts.Inventory].Version.Hash(), Warnings: slices.Concat(snapshot.Config.Warnings, d.Orders.Malformed, d.RuleProblems),
		DryRun: a.opts.DryRun, Pause: d.Orders.Pause, Rollout: d.Rollout,
	}
	if a.credential != nil {
		s.CredentialExpires, _ = a.credential.Validity()
	}
	for _, source := range snapshot.Facts.Sorted() {
		s.Sources = append(s.Sources, SourceStatus{source.Name, len(source.Facts), text(source.Err), source.Notes})
	}
	if p := last.Plan; p != nil {
		s.RecordError = text(p.Problem)
		s.Keys = append(s.Keys, slices.Concat(p.Changes, p.Skipped, p.Kept)...)
		plan.Sort(s.Keys)
	}
	return s
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
