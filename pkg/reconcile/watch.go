package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/pkg/register"
)

// A sighting is the latest news of the Node: a version, its absence, or an error.
type sighting struct {
	node    *corev1.Node
	version string
	listed  bool // there was a gap before this one
	err     error
}

// take updates the cached Node, and returns the watch's error.
func (r *Reconciler) take(s sighting) error {
	if s.err != nil {
		return s.err
	}
	if r.node != nil {
		// The watch lags behind the replies to our own writes. After a gap, an
		// older version may instead mean a restored etcd, so ask.
		if order, err := resourceversion.CompareResourceVersion(s.version, r.node.ResourceVersion); err == nil && order < 0 {
			r.stale = r.stale || s.listed
			return nil
		}
	}
	r.node, r.stale = s.node, false
	return nil
}

// follow lists and watches the Node. A stock informer would do, but its
// back-off leaves it blind for most of a minute after an outage.
func (r *Reconciler) follow(ctx context.Context, out chan sighting) {
	send := func(s sighting) {
		select {
		case unread := <-out: // only the latest matters
			s.listed = s.listed || unread.listed
		default:
		}
		out <- s
	}
	whenAway, whenBusy := watchBackoff, busyBackoff
	for ctx.Err() == nil {
		began := time.Now()
		version, err := r.list(ctx, send)
		for err == nil {
			version, err = r.watch(ctx, version, send)
		}
		if time.Since(began) > time.Minute {
			whenAway, whenBusy = watchBackoff, busyBackoff
		}
		// A watch that merely ended is no news until listing again fails too.
		if !errors.Is(err, errWatchEnded) {
			send(sighting{err: err})
		}
		switch {
		case costsNothing(err):
			sleep.For(ctx, r.atLeast(whenAway.Step()))
		case errors.Is(err, context.DeadlineExceeded):
			whenBusy.Duration = whenBusy.Cap // it is overloaded, and may still be working on our request
			fallthrough
		default:
			sleep.For(ctx, r.atLeast(nextDelay(&whenBusy, err)))
		}
	}
}

var errWatchEnded = errors.New("the watch ended")

// costsNothing reports whether a failure was no work for a server, unlike a
// request that it refused or was too slow to answer.
func costsNothing(err error) bool {
	return errors.Is(err, errWatchEnded) || errors.As(err, new(*net.OpError)) || utilnet.IsProbableEOF(errors.Unwrap(err))
}

func (r *Reconciler) selector() string {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, r.opts.Name).String()
}

func (r *Reconciler) list(ctx context.Context, send func(sighting)) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := r.nodes.List(ctx, metav1.ListOptions{FieldSelector: r.selector()})
	if err != nil {
		return "", fmt.Errorf("list Node %s: %w", r.opts.Name, err)
	}
	s := sighting{version: list.ResourceVersion, listed: true}
	if len(list.Items) > 0 {
		s.node = r.seen(&list.Items[0])
	}
	send(s)
	return list.ResourceVersion, nil
}

// watch returns no error if it ran its full time, so that it can be resumed.
func (r *Reconciler) watch(ctx context.Context, version string, send func(sighting)) (string, error) {
	lifetime := wait.Jitter(7*time.Minute, 0.4).Truncate(time.Second)
	end := time.Now().Add(lifetime - time.Second)
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	defer cancel()

	unanswered := time.AfterFunc(requestTimeout, cancel)
	w, err := r.nodes.Watch(ctx, metav1.ListOptions{
		FieldSelector: r.selector(), ResourceVersion: version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(lifetime.Seconds())),
	})
	unanswered.Stop()
	if err != nil {
		return "", fmt.Errorf("watch Node %s: %w", r.opts.Name, err)
	}
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return "", errWatchEnded
		case event, open := <-w.ResultChan():
			node, ok := event.Object.(*corev1.Node)
			if !open && time.Now().After(end) {
				return version, nil
			}
			if !ok {
				return "", errWatchEnded // cut short, or our version is too old
			}
			version = node.ResourceVersion
			switch event.Type {
			case watch.Added, watch.Modified:
				send(sighting{node: r.seen(node), version: version})
			case watch.Deleted:
				r.seen(node)
				send(sighting{version: version})
			}
		}
	}
}

// seen tells the Registrar of a kubelet at once: the loop may be busy, and may
// never see this version.
func (r *Reconciler) seen(node *corev1.Node) *corev1.Node {
	node = slim(node)
	if r.opts.Registrar != nil && register.KubeletReported(node) {
		r.opts.Registrar.SetNode(node)
	}
	return node
}

// slim drops the two largest parts of a Node, which no plan reads or patches.
func slim(node *corev1.Node) *corev1.Node {
	node.ManagedFields, node.Status.Images = nil, nil
	return node
}
