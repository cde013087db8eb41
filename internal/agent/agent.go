// Package agent joins the sources, the checks and the budget to the reconcile
// loop, and reports on them: in the log, as Events, as metrics and at /status.
package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/budget"
	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/internal/sources"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

// Options configure an Agent.
type Options struct {
	// Name is the Node's name.
	Name    string
	Sources *sources.Reader
	// Cluster may be nil for an Agent that only plans. Kubeconfig is its file,
	// where an enrolled host keeps its token.
	Cluster    *rest.Config
	Kubeconfig string
	// Register creates the Node when it is missing.
	Register bool
	// IPs are the Node's addresses. With none, the default route's is used.
	IPs []netip.Addr
	// Namespace is where budget slots live.
	Namespace string
	Version   string
	Log       klog.Logger
}

// An Agent keeps one Node true to its sources. Call one of Run, Once and Plan.
type Agent struct {
	opts       Options
	client     *kube.Client
	credential *enroll.Credential // nil unless this is an enrolled host
	registrar  *register.Registrar
	checks     *check.Runner
	events     *events
	metrics    *metrics

	changed  chan struct{}
	snapshot atomic.Pointer[sources.Snapshot] // the one whose checks are running
	outcome  atomic.Pointer[outcome]
	// busySince is when the pass in progress began, or nil.
	busySince atomic.Pointer[time.Time]

	// These belong to the loop's goroutine.
	slots *budget.Keeper
	life  life
	notes map[string]plan.CheckNote
	told  told
}

// New returns an Agent that has made no request and run no check yet.
func New(opts Options) (*Agent, error) {
	a := &Agent{opts: opts, changed: make(chan struct{}, 1)}
	a.metrics, a.checks = newMetrics(a), check.NewRunner(a.onVerdict)
	a.outcome.Store(&outcome{Pass: reconcile.Pass{Standalone: opts.Register, Err: reconcile.ErrNotConnected}})
	a.snapshot.Store(opts.Sources.Snapshot())

	var nodes register.Nodes
	var leases register.Leases
	if opts.Cluster != nil {
		config := rest.CopyConfig(opts.Cluster)
		config.UserAgent = "muster/" + opts.Version
		config.Wrap(a.metrics.countRequests)
		if a.credential = enroll.Adopt(config, opts.Kubeconfig); a.credential != nil && a.credential.Node() != opts.Name {
			return nil, fmt.Errorf("%s was enrolled for Node %s, and this is %s; enroll that name, or give --hostname-override",
				opts.Kubeconfig, a.credential.Node(), opts.Name)
		}
		var err error
		if a.client, err = kube.New(config); err != nil {
			return nil, err
		}
		nodes, leases = a.client.Nodes(), a.client.Leases(corev1.NamespaceNodeLease)
	}
	a.events = newEvents(a.client, opts.Name, opts.Log)
	if opts.Register {
		a.registrar = register.New(nodes, leases, a.machine(a.snapshot.Load()))
		a.registrar.OnRenew = a.metrics.countRenewal
	}
	return a, nil
}

// Run reconciles until ctx ends, and leaves the Node as it is. The caller keeps
// the sources current.
func (a *Agent) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, a.opts.Log))
	var workers sync.WaitGroup
	defer a.checks.Wait()
	defer workers.Wait()
	defer stop()

	snapshot := a.snapshot.Load()
	a.reportSources(&sources.Snapshot{}, snapshot)
	a.checks.Start(ctx, snapshot.Config.Specs())
	workers.Go(func() { a.follow(ctx) })
	workers.Go(func() { a.events.deliver(ctx) })
	if a.credential != nil {
		workers.Go(func() { a.credential.Keep(ctx, a.client) })
	}
	return a.writer(ctx).Run(ctx)
}

// follow takes up each new snapshot. It needs no API server, so checks go on
// without one.
func (a *Agent) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.snapshot.Load().Outdated():
		}
		before, next := a.snapshot.Load(), a.opts.Sources.Snapshot()
		if next.Config != before.Config {
			a.checks.Start(ctx, next.Config.Specs())
		}
		if a.registrar != nil {
			a.registrar.SetMachine(a.machine(next))
		}
		a.snapshot.Store(next)
		a.reportSources(before, next)
		a.wake()
	}
}

func (a *Agent) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// Once runs each probe once and makes the Node right. It fails if a key was
// refused or a source is malformed, although the rest has landed.
func (a *Agent) Once(ctx context.Context) error {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, a.opts.Log))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { a.events.deliver(ctx) })

	snapshot := a.snapshot.Load()
	a.reportSources(&sources.Snapshot{}, snapshot)
	a.checks.Once(ctx, snapshot.Config.Specs())
	writer := a.writer(ctx)
	pass := writer.Once(ctx)
	// A second pass removes what a file that had just changed was holding.
	if pass.Err == nil && count(pass.Plan.Skipped, plan.Held) > 0 && a.opts.Sources.Settle(ctx) {
		a.snapshot.Store(a.opts.Sources.Snapshot())
		pass = writer.Once(ctx)
	}
	if pass.Err != nil {
		return a.credential.Explain(pass.Err)
	}
	errs := []error{a.snapshot.Load().Invalid(), a.told.slotErr}
	if refused := count(pass.Plan.Skipped, plan.Refused); refused > 0 {
		errs = append(errs, fmt.Errorf("%d of the keys were refused; the log names each", refused))
	}
	if a.credential != nil {
		errs = append(errs, a.credential.Renew(ctx, a.client))
	}
	return errors.Join(errs...)
}

// Plan runs each probe once and returns what a pass would do, and whether it
// would create the Node. With no cluster it plans for a new Node. It writes
// nothing, so it takes every budget to have room.
func (a *Agent) Plan(ctx context.Context) (p *plan.Plan, creates bool, err error) {
	var node *corev1.Node
	if a.client != nil {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if node, err = a.client.Nodes().Get(ctx, a.opts.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			node = nil
		} else if err != nil {
			return nil, false, fmt.Errorf("read Node %s: %w", a.opts.Name, a.credential.Explain(err))
		}
	} else if a.registrar == nil {
		node = register.Machine{Name: a.opts.Name}.NewNode()
	}
	snapshot := a.snapshot.Load().Trusted()
	a.snapshot.Store(snapshot)
	a.checks.Once(ctx, snapshot.Config.Specs())
	p, err = reconcile.New(nil, reconcile.Options{
		Name: a.opts.Name, Registrar: a.registrar,
		Desired: a.desired,
	}).Plan(ctx, node)
	return p, node == nil, err
}

func (a *Agent) writer(ctx context.Context) *reconcile.Reconciler {
	a.slots = budget.NewKeeper(a.client, a.opts.Namespace, a.opts.Name, a.snapshot.Load().Config.Instance, a.wake)
	return reconcile.New(a.client.Nodes(), reconcile.Options{
		Name: a.opts.Name, Registrar: a.registrar, Changed: a.changed,
		// A wait for a slot outlasts the pass that began it, so it gets our ctx.
		Desired: func(_ context.Context, node *corev1.Node) plan.Desired { return a.desired(ctx, node) },
		OnWrite: a.onWrite,
		OnPass:  func(pass reconcile.Pass) { a.onPass(ctx, pass) },
	})
}

func count(changes []plan.Change, ops ...plan.Op) (n int) {
	for _, c := range changes {
		if slices.Contains(ops, c.Op) {
			n++
		}
	}
	return n
}
