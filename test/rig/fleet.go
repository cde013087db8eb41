package rig

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Populate creates node-0000 and so on, as kubelets would, in a private cluster.
func (r *Rig) Populate(count int, changes ...func(*corev1.Node)) {
	r.T.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			_, err := r.Client.CoreV1().Nodes().Create(r.T.Context(), kubeletsNode(fmt.Sprintf("node-%04d", i), changes), metav1.CreateOptions{})
			return err
		})
	}
	Must(r.T, group.Wait())
}

// KeepAlive heartbeats for Nodes as their kubelets would, until the test ends.
func (r *Rig) KeepAlive(names ...string) {
	leases := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for _, name := range names {
		lease, err := leases.Create(r.T.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		Must(r.T, err)
		go wait.UntilWithContext(r.T.Context(), func(ctx context.Context) {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			if renewed, err := leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
				lease = renewed
			}
		}, 10*time.Second)
	}
}
