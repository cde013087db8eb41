package fleet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rollout"
)

// Reports are the agents' reports by Node.
type Reports map[string][]*report.Stored

// ReadReports returns reports that include those of nodes, or of every Node if nodes is nil.
func ReadReports(ctx context.Context, client *kube.Client, namespace string, nodes []*corev1.Node) (Reports, error) {
	return report.List(ctx, client.Leases(namespace), soleName(nodes))
}

// slotsByNode is [ReadReports] for budget slots.
func slotsByNode(ctx context.Context, client *kube.Client, namespace string, nodes []*corev1.Node) (map[string][]budget.Slot, error) {
	slots, err := budget.List(ctx, client.Leases(namespace), soleName(nodes))
	byNode := map[string][]budget.Slot{}
	for _, slot := range slots {
		byNode[slot.Node] = append(byNode[slot.Node], slot)
	}
	return byNode, err
}

// soleName returns "" unless there is just one Node, whose Leases can be listed alone.
func soleName(nodes []*corev1.Node) string {
	if len(nodes) == 1 {
		return nodes[0].Name
	}
	return ""
}

// Of leaves out the reports of an earlier Node of the same name.
func (r Reports) Of(node *corev1.Node) []*report.Stored {
	return slices.DeleteFunc(slices.Clone(r[node.Name]), func(s *report.Stored) bool { return s.NodeUID != node.UID })
}

// An Agent is the gist of one agent's report.
type Agent struct {
	Instance      string    `json:"instance,omitempty"`
	Version       string    `json:"version"`
	ConfigHash    string    `json:"configHash"`
	InventoryHash string    `json:"inventoryHash,omitempty"`
	Reported      time.Time `json:"reported"`
	// Stale is set if it has been silent for too long to be running.
	Stale       bool           `json:"stale"`
	ConfigError string         `json:"configError,omitempty"`
	Error       string         `json:"error,omitempty"`
	Rollout     rollout.Status `json:"rollout,omitzero"`
}

func agentsOf(reports []*report.Stored, now time.Time) []Agent {
	agents := make([]Agent, len(reports))
	for i, r := range reports {
		agents[i] = Agent{
			Instance: r.Instance, Version: r.Version, ConfigHash: r.ConfigHash, InventoryHash: r.InventoryHash,
			Reported: r.Renewed, Stale: r.Stale(now), ConfigError: r.ConfigError, Error: r.Error, Rollout: r.Rollout,
		}
	}
	return agents
}

// State says in one word what most needs knowing about the agent.
func (a Agent) State() string {
	switch {
	case a.Stale:
		return "stale"
	case a.Error != "":
		return "error"
	case a.ConfigError != "":
		return "bad-config"
	case a.Rollout.Halting:
		return "halting-rollout"
	case a.Rollout.For == rollout.Approval:
		return "awaiting-approval"
	case a.Rollout.For == rollout.Access:
		return "rollout-blocked"
	case a.Rollout.For == rollout.Halted:
		return "rollout-halted"
	case a.Rollout.Waits():
		return "awaiting-rollout"
	case !a.Rollout.SoaksUntil.IsZero():
		return "soaking"
	}
	return "ok"
}
