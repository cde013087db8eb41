package plan_test

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
)

func Example() {
	node := &corev1.Node{}
	node.ResourceVersion = "41"
	node.Labels = map[string]string{"class": "cpu"}

	var desired plan.Desired
	desired.Set(plan.Key{Kind: plan.Label, Name: "rack"}, plan.Want{Value: "r12", Source: "cmdb"})
	desired.Set(plan.Key{Kind: plan.Label, Name: "class"}, plan.Want{Value: "gpu", Source: "cmdb"})

	p := plan.Compute(node, desired, time.Now())
	fmt.Println(p.Changes[0])
	fmt.Println(p.Skipped[0])

	// Send this as a JSON merge patch, and plan again from the reply.
	patch := plan.Diff(node, p.Apply(plan.NextWrite(p.Changes)))
	fmt.Println(string(patch.Data))
	// Output:
	// + label  rack  r12
	// ! label  class  wanted gpu, found cpu  set by someone else; list it in takeOver to replace it
	// {"metadata":{"resourceVersion":"41","labels":{"rack":"r12"},"annotations":{"muster.internal/owned":"{\"version\":1,\"keys\":{\"label\":{\"rack\":\"cmdb\"}}}"}}}
}
