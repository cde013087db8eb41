package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/check"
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
	RecordError       string         `json:"recordError,omitempty"`
	ConfigHash        string         `json:"configHash"`
	ConfigError       string         `json:"configError,omitempty"`
	CredentialExpires time.Time      `json:"credentialExpires,omitzero"`
	Sources           []SourceStatus `json:"sources"`
	Checks            []CheckStatus  `json:"checks"`
	Keys              []plan.Change  `json:"keys"`
}

// SourceStatus is how reading one source went.
type SourceStatus struct {
	Name  string   `json:"name"`
	Facts int      `json:"facts"`
	Error string   `json:"error,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// CheckStatus is where one check stands.
type CheckStatus struct {
	Name    string      `json:"name"`
	State   check.State `json:"state"`
	Message string      `json:"message,omitempty"`
	Gate    plan.Gate   `json:"gate,omitempty"`
	// Slot names the budget's Lease that the check holds.
	Slot    string `json:"slot,omitempty"`
	Waiting bool   `json:"waiting,omitempty"`

	budgeted bool
	result   check.Result
}

func (o *outcome) mode() Mode {
	if o.Standalone {
		return Standalone
	}
	return BesideKubelet
}

// Status returns the agent's state. It makes no request.
func (a *Agent) Status() Status {
	snapshot, last, results := a.snapshot.Load(), a.outcome.Load(), a.checks.Results()
	s := Status{
		Node: a.opts.Name, Instance: snapshot.Config.Instance, Version: a.opts.Version,
		Mode: last.mode(), Registered: last.Node != nil, LastSuccess: last.succeeded, Error: text(last.Err),
		ConfigHash: snapshot.Config.Hash(), ConfigError: text(snapshot.ConfigErr),
		Checks: []CheckStatus{}, Keys: []plan.Change{},
	}
	if a.credential != nil {
		s.CredentialExpires, _ = a.credential.Validity()
	}
	for _, source := range snapshot.Facts.Sorted() {
		s.Sources = append(s.Sources, SourceStatus{source.Name, len(source.Facts), text(source.Err), source.Notes})
	}
	for _, c := range snapshot.Config.Checks {
		result, note := results[c.Name], last.notes[c.Name]
		status := CheckStatus{
			Name: c.Name, State: cmp.Or(result.State, check.Undecided), Message: result.Message,
			Slot: last.slots[c.Name], Waiting: note.Waiting, budgeted: c.Budget != nil, result: result,
		}
		// A gate opens on the machine, whether or not the Node has heard.
		if c.Gate != "" && result.HasPassed {
			status.Gate = plan.GateOpen
		} else if note.Blocking {
			status.Gate = plan.GateClosed
		} else if c.Gate != "" {
			status.Gate = cmp.Or(note.Gate, plan.GateClosed)
		}
		s.Checks = append(s.Checks, status)
	}
	if p := last.Plan; p != nil {
		s.RecordError = text(p.Problem)
		s.Keys = append(s.Keys, slices.Concat(p.Changes, p.Skipped, p.Kept)...)
		slices.SortFunc(s.Keys, func(a, b plan.Change) int { return a.Compare(b.Key) })
	}
	return s
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
