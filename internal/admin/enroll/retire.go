package enroll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/register"
)

const (
	// RevocationLag is how long a revoked token may go on working. An API server
	// remembers for 10 s that it has accepted one.
	RevocationLag = 12 * time.Second
	// agentReacts is ample time for a running agent to register its Node again.
	agentReacts = time.Second
)

// Retired is what was done to one host, or in a dry run what would be.
type Retired struct {
	Host        string   `json:"host"`
	Revoked     bool     `json:"revoked"`
	NodeDeleted bool     `json:"nodeDeleted"`
	Slots       []string `json:"slots,omitempty"`
	Warning     string   `json:"warning,omitempty"`
	Error       string   `json:"error,omitempty"`

	hasNode bool
}

// Retire removes hosts for good. A running agent registers a deleted Node again,
// so the Node goes only once the host's tokens have stopped working. Its heartbeat
// and reports go with it, since it owns them. One failure does not stop the rest.
func (a Admin) Retire(ctx context.Context, hosts []string, dryRun bool) []Retired {
	var opts metav1.DeleteOptions
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	results := make([]Retired, len(hosts))
	for i, host := range hosts {
		results[i].Host = host
	}
	// each runs a step for the hosts that have not failed, and reports whether any exists.
	each := func(step func(context.Context, *Retired, metav1.DeleteOptions) error) (found bool) {
		fleet.Each(len(results), func(i int) {
			if results[i].Error != "" {
				return
			}
			if err := step(ctx, &results[i], opts); err != nil {
				results[i].Error = err.Error()
			}
		})
		return slices.ContainsFunc(results, func(r Retired) bool { return r.Error == "" && (r.Revoked || r.hasNode) })
	}

	if each(a.revoke) && !dryRun {
		a.OnWait()
		sleep.For(ctx, RevocationLag)
	}
	if each(a.remove) && !dryRun {
		sleep.For(ctx, agentReacts)
		each(a.confirm)
	}
	return results
}

func (a Admin) revoke(ctx context.Context, result *Retired, opts metav1.DeleteOptions) error {
	node, err := a.Client.Nodes().Get(ctx, result.Host, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the Node: %w", err)
	}
	result.hasNode = err == nil
	if result.Revoked, err = deleted(a.Client.ServiceAccounts(a.Namespace).Delete(ctx, result.Host, opts)); err != nil {
		return fmt.Errorf("revoke: %w", err)
	}
	if !result.hasNode || !register.KubeletReported(node) {
		return nil
	}
	if !result.Revoked {
		return fmt.Errorf("it is a kubelet's Node, and no host in %s; drain it, and use `kubectl delete node`", a.Namespace)
	}
	result.Warning = "its kubelet has credentials of its own, and registers the Node again if it restarts"
	return nil
}

func (a Admin) remove(ctx context.Context, result *Retired, opts metav1.DeleteOptions) (err error) {
	slots, listErr := budget.List(ctx, a.Client.Leases(a.Install), result.Host)
	if result.NodeDeleted, err = deleted(a.Client.Nodes().Delete(ctx, result.Host, opts)); err != nil {
		return fmt.Errorf("delete the Node: %w", err)
	}
	// The garbage collector would free these too, in its own time.
	result.Slots, err = fleet.Writer{Client: a.Client, Namespace: a.Install, DryRun: opts.DryRun != nil}.Free(ctx, slots)
	return cmp.Or(err, listErr)
}

func (a Admin) confirm(ctx context.Context, result *Retired, _ metav1.DeleteOptions) error {
	node, err := a.Client.Nodes().Get(ctx, result.Host, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("read the Node: %w", err)
	case node.DeletionTimestamp != nil:
		result.Warning = fmt.Sprintf("the Node waits for its finalizers: %v", node.Finalizers)
		return nil
	}
	return errors.New("the Node was registered again, so its agent has other credentials; give the right --hosts-namespace, or stop the agent")
}
