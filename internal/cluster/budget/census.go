package budget

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/caps"
)

// censusAnnotation is how a Lease's holder shares its count.
const censusAnnotation = "muster.internal/census"

// Fleet counts the Nodes that a percentage is of.
type Fleet interface {
	// CountGroup costs the server a look at every agent's report.
	CountGroup(ctx context.Context, group caps.Group) (int, error)
}

// A census is how many Nodes a group had at one time. The zero value is none.
type census struct {
	Group caps.Group `json:"group"`
	Nodes int        `json:"nodes"`
	At    time.Time  `json:"at"`
}

func takeCensus(ctx context.Context, fleet Fleet, group caps.Group) (census, error) {
	nodes, err := fleet.CountGroup(ctx, group)
	// Whoever asks is in the group, even if it has yet to report.
	return census{Group: group, Nodes: max(nodes, 1), At: time.Now().UTC().Truncate(time.Second)}, err
}

func censusOf(lease *coordinationv1.Lease) census {
	var c census
	if json.Unmarshal([]byte(lease.Annotations[censusAnnotation]), &c) != nil {
		return census{}
	}
	return c
}

func (c census) isOf(group caps.Group, goodFor time.Duration) bool {
	return c.Group == group && c.Nodes > 0 && time.Since(c.At).Abs() < goodFor
}

func (c census) shareOn(lease *coordinationv1.Lease) {
	if c.Nodes > 0 {
		text, _ := json.Marshal(c) // strings, numbers and the times of this era always marshal
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, censusAnnotation, string(text))
	}
}
