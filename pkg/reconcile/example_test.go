package reconcile_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
)

func Example() {
	// In a program, kubernetes.NewForConfig.
	client := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "db-07", UID: "1"}})
	reconciler := reconcile.New(client.CoreV1().Nodes(), reconcile.Options{
		Name: "db-07",
		Source: func(context.Context, *corev1.Node) (plan.Desired, error) {
			desired := plan.Desired{Instance: "my-program"}
			desired.Set(plan.Key{Kind: plan.Label, Name: "example.com/rack"}, plan.Want{Value: "r12"})
			return desired, nil
		},
		OnWrite: func(w reconcile.Write) { fmt.Println(w.Changes) },
	})

	// Run would go on watching the Node, and repair it.
	if pass := reconciler.Once(context.Background()); pass.Err != nil {
		log.Fatal(pass.Err)
	}
	// Output: [+ label  example.com/rack  r12]
}
