package budget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/internal/pause"
)

const (
	requestTimeout = 10 * time.Second
	// attempts is how many races for a slot are run before waiting.
	attempts = 3
)

var errNoNode = errors.New("a slot needs a Node to own it")

// A Keeper takes and frees one agent's slots. It is not safe for concurrent use.
type Keeper struct {
	leases         *kube.Leases
	nodes          *kube.Nodes
	name, instance string
	wake           func()

	held []Slot
	// listAt is when to list our slots again, because held may be incomplete.
	// It is zero if held is known to be whole.
	listAt time.Time
	// doubtUntil is how long a create that had no answer may yet land.
	doubtUntil time.Time
	claims     map[string]*claim // by check
	retry      *time.Timer
}

// A claim is the standing answer to a request, good until ctx ends.
type claim struct {
	request  Request
	node     *corev1.Node
	admitted bool
	err      error
	done     <-chan struct{}
	cancel   context.CancelFunc
}

// NewKeeper returns a Keeper for a Node. It calls wake, from any goroutine,
// when Admit or Sweep may have a new answer.
func NewKeeper(client *kube.Client, namespace, node, instance string, wake func()) *Keeper {
	k := &Keeper{
		leases: client.Leases(namespace), nodes: client.Nodes(), name: node, instance: instance, wake: wake,
		listAt: time.Now(), claims: map[string]*claim{}, retry: time.AfterFunc(time.Hour, wake),
	}
	k.retry.Stop()
	return k
}

// Held returns the slot that backs a check's taint.
func (k *Keeper) Held(check string) (Slot, bool) {
	if i := slices.IndexFunc(k.held, func(s Slot) bool { return s.Check == check }); i >= 0 {
		return k.held[i], true
	}
	return Slot{}, false
}

// Admit reports whether node holds a slot, taking one if it can. Asking again
// makes no request until the answer may have changed. The watch that tells
// when lasts until life ends.
func (k *Keeper) Admit(life context.Context, node *corev1.Node, request Request) (bool, error) {
	if node.UID == "" {
		return false, errNoNode
	}
	if c := k.claims[request.Check]; c != nil {
		select {
		case <-c.done:
		default:
			if c.request == request && c.node.UID == node.UID {
				return c.admitted, c.err
			}
		}
		c.cancel()
	}
	standing, cancel := context.WithCancel(life)
	c := &claim{request: request, node: node, done: standing.Done(), cancel: cancel}
	k.claims[request.Check] = c

	ctx, stop := context.WithTimeout(life, requestTimeout)
	defer stop()
	var p pool
	p, c.err = k.acquire(ctx, node, request)
	c.admitted = p.mine != ""
	err := c.err
	go func() {
		if err != nil {
			pause.For(standing, retryDelay(err))
		} else {
			p.watch(standing, k.leases, request)
		}
		if standing.Err() == nil {
			cancel()
			k.wake()
		}
	}()
	return c.admitted, c.err
}

func (k *Keeper) acquire(ctx context.Context, node *corev1.Node, request Request) (p pool, err error) {
	size := request.Count
	for range attempts {
		list, err := k.leases.List(ctx, metav1.ListOptions{LabelSelector: request.selector()})
		if err != nil {
			return pool{}, fmt.Errorf("list budget slots: %w", err)
		}
		p = pool{version: list.ResourceVersion, taken: map[string]bool{}}
		k.held = slices.DeleteFunc(k.held, func(s Slot) bool { return s.Check == request.Check && s.Pool == request.Pool })
		for i := range list.Items {
			slot := slotOf(&list.Items[i])
			if p.taken[slot.Name] = true; slot.Node != k.name || slot.Instance != k.instance {
				continue
			}
			if k.held = append(k.held, slot); slot.backs(node) && p.mine == "" {
				p.mine = slot.Name
			}
		}
		if p.mine == "" && size == 0 {
			if size, err = k.share(ctx, request.Percent); err != nil {
				return pool{}, err
			}
		}
		if p.size = size; p.mine != "" || p.room() <= 0 {
			break
		}
		lease, err := k.leases.Create(ctx, request.lease(p.pick(request), node, k.instance), metav1.CreateOptions{FieldManager: "muster"})
		if err == nil {
			k.held, p.mine = append(k.held, slotOf(lease)), lease.Name
			break
		} else if !apierrors.IsAlreadyExists(err) {
			k.listAt, k.doubtUntil = time.Now(), time.Now().Add(time.Minute)
			return pool{}, fmt.Errorf("take a budget slot: %w", err)
		}
	}
	return p, nil
}

func (k *Keeper) share(ctx context.Context, percent float64) (int, error) {
	list, err := k.nodes.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, fmt.Errorf("count the Nodes: %w", err)
	}
	return share(percent, int64(len(list.Items))+ptr.Deref(list.RemainingItemCount, 0)), nil
}

// pick chooses at random, to spread out a race, among only as many free names
// as there is room for. Then slots left above a lowered cap still count.
func (p pool) pick(request Request) int {
	skip := rand.IntN(min(p.room(), 1024))
	for index := 0; ; index++ {
		if !p.taken[request.prefix()+strconv.Itoa(index)] {
			if skip--; skip < 0 {
				return index
			}
		}
	}
}

// Sweep frees the slots that are no longer needed. wanted says whether a check
// still asks for one, and carries whether a Node has that check's taint.
func (k *Keeper) Sweep(ctx context.Context, node *corev1.Node, wanted func(check string) bool, carries func(node *corev1.Node, check string) bool) error {
	for check, c := range k.claims {
		if !wanted(check) {
			c.cancel()
			delete(k.claims, check)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := k.relist(ctx)
	for _, slot := range slices.Clone(k.held) {
		if err == nil {
			err = k.sweep(ctx, slot, node, carries)
		}
	}
	if err != nil {
		k.retry.Reset(retryDelay(err))
	} else if !k.listAt.IsZero() {
		k.retry.Reset(time.Until(k.listAt))
	}
	return err
}

func (k *Keeper) sweep(ctx context.Context, slot Slot, node *corev1.Node, carries func(*corev1.Node, string) bool) error {
	c := k.claims[slot.Check]
	if slot.backs(node) && c != nil && c.request.Pool == slot.Pool {
		return nil
	}
	// A Node that has moved to another pool, and has a slot there, needs no second one.
	if moved := c != nil && c.admitted; slot.backs(node) && !moved {
		if carries(node, slot.Check) {
			return nil
		}
		// Our copy may be behind a write whose reply was lost.
		latest, err := k.nodes.Get(ctx, k.name, metav1.GetOptions{})
		if err == nil && carries(latest, slot.Check) {
			return nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("read the Node before freeing a budget slot: %w", err)
		}
	}
	if err := Free(ctx, k.leases, slot); err != nil {
		return err
	}
	k.held = slices.DeleteFunc(k.held, func(s Slot) bool { return s.lease.UID == slot.lease.UID })
	return nil
}

// relist finds slots that an earlier process took, or a create with no reply.
func (k *Keeper) relist(ctx context.Context) error {
	if k.listAt.IsZero() || time.Now().Before(k.listAt) {
		return nil
	}
	slots, err := List(ctx, k.leases, k.name)
	if err != nil && !apierrors.IsForbidden(err) { // credentials that cannot list slots never took one
		return err
	}
	k.held = slices.DeleteFunc(slots, func(s Slot) bool { return s.Instance != k.instance })
	if k.listAt = (time.Time{}); time.Now().Before(k.doubtUntil) {
		k.listAt = k.doubtUntil
	}
	return nil
}

func retryDelay(err error) time.Duration {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return wait.Jitter(30*time.Second, 1) // someone has to fix it
	}
	return wait.Jitter(time.Second, 2)
}
