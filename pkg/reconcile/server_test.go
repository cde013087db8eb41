package reconcile_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
)

var (
	rack     = plan.Key{Kind: plan.Label, Name: "rack"}
	conflict = apierrors.NewConflict(corev1.Resource("nodes"), "n1", errors.New("modified"))
)

// A server keeps one Node in memory, so that tests of timing can use a fake clock.
type server struct {
	sync.Mutex
	node     *corev1.Node
	watchers []*watch.RaceFreeFakeWatcher
	requests int // other than lists and watches
	lists    int
	listErr  error
	// retryAfter is given to the programs that it runs.
	retryAfter time.Duration
	// onPatch, if set, stands between a patch and apply, with the lock held.
	onPatch func(apply func() error) error
}

func newServer() *server {
	return &server{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: "1", ResourceVersion: "1"}}}
}

func (s *server) store(node *corev1.Node) {
	version, _ := strconv.Atoi(s.node.ResourceVersion)
	node.ResourceVersion = strconv.Itoa(version + 1)
	s.node = node
	for _, w := range s.watchers {
		w.Modify(node.DeepCopy())
	}
}

// edit changes the Node as another writer, and waits for what follows at once.
func (s *server) edit(change func(*corev1.Node)) {
	s.Lock()
	node := s.node.DeepCopy()
	change(node)
	s.store(node)
	s.Unlock()
	synctest.Wait()
}

func (s *server) intercept(onPatch func(apply func() error) error) {
	s.Lock()
	defer s.Unlock()
	s.onPatch = onPatch
}

// state returns the Node, and how many requests there were since the last call.
func (s *server) state() (node *corev1.Node, requests int) {
	synctest.Wait()
	s.Lock()
	defer s.Unlock()
	requests, s.requests = s.requests, 0
	return s.node.DeepCopy(), requests
}

func (s *server) Get(context.Context, string, metav1.GetOptions) (*corev1.Node, error) {
	s.Lock()
	defer s.Unlock()
	s.requests++
	return s.node.DeepCopy(), nil
}

func (s *server) Create(context.Context, *corev1.Node, metav1.CreateOptions) (*corev1.Node, error) {
	return nil, apierrors.NewAlreadyExists(corev1.Resource("nodes"), "n1")
}

func (s *server) List(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	s.Lock()
	defer s.Unlock()
	if s.lists++; s.listErr != nil {
		return nil, s.listErr
	}
	return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: s.node.ResourceVersion}, Items: []corev1.Node{*s.node.DeepCopy()}}, nil
}

func (s *server) Watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	s.Lock()
	defer s.Unlock()
	w := watch.NewRaceFreeFake()
	if opts.ResourceVersion != s.node.ResourceVersion {
		w.Modify(s.node.DeepCopy())
	}
	s.watchers = append(s.watchers, w)
	return w, nil
}

func (s *server) Patch(_ context.Context, _ string, _ types.PatchType, data []byte, _ metav1.PatchOptions, _ ...string) (*corev1.Node, error) {
	s.Lock()
	defer s.Unlock()
	s.requests++
	apply := func() error {
		text, _ := json.Marshal(s.node)
		text, err := jsonpatch.MergePatch(text, data)
		var node corev1.Node
		if err := errors.Join(err, json.Unmarshal(text, &node)); err != nil {
			return err
		}
		if node.ResourceVersion != s.node.ResourceVersion {
			return conflict
		}
		s.store(&node)
		return nil
	}
	var err error
	if s.onPatch != nil {
		err = s.onPatch(apply)
	} else {
		err = apply()
	}
	return s.node.DeepCopy(), err
}

// A program is a running Reconciler, and what it has reported.
type program struct {
	sync.Mutex
	changed chan struct{}
	desired plan.Desired
	err     error
	saw     *corev1.Node // by the latest call of Source
	passes  []reconcile.Pass
	writes  []reconcile.Write
}

func (s *server) run(t *testing.T, desired plan.Desired) *program {
	p := &program{changed: make(chan struct{}, 1), desired: desired}
	reconciler := reconcile.New(s, reconcile.Options{
		Name: "n1", Changed: p.changed, RetryAfter: func() time.Duration { return s.retryAfter },
		Source: func(_ context.Context, node *corev1.Node) (plan.Desired, error) {
			p.Lock()
			defer p.Unlock()
			p.saw = node
			return p.desired, p.err
		},
		OnPass:  func(pass reconcile.Pass) { p.with(func() { p.passes = append(p.passes, pass) }) },
		OnWrite: func(write reconcile.Write) { p.with(func() { p.writes = append(p.writes, write) }) },
	})
	go func() {
		if err := reconciler.Run(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	synctest.Wait()
	return p
}

func (p *program) with(f func()) {
	p.Lock()
	defer p.Unlock()
	f()
}

// answer changes what Source returns, and waits for what follows at once.
func (p *program) answer(desired plan.Desired, err error) {
	p.with(func() { p.desired, p.err = desired, err })
	p.changed <- struct{}{}
	synctest.Wait()
}

func (p *program) last() (pass reconcile.Pass, write reconcile.Write) {
	synctest.Wait()
	p.Lock()
	defer p.Unlock()
	if len(p.writes) > 0 {
		write = p.writes[len(p.writes)-1]
	}
	return p.passes[len(p.passes)-1], write
}

func wantRack(value, memo string) plan.Desired {
	return plan.Desired{Keys: map[plan.Key]plan.Want{rack: {Value: value}}, Memo: memo}
}
