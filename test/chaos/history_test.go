//go:build chaos

package chaos_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	toolswatch "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"

	"github.com/muster/muster/test/rig"
)

// record watches every version of every Node, node Lease and slot. The function
// that it returns waits for the watches to catch up, and returns them all.
func record(r *rig.Rig) func() []version {
	r.T.Helper()
	r.StopAPIServer()
	r.Uncached = true
	rig.Must(r.T, r.StartAPIServer(r.T.Context()))
	ctx := klog.NewContext(r.T.Context(), klog.Logger{})
	nodes, leases := r.Client.CoreV1().Nodes(), r.Client.CoordinationV1().Leases
	start, err := nodes.List(ctx, metav1.ListOptions{})
	rig.Must(r.T, err)

	const marker = "the-end"
	var (
		mu       sync.Mutex
		history  []version
		finished int
	)
	for _, open := range []func(context.Context, metav1.ListOptions) (watch.Interface, error){nodes.Watch, leases("").Watch} {
		w, err := toolswatch.NewRetryWatcherWithContext(ctx, start.ResourceVersion, &cache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				w, err := open(ctx, opts)
				if err != nil { // a server that is starting refuses, and that would end the watch
					return nil, errors.New(err.Error())
				}
				return w, nil
			},
		})
		rig.Must(r.T, err)
		go func() {
			for event := range w.ResultChan() {
				node, _ := event.Object.(*corev1.Node)
				lease, _ := event.Object.(*coordinationv1.Lease)
				mu.Lock()
				if node != nil && node.Name == marker || lease != nil && lease.Name == marker {
					finished++
					w.Stop()
				} else if node != nil || lease != nil && (lease.Labels[budgetLabel] != "" || lease.Labels[rolloutLabel] != "" || lease.Namespace == corev1.NamespaceNodeLease) {
					history = append(history, version{node, lease, event.Type == watch.Deleted})
				}
				mu.Unlock()
			}
		}()
	}
	return func() []version {
		r.T.Helper()
		r.Node(marker).Create()
		r.KeepAlive(marker)
		r.Eventually(func() error {
			mu.Lock()
			defer mu.Unlock()
			if finished < 2 {
				return errors.New("a watch has not reached the end, so versions may be missing")
			}
			return nil
		})
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(history)
	}
}

// saveHistory keeps a failed run's versions, one to a line, since no seed repeats them.
func saveHistory(t *testing.T, history []version) {
	file, err := os.CreateTemp("", "muster-chaos-*.jsonl")
	rig.Must(t, err)
	for _, v := range inOrder(history) {
		rig.Must(t, json.NewEncoder(file).Encode(struct {
			Revision int
			Deleted  bool
			Node     *corev1.Node
			Lease    *coordinationv1.Lease
		}{v.revision(), v.deleted, v.node, v.lease}))
	}
	rig.Must(t, file.Close())
	t.Log("every version is in", file.Name())
}
