package report

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/config"
)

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

// CountNodes returns how many Nodes the cluster has.
func (f Fleet) CountNodes(ctx context.Context) (int, error) { return f.Client.Nodes().Count(ctx, "") }
