package reserved_test

import (
	"testing"

	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/reserved"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

func TestOnlyTheKeysThatMusterReadsAreReserved(t *testing.T) {
	for key, want := range map[plan.Key]bool{
		{Kind: plan.Annotation, Name: orders.PauseAnnotation}:         true,
		{Kind: plan.Annotation, Name: orders.OutAnnotation}:           true,
		{Kind: plan.Annotation, Name: orders.ReturnAnnotation}:        true,
		{Kind: plan.Annotation, Name: rollout.ApprovedAnnotation}:     true,
		{Kind: plan.Annotation, Name: "silence.muster.internal/disk"}: true,
		{Kind: plan.Annotation, Name: "clear.muster.internal/disk"}:   true,
		{Kind: plan.Annotation, Name: "muster.internal/state-host"}:   true,
		{Kind: plan.Label, Name: register.StandaloneLabel}:            true,
		plan.TaintKey(orders.OutTaint):                                true,

		{Kind: plan.Label, Name: "attribute.muster.internal/state"}:        false,
		{Kind: plan.Label, Name: orders.PauseAnnotation}:                   false,
		{Kind: plan.Annotation, Name: "example.com/pause"}:                 false,
		{Kind: plan.Taint, Name: "muster.internal/out-of-disk:NoSchedule"}: false,
	} {
		if err := reserved.Check(key); (err != nil) != want {
			t.Errorf("%v: %v", key, err)
		}
	}
}
