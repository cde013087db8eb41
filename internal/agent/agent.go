// Package agent runs the parts of muster together. For each pass it builds a
// World from their latest snapshots, and hands the Decision on: to the writer,
// the budget, the log, Events, metrics and the report. It decides nothing.
package agent

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/schedule"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

// passEvery is the longest time between passes. It covers a clock that is set
// forward, and shows in the metrics that the loop is alive.
const passEvery = time.Minute

// Options configure an Agent.
type Options struct {
	// Name is the Node's name, and HostRoot the machine's root directory.
	Name, HostRoot string
	Sources        *sources.Reader
	// Cluster may be nil for an Agent that only plans. Kubeconfig is its file,
	// where an enrolled host keeps its token.
	Cluster    *rest.Config
	Kubeconfig string
	// Register creates the Node when it is missing. With AwaitKubelet it is not
	// Ready until a kubelet reports.
	Register, AwaitKubelet bool
	// Addresses are the Node's. With none, the default route's is used.
	Addresses Addresses
	// Namespace is where budget slots and reports live.
	Namespace string
	// MaxWriteRate is the writes a second that may follow a burst, or 0 for any.
	MaxWriteRate float64
	// DryRun writes nothing, and takes every budget to have room.
	DryRun  bool
	Version string
	Log     klog.Logger
}

// An Agent keeps one Node true to its sources. Call one of Run, Once and Plan.
type Agent struct {
	opts       Options
	client     *kube.Client           // nil if there is no cluster
	credential *credential.Credential // nil unless this is an enrolled host
	crowd      *kube.Crowd
	registrar  *register.Registrar
	checks     *schedule.Runner
	slots      *budget.Keeper
	board      *budget.Board
	reports    *report.Writer
	events     *events
	announcer  *announcer
	metrics    *metrics

	// changed asks for a pass, and rescope for a look at which checks apply.
	changed, rescope chan struct{}
	snapshot         atomic.Pointer[sources.Snapshot] // the one whose checks are running
	outcome          atomic.Pointer[outcome]
	// busySince is when the pass in progress began, or nil.
	busySince atomic.Pointer[time.Time]

	loop loopState
}

// New returns an Agent that has made no request and run no check yet.
func New(opts Options) (*Agent, error) {
	a := &Agent{opts: opts, changed: make(chan struct{}, 1), rescope: make(chan struct{}, 1)}
	a.metrics, a.checks = newMetrics(a), schedule.NewRunner(a.onResult)
	a.checks.HostRoot = opts.HostRoot
	a.outcome.Store(&outcome{Pass: reconcile.Pass{Standalone: opts.Register, Err: reconcile.ErrNotConnected}})
	a.snapshot.Store(opts.Sources.Snapshot())
	a.loop.announced = map[string]int64{}
	a.crowd = kube.NewCrowd(func(ctx context.Context) (int, error) { return a.client.Nodes().Count(ctx, "") })

	var (
		nodes      register.Nodes
		heartbeats register.Leases
		leases     *kube.Leases
		eventSink  *kube.Events
	)
	if opts.Cluster != nil {
		if err := a.connect(); err != nil {
			return nil, err
		}
		nodes, heartbeats = a.client.Nodes(), a.client.Leases(corev1.NamespaceNodeLease)
		leases, eventSink = a.client.Leases(opts.Namespace), a.client.Events()
	}
	holder := budget.Holder{Node: opts.Name, Instance: a.snapshot.Load().Config.Instance}
	fleet := report.Fleet{Client: a.client, Namespace: opts.Namespace, Instance: holder.Instance}
	a.slots = budget.NewKeeper(leases, fleet, a.crowd, holder, a.wake)
	a.board = budget.NewBoard(leases, fleet, a.crowd, holder, a.wake)
	a.reports = report.NewWriter(leases, a.crowd)
	a.events = newEvents(eventSink, a.crowd, opts.Name, opts.Log)
	a.announcer = &announcer{log: opts.Log, events: a.events, node: opts.Name}
	if opts.Register {
		a.registrar = register.New(nodes, heartbeats, a.machine(a.snapshot.Load()))
		a.registrar.OnRenew = a.metrics.countRenewal
	}
	return a, nil
}

func (a *Agent) connect() (err error) {
	config := rest.CopyConfig(a.opts.Cluster)
	config.UserAgent = "muster/" + a.opts.Version
	config.DisableCompression = true // which would cost the server more than the list itself
	config.Wrap(a.metrics.countRequests)
	config.Wrap(a.crowd.Listen)
	kube.LimitWrites(config, a.opts.MaxWriteRate)
	a.credential = credential.Adopt(config, a.opts.Kubeconfig)
	if a.credential != nil && a.credential.Node() != a.opts.Name {
		return fmt.Errorf("%s was enrolled for Node %s, and this is %s; enroll that name, or give --hostname-override",
			a.opts.Kubeconfig, a.credential.Node(), a.opts.Name)
	}
	a.client, err = kube.New(config)
	return err
}

// Run reconciles until ctx ends, and leaves the Node as it is. The caller keeps
// the sources current.
func (a *Agent) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, a.opts.Log))
	var workers sync.WaitGroup
	defer a.checks.Wait()
	defer workers.Wait()
	defer stop()

	a.announcer.sources(&sources.Snapshot{}, a.snapshot.Load())
	a.startChecks(ctx, a.snapshot.Load())
	workers.Go(func() { a.follow(ctx) })
	if a.opts.DryRun {
		a.opts.Log.Info("Dry run: nothing will be written")
	} else {
		a.loop.presence = new(presence)
		defer a.loop.presence.end()
		workers.Go(func() { a.events.deliver(ctx) })
		workers.Go(func() { a.slots.Run(ctx) })
		workers.Go(func() { a.board.Run(ctx) })
		workers.Go(func() { a.reports.Run(ctx) })
	}
	if a.credential != nil && !a.opts.DryRun {
		workers.Go(func() { a.credential.Keep(ctx, a.client) })
	}
	a.loop.timer = time.AfterFunc(passEvery, a.wake)
	defer a.loop.timer.Stop()
	return a.writer().Run(ctx)
}

// follow takes up each new snapshot. It needs no API server, so checks go on
// without one.
func (a *Agent) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.rescope:
		case <-a.snapshot.Load().Outdated():
		}
		before, next := a.snapshot.Load(), a.opts.Sources.Snapshot()
		a.startChecks(ctx, next)
		if a.registrar != nil {
			a.registrar.SetMachine(a.machine(next))
		}
		a.snapshot.Store(next)
		a.wake()
		a.announcer.sources(before, next)
	}
}

// startChecks runs the checks that apply to this machine, and no others.
func (a *Agent) startChecks(ctx context.Context, snapshot *sources.Snapshot) {
	var probes []check.Spec
	if len(snapshot.Config.Checks) > 0 {
		probes = rules.Decide(a.lastWorld(snapshot)).Probes
	}
	a.checks.Start(ctx, probes)
}

func (a *Agent) wake() { sleep.Wake(a.changed) }

// wakeBy asks for a pass at a time, which is zero for none, and in any case within passEvery.
func (a *Agent) wakeBy(next time.Time) {
	delay := wait.Jitter(passEvery*9/10, 0.1)
	if !next.IsZero() {
		delay = min(delay, time.Until(next))
	}
	if a.loop.timer != nil {
		a.loop.timer.Reset(delay)
	}
}

func (a *Agent) onResult(name string, result check.Result) {
	a.wake()
	checks := a.snapshot.Load().Config.Checks
	if i := slices.IndexFunc(checks, func(c config.Check) bool { return c.Name == name }); i >= 0 && !judgedInPass(checks[i]) {
		a.announcer.verdict(health.Status{Name: name, State: result.State, Message: result.Message, Flapping: result.Flapping})
	}
}

// judgedInPass reports whether a check's verdict may differ from its probe's
// result. A latched check fails while its probe passes, and a cleared one the reverse.
func judgedInPass(c config.Check) bool { return c.ReadsLog || c.Until != config.Until{} }

func (a *Agent) writer() *reconcile.Reconciler {
	return reconcile.New(a.client.Nodes(), reconcile.Options{
		Name: a.opts.Name, Registrar: a.registrar, Changed: a.changed, DryRun: a.opts.DryRun,
		Source: a.decide, OnWrite: a.onWrite, OnPass: a.onPass, RetryAfter: a.retryAfter,
	})
}

// retryAfter keeps a fleet from trying again together, which can keep an API server from starting.
func (a *Agent) retryAfter() time.Duration {
	if a.board.HasTurn() {
		return 0
	}
	return rand.N(a.crowd.Spread() + 1)
}
