package taint_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/taint"
)

func Example() {
	taints := []corev1.Taint{
		{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule},
		{Key: "maintenance", Effect: corev1.TaintEffectNoExecute},
		{Key: "example.com/gpu", Effect: corev1.TaintEffectNoSchedule},
	}
	edits, err := taint.ParseEdits([]string{"maintenance-", "dedicated=storage:NoSchedule"})
	if err != nil {
		log.Fatal(err)
	}
	if taints, err = taint.Apply(taints, edits, false); err != nil {
		log.Fatal(err)
	}
	for _, t := range taints {
		fmt.Println(t.ToString())
	}
	// Output:
	// example.com/gpu:NoSchedule
	// dedicated=storage:NoSchedule
}
