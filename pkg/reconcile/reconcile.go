// Package reconcile keeps one Node as desired: it watches the Node, plans,
// writes and reports. It makes no request while nothing differs.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

var (
	// ErrNoNode means that the Node does not exist and is not ours to create.
	ErrNoNode = errors.New("the Node does not exist")
	// ErrNotConnected means that the API server has not answered for the first time yet.
	ErrNotConnected = errors.New("not connected yet")
)

// Nodes is the part of clientset.CoreV1().Nodes() that a Reconciler uses.
type Nodes interface {
	register.Nodes
	List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Node, error)
}

// Options configure a Reconciler. Its callbacks are called from one goroutine,
// and must not modify the Nodes they are given.
type Options struct {
	// Name is the Node's name.
	Name string
	// Desired returns what is wanted of node, which has no UID if it is about
	// to be created. It is called before every write.
	Desired func(ctx context.Context, node *corev1.Node) plan.Desired
	// Changed, if set, receives when Desired may have a new answer.
	Changed <-chan struct{}
	// Registrar, if set, creates the Node whenever it is missing and stands in
	// for its kubelet. Without one, the Reconciler waits for the Node.
	Registrar *register.Registrar
	// OnWrite, if set, is called after each write to the Node.
	OnWrite func(Write)
	// OnPass, if set, is called after each attempt to make the Node right.
	OnPass func(Pass)
}

// A Write is one request that changed the Node.
type Write struct {
	Node    *corev1.Node
	Created bool
	// Changes is empty if only the ownership record changed.
	Changes []plan.Change
	// Repairs has those of Changes that undid another writer's change.
	Repairs []plan.Change
	// Problem is the plan's. A write mends a corrupt record, so no Pass shows it.
	Problem error
}

// A Pass is the outcome of one attempt to make the Node right.
type Pass struct {
	// Node is the latest version seen, or nil.
	Node *corev1.Node
	// Plan is what was left to do, or nil if no plan was made. Its Skipped
	// list includes the refused and contested keys.
	Plan       *plan.Plan
	Standalone bool
	Duration   time.Duration
	Err        error
}

// A Reconciler keeps one Node as desired. It is not safe for concurrent use.
type Reconciler struct {
	nodes Nodes
	opts  Options

	node    *corev1.Node // nil if there is none
	stale   bool         // node must be read again before use
	history history
}

// New returns a Reconciler that has made no request yet.
func New(nodes Nodes, opts Options) *Reconciler {
	return &Reconciler{nodes: nodes, opts: opts, history: history{}}
}

// Run reconciles until ctx ends, and then returns nil, leaving the Node as it
// is. It retries every failure but [register.ErrNameTaken].
func (r *Reconciler) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	sightings := make(chan sighting, 1)
	group.Go(func() error {
		r.follow(ctx, sightings)
		return nil
	})
	if r.opts.Registrar != nil {
		group.Go(func() error { return r.opts.Registrar.Heartbeat(ctx) })
	}
	group.Go(func() error { return r.loop(ctx, sightings) })
	return group.Wait()
}

func (r *Reconciler) loop(ctx context.Context, sightings <-chan sighting) error {
	var (
		retry    backoff
		due      <-chan time.Time
		watchErr = ErrNotConnected
		failed   bool
	)
	for {
		if !failed {
			select {
			case <-ctx.Done():
			case s := <-sightings:
				watchErr = r.take(s)
			case <-r.opts.Changed:
			case <-due:
			}
		}
		select {
		case s := <-sightings:
			watchErr = r.take(s)
		default:
		}
		if ctx.Err() != nil {
			return nil
		}
		if watchErr != nil {
			// What we know may be old, and the watch will say when it is back.
			r.report(Pass{Node: r.node, Standalone: r.standalone(), Err: watchErr})
			failed = false
			continue
		}
		began := time.Now()
		pass := r.pass(ctx)
		if ctx.Err() != nil {
			return nil
		}
		r.report(pass)
		if errors.Is(pass.Err, register.ErrNameTaken) {
			return pass.Err
		}
		if failed = pass.Err != nil && !errors.Is(pass.Err, ErrNoNode); failed {
			retry.wait(ctx, pass.Err)
		} else {
			retry, due = backoff{}, r.history.nextDue(began)
		}
	}
}

// Once makes the Node right once, with no watch and no heartbeat.
func (r *Reconciler) Once(ctx context.Context) Pass {
	r.stale = true
	pass := r.pass(ctx)
	r.report(pass)
	return pass
}

// Plan returns what a pass would do to node, or to create it if node is nil.
// It makes no request.
func (r *Reconciler) Plan(ctx context.Context, node *corev1.Node) (*plan.Plan, error) {
	registrar := r.opts.Registrar
	standalone := registrar != nil && registrar.Observe(node)
	if node == nil {
		if !standalone {
			return nil, fmt.Errorf("%s: %w", r.opts.Name, ErrNoNode)
		}
		node = registrar.Machine().NewNode()
	}
	desired := r.opts.Desired(ctx, node)
	desired.Keys = maps.Clone(desired.Keys)
	if standalone {
		registrar.Machine().Describe(&desired, node)
	} else {
		maps.DeleteFunc(desired.Keys, func(key plan.Key, _ plan.Want) bool { return key.Kubelets() })
	}
	return plan.Compute(node, desired, time.Now()), nil
}

func (r *Reconciler) standalone() bool {
	return r.opts.Registrar != nil && r.opts.Registrar.Observe(r.node)
}

func (r *Reconciler) report(pass Pass) {
	if r.opts.OnPass != nil {
		r.opts.OnPass(pass)
	}
}
