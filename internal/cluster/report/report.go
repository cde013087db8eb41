// Package report has what each agent says of itself: its version, flags, checks
// and facts. An operator previews a config on the reports, and sees from them
// which agents are alive.
//
// A report is a Lease beside the budget slots, and not a part of the Node, which
// many clients watch.
package report

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
)

// A report's labels and annotations. They, its name and its JSON are a stored
// format. It has none of a slot's labels, so no agent takes it for one.
const (
	// Label marks a report. Its value is the agent's instance.
	Label            = "muster.internal/report"
	nodeLabel        = "muster.internal/node"
	reportAnnotation = "muster.internal/report"
	factsAnnotation  = "muster.internal/facts"
)

const (
	// MaxSize bounds a report's two annotations together.
	MaxSize = 16 << 10
	// RenewEvery is how often a report is written when nothing has changed.
	RenewEvery = 5 * time.Minute
	// StaleAfter allows for one renewal that was missed.
	StaleAfter = 2*RenewEvery + time.Minute
)

// A Report is one agent's account of itself.
type Report struct {
	Version       string `json:"version"`
	ConfigHash    string `json:"configHash"`
	InventoryHash string `json:"inventoryHash,omitempty"`
	// ConfigError is why the config on disk is not in use, and Error why the
	// latest pass failed.
	ConfigError string `json:"configError,omitempty"`
	Error       string `json:"error,omitempty"`

	Standalone bool `json:"standalone,omitempty"`
	// Flags is nil if they did not fit.
	Flags *config.Flags `json:"flags,omitempty"`
	// FeatureFiles is the directory that its feature facts are from.
	FeatureFiles string `json:"featureFiles,omitempty"`

	Checks  []health.Status `json:"checks,omitempty"`
	Rollout rollout.Status  `json:"rollout,omitzero"`
	Capped  []health.Capped `json:"capped,omitempty"`
	// Keys has muster's taints, and the keys that are wanted and not written.
	Keys []plan.Change `json:"keys,omitempty"`
	// Shortened is set if some checks or keys did not fit.
	Shortened bool `json:"shortened,omitempty"`
}

// A Stored is a report as the cluster has it.
type Stored struct {
	Node     string    `json:"node"`
	NodeUID  types.UID `json:"nodeUID"`
	Instance string    `json:"instance,omitempty"`
	Renewed  time.Time `json:"renewed"`
	Report
	Facts Facts `json:"facts"`
}

// Stale reports whether the agent has been silent for too long to be running.
func (s *Stored) Stale(now time.Time) bool { return now.Sub(s.Renewed) > StaleAfter }

// Name returns the name of an agent's report.
func Name(node, instance string) string {
	name := "report." + node
	if instance != "" {
		name = "report-" + instance + "." + node
	}
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	suffix := fmt.Sprintf(".%.8x", sha256.Sum256([]byte(name)))
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}

// Parse reads a report from its Lease.
func Parse(lease *coordinationv1.Lease) (*Stored, error) {
	s := &Stored{
		Node: ptr.Deref(lease.Spec.HolderIdentity, ""), Instance: lease.Labels[Label],
		Facts: Facts{packed: lease.Annotations[factsAnnotation]},
	}
	if lease.Spec.RenewTime != nil {
		s.Renewed = lease.Spec.RenewTime.UTC()
	}
	if len(lease.OwnerReferences) > 0 {
		s.NodeUID = lease.OwnerReferences[0].UID
	}
	// The policy vouches for the holder, and only the name makes it that agent's one report.
	if lease.Name != Name(s.Node, s.Instance) {
		return nil, fmt.Errorf("report %s is held by %q", lease.Name, s.Node)
	}
	if err := json.Unmarshal([]byte(lease.Annotations[reportAnnotation]), &s.Report); err != nil {
		return nil, fmt.Errorf("read report %s: %w", lease.Name, err)
	}
	return s, nil
}

// Lister is the part of a client for one namespace's Leases that [List] needs.
type Lister interface {
	List(ctx context.Context, opts metav1.ListOptions) (*coordinationv1.LeaseList, error)
}

// List returns the reports of every instance by Node, or only one Node's if node
// is not empty. One that cannot be read counts as missing.
func List(ctx context.Context, leases Lister, node string) (map[string][]*Stored, error) {
	byNode := map[string][]*Stored{}
	opts := metav1.ListOptions{LabelSelector: Label, Limit: 1000}
	if node != "" {
		opts = metav1.ListOptions{LabelSelector: nodeLabel + "=" + plan.LabelSafe(node)}
	}
	err := kube.Each(ctx, leases.List, opts, func(lease *coordinationv1.Lease) error {
		if s, err := Parse(lease); err == nil && (node == "" || s.Node == node) {
			byNode[s.Node] = append(byNode[s.Node], s)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the agents' reports: %w", err)
	}
	return byNode, nil
}

// A Fleet counts one instance's agents by the labels on their reports.
type Fleet struct {
	Client              *kube.Client
	Namespace, Instance string
}

// CountGroup returns how many agents say that their Node is in a group.
func (f Fleet) CountGroup(ctx context.Context, group caps.Group) (int, error) {
	selector := labels.Set{Label: f.Instance}
	// Every agent is in the rollout as a whole, even one that does not say so.
	if key, value := group.Label(); group != (caps.Group{Budget: config.RolloutBudget}) {
		selector[key] = value
	}
	return f.Client.Leases(f.Namespace).Count(ctx, selector.String())
}
