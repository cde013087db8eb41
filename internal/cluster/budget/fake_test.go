package budget

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
)

var leaseResource = coordinationv1.Resource("leases")

// A store is as much of an API server as a Keeper's timers need to be tested in
// no time. The end-to-end tests have the real one.
type store struct {
	mu      sync.Mutex
	leases  map[string]*coordinationv1.Lease
	history []watch.Event // an event's version is its place, from 1
	changed chan struct{}
	most    int // the most Leases that there have been at once
}

func newStore() *store {
	// No list has the version 0, which means "any".
	first := watch.Event{Type: watch.Deleted, Object: &coordinationv1.Lease{}}
	return &store{leases: map[string]*coordinationv1.Lease{}, history: []watch.Event{first}, changed: make(chan struct{})}
}

func (s *store) record(kind watch.EventType, lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	lease.ResourceVersion = strconv.Itoa(len(s.history) + 1)
	if kind == watch.Added {
		lease.UID = types.UID(lease.ResourceVersion)
	}
	s.leases[lease.Name] = lease
	if kind == watch.Deleted {
		delete(s.leases, lease.Name)
	}
	s.history, s.most = append(s.history, watch.Event{Type: kind, Object: lease}), max(s.most, len(s.leases))
	close(s.changed)
	s.changed = make(chan struct{})
	return lease.DeepCopy()
}

func (s *store) holders() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lease := range s.leases {
		names = append(names, ptr.Deref(lease.Spec.HolderIdentity, ""))
	}
	slices.Sort(names)
	return names
}

func (s *store) mostAtOnce() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.most
}

func matches(opts metav1.ListOptions, lease *coordinationv1.Lease) bool {
	byLabel, _ := labels.Parse(opts.LabelSelector)
	return byLabel.Matches(labels.Set(lease.Labels)) && fields.ParseSelectorOrDie(opts.FieldSelector).Matches(fields.Set{metav1.ObjectNameField: lease.Name})
}

// A client is one agent's way to a store.
type client struct {
	*store
	nodes int // what CountNodes answers

	// The rest is guarded by the store's lock.
	requests map[string]int
	group    int // what CountGroup answers, if not nodes
	// fault, if it returns an error, stops a request. lostReply fails a create after it has landed.
	fault     func(ctx context.Context) error
	lostReply error
	refuses   string // verbs that get a 429
}

func (c *client) begin(ctx context.Context, verb string) error {
	c.mu.Lock()
	c.requests[verb]++
	fault, refused := c.fault, strings.Contains(c.refuses, verb)
	c.mu.Unlock()
	if refused {
		return apierrors.NewTooManyRequests("busy", 1)
	}
	if fault != nil {
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout) // as the real client does
		defer cancel()
		return fault(ctx)
	}
	return nil
}

// sent returns how many requests there have been of each verb.
func (c *client) sent() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.requests)
}

func (c *client) set(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// among has crowd find that the cluster has so many Nodes.
func (c *client) among(t *testing.T, crowd *kube.Crowd, nodes int) {
	c.set(func() { c.nodes = nodes })
	crowd.Recount(t.Context())
}

func (c *client) CountNodes(ctx context.Context) (int, error) {
	return c.nodes, c.begin(ctx, "count nodes")
}

func (c *client) CountGroup(ctx context.Context, _ caps.Group) (int, error) {
	err := c.begin(ctx, "count")
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.group, c.nodes), err
}

func (c *client) List(ctx context.Context, opts metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	if err := c.begin(ctx, "list"); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	list := &coordinationv1.LeaseList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.history))}}
	for _, lease := range c.leases {
		if matches(opts, lease) {
			list.Items = append(list.Items, *lease.DeepCopy())
		}
	}
	return list, nil
}

func (c *client) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	verb := "watch"
	if opts.FieldSelector == "" {
		verb = "watch all"
	}
	if err := c.begin(ctx, verb); err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	seen, _ := strconv.Atoi(opts.ResourceVersion)
	if seen == 0 { // which starts with what there is
		c.set(func() {
			seen = len(c.history)
			for _, lease := range c.leases {
				if version, _ := strconv.Atoi(lease.ResourceVersion); matches(opts, lease) {
					seen = min(seen, version-1)
				}
			}
		})
	}
	go func() {
		for ctx.Err() == nil {
			c.mu.Lock()
			news, changed := c.history[seen:], c.changed
			c.mu.Unlock()
			seen += len(news)
			for _, event := range news {
				if matches(opts, event.Object.(*coordinationv1.Lease)) {
					select {
					case events <- *event.DeepCopy():
					case <-ctx.Done():
					}
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return watch.NewProxyWatcher(events), nil
}

func (c *client) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	if err := c.begin(ctx, "create"); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leases[lease.Name] != nil {
		return nil, apierrors.NewAlreadyExists(leaseResource, lease.Name)
	}
	return c.record(watch.Added, lease), c.lostReply
}

func (c *client) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if err := c.begin(ctx, "update"); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record(watch.Modified, lease), nil
}

func (c *client) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	if err := c.begin(ctx, "delete"); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	lease := c.leases[name]
	if lease == nil || opts.Preconditions != nil && *opts.Preconditions.UID != lease.UID {
		return apierrors.NewNotFound(leaseResource, name)
	}
	c.record(watch.Deleted, lease)
	return nil
}
