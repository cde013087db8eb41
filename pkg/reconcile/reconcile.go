// Package reconcile keeps one Node as desired: it watches the Node, plans,
// writes and reports. It makes no request while nothing differs.
package reconcile

import (
	"cmp"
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

	"github.com/muster/muster/internal/sleep"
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
	// Instance chooses the ownership record, whatever [plan.Desired] says. Give
	// a program one of its own, or it and the muster agent remove each other's keys.
	Instance string
	// Source returns what is wanted of node, which has no UID if it is about to
	// be created. It is called before every write. An error holds every key as
	// it is: the pass fails with it and is tried again, and the heartbeat goes on.
	Source func(ctx context.Context, node *corev1.Node) (plan.Desired, error)
	// Changed, if set, receives when Source may have a new answer. Closing it
	// counts as one last change.
	Changed <-chan struct{}
	// DryRun makes no write, to the Node or its Lease. The Changes of each
	// pass's plan are what would have been written.
	DryRun bool
	// Registrar, if set, creates the Node whenever it is missing and stands in
	// for its kubelet. Without one, the Reconciler waits for the Node.
	Registrar *register.Registrar
	// RetryAfter, if set, returns the least wait after a request that failed. A
	// large fleet can spread its retries with it. Any goroutine may call it.
	RetryAfter func() time.Duration
	// OnWrite, if set, is called after each write to the Node.
	OnWrite func(Write)
	// OnPass, if set, is called after each attempt to make the Node right.
	OnPass func(Pass)
}

func (o Options) validate() error {
	if o.Source == nil {
		return errors.New("reconcile.Options has no Source")
	}
	return plan.ValidateInstance(o.Instance)
}

// A Write is one request that changed the Node.
type Write struct {
	Node    *corev1.Node
	Created bool
	// Changes is empty if only the ownership record or the memo changed.
	Changes []plan.Change
	// Repairs has those of Changes that undid another writer's change.
	Repairs []plan.Change
	// RecordRestored is set if the write put back a record or memo that another
	// writer had deleted or damaged.
	RecordRestored bool
	// Problem is the plan's. A write mends a corrupt record, so no Pass shows it.
	Problem error
}

// A Pass is the outcome of one attempt to make the Node right.
type Pass struct {
	// Node is the latest version seen, as Source sees it, or nil.
	Node *corev1.Node
	// Plan is what was left to do, or nil if no plan was made. Its Skipped
	// list includes the refused and contested keys.
	Plan       *plan.Plan
	Standalone bool
	Duration   time.Duration
	Err        error
}

// Refused returns an error if any key was refused, or else nil. Such a pass has
// no Err, since the other keys have landed.
func (p Pass) Refused() error {
	if p.Plan == nil {
		return nil
	}
	var refused []plan.Change
	for _, c := range p.Plan.Skipped {
		if c.Op == plan.Refused {
			refused = append(refused, c)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	first := refused[0]
	err := fmt.Errorf("%s %q was refused: %s", first.Kind, first.Name, first.Why)
	if len(refused) > 1 {
		err = fmt.Errorf("%w (and %d more)", err, len(refused)-1)
	}
	return err
}

// A Reconciler keeps one Node as desired. It is not safe for concurrent use.
type Reconciler struct {
	nodes Nodes
	opts  Options

	node    *corev1.Node // nil if there is none
	stale   bool         // node must be read again before use
	running bool         // Run is in progress
	history history
	memory  memory
}

// New returns a Reconciler that has made no request yet.
func New(nodes Nodes, opts Options) *Reconciler {
	return &Reconciler{nodes: nodes, opts: opts, history: history{}}
}

// Run reconciles until ctx ends, and then returns nil, leaving the Node as it
// is. It retries every failure but invalid Options and [register.ErrNameTaken].
//
// While it runs it remembers its record and memo, and puts them back if another
// writer deletes or damages them. It also keeps [register.StandaloneLabel] on a
// standalone Node, since it will be there to take the label off.
func (r *Reconciler) Run(ctx context.Context) error {
	if err := r.opts.validate(); err != nil {
		return err
	}
	r.running, r.memory = true, memory{}
	defer func() { r.running = false }()

	group, ctx := errgroup.WithContext(ctx)
	sightings := make(chan sighting, 1)
	group.Go(func() error {
		r.follow(ctx, sightings)
		return nil
	})
	if r.opts.Registrar != nil && !r.opts.DryRun {
		group.Go(func() error { return r.opts.Registrar.Heartbeat(ctx) })
	}
	group.Go(func() error { return r.loop(ctx, sightings) })
	return group.Wait()
}

// Once makes the Node right once, with no watch and no heartbeat. It waits for
// a kubelet that is starting, and leaves [register.StandaloneLabel] as it is.
func (r *Reconciler) Once(ctx context.Context) Pass {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	for {
		r.stale = true
		pass := r.pass(ctx)
		if !errors.Is(pass.Err, register.ErrKubeletStarting) || !sleep.For(ctx, time.Second) {
			r.report(pass)
			return pass
		}
	}
}

// Plan returns what [Reconciler.Once] would do to node, or to create it if node
// is nil. It makes no request and changes nothing.
func (r *Reconciler) Plan(ctx context.Context, node *corev1.Node) (*plan.Plan, error) {
	p, _, err := r.plan(ctx, node, false)
	return p, err
}

// plan also returns the instance that it planned as. With staying set, the
// Reconciler expects to be running when a kubelet comes.
func (r *Reconciler) plan(ctx context.Context, node *corev1.Node, staying bool) (p *plan.Plan, instance string, err error) {
	registrar := r.opts.Registrar
	kubelet := node != nil && register.KubeletReported(node)
	standalone := registrar != nil && registrar.Standalone() && !kubelet
	if node == nil {
		if !standalone {
			return nil, "", fmt.Errorf("%s: %w", r.opts.Name, ErrNoNode)
		}
		node = registrar.Machine().NewNode()
	}
	desired, err := r.desired(ctx, node)
	if err != nil {
		return nil, "", sourceError{err}
	}
	if standalone {
		registrar.Machine().AddTo(&desired, node)
		if staying {
			register.MarkStandalone(&desired)
		}
	} else {
		maps.DeleteFunc(desired.Keys, func(key plan.Key, _ plan.Want) bool { return key.KubeletOwned() })
		register.HandOver(&desired, node)
	}
	return plan.Compute(node, desired, time.Now()), desired.Instance, nil
}

// desired returns a copy of the caller's answer, which may be modified.
func (r *Reconciler) desired(ctx context.Context, node *corev1.Node) (desired plan.Desired, err error) {
	if err := r.opts.validate(); err != nil {
		return desired, err
	}
	if desired, err = r.opts.Source(ctx, node); err != nil {
		return desired, err
	}
	desired.Instance = cmp.Or(r.opts.Instance, desired.Instance)
	desired.Keys = maps.Clone(desired.Keys)
	return desired, plan.ValidateInstance(desired.Instance)
}

// A sourceError is a failure to learn what is wanted. Nothing was sent.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// atLeast returns how long to wait after a failure, given its back-off.
func (r *Reconciler) atLeast(delay time.Duration) time.Duration {
	if r.opts.RetryAfter == nil {
		return delay
	}
	return max(delay, r.opts.RetryAfter())
}

func (r *Reconciler) standalone() bool {
	return r.opts.Registrar != nil && r.opts.Registrar.Standalone()
}

func (r *Reconciler) report(pass Pass) {
	if r.opts.OnPass != nil {
		r.opts.OnPass(pass)
	}
}
