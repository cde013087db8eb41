package e2e_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/test/rig"
)

func TestPackagesWorkWithAStockClientset(t *testing.T) {
	m := rig.Shared(t).Machine("library", "")
	client := kubernetes.NewForConfigOrDie(m.Credentials)
	nodes, leases := client.CoreV1().Nodes(), client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	registrar := register.New(nodes, leases, register.Machine{Name: m.Name})
	rig.Must(t, failure(registrar.Register(t.Context())))
	m.Has("condition Ready=True", "label kubernetes.io/hostname=library")

	rival := register.New(nodes, leases, register.Machine{Name: m.Name, Info: corev1.NodeSystemInfo{MachineID: "another"}})
	if _, err := rival.Register(t.Context()); !errors.Is(err, register.ErrNameTaken) {
		t.Errorf("a second machine got %v", err)
	}

	var rack atomic.Pointer[string]
	rack.Store(new("r1"))
	changed := make(chan struct{})
	reconciler := reconcile.New(nodes, reconcile.Options{
		Name: m.Name, Registrar: registrar, Changed: changed,
		Desired: func(context.Context, *corev1.Node) (d plan.Desired) {
			d.Set(plan.Key{Kind: plan.Label, Name: "rack"}, plan.Want{Value: *rack.Load()})
			return d
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { equal(t, "Run's error", reconciler.Run(t.Context()), nil) })
	m.Await("label rack=r1")
	m.Edit(rig.Set("no label rack"))
	m.Await("label rack=r1")
	rack.Store(new("r2"))
	changed <- struct{}{}
	m.Await("label rack=r2")
}
