package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
)

const (
	maxMessage = 1024
	// maxEvents is how many are remembered, sent or not.
	maxEvents = 64
	// Events get only a small part of the agent's writes, so that they never delay a taint.
	eventBurst = 25
	eventEvery = 5 * time.Second
)

// An event is all that two occurrences must share to merge into one Event.
type event struct {
	kind, reason, message string
	// component is empty for muster's own.
	component string
}

// A series is the occurrences of one event.
type series struct {
	event
	name        string // of the Event, once there is one
	first, last time.Time
	count, sent int32
}

// events posts Events in the background, so that a repair never waits for one.
// As in Kubernetes, delivery is best effort: the log has everything.
type events struct {
	client *kube.Events
	crowd  *kube.Crowd
	node   string
	log    klog.Logger
	due    chan struct{}

	mu  sync.Mutex
	uid types.UID
	all []*series // the least recent first
}

func newEvents(client *kube.Events, crowd *kube.Crowd, node string, log klog.Logger) *events {
	return &events{client: client, crowd: crowd, node: node, log: log, due: make(chan struct{}, 1)}
}

// setNode gives the Node's UID, without which `kubectl describe` shows no Event.
func (e *events) setNode(node *corev1.Node) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if node == nil || node.UID == e.uid {
		return
	}
	// What has been sent is about another Node, and nothing merges into it.
	e.all = slices.DeleteFunc(e.all, func(s *series) bool { return s.sent > 0 })
	e.uid = node.UID
	sleep.Wake(e.due)
}

func (e *events) post(ev event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := &series{event: ev, first: time.Now()}
	if i := slices.IndexFunc(e.all, func(s *series) bool { return s.event == ev }); i >= 0 {
		s = e.all[i]
		e.all = slices.Delete(e.all, i, i+1)
	} else if len(e.all) == maxEvents {
		// Forget one that has been sent, or failing that the oldest.
		i = max(0, slices.IndexFunc(e.all, func(s *series) bool { return s.sent == s.count }))
		e.all = slices.Delete(e.all, i, i+1)
	}
	s.count++
	s.last = time.Now()
	e.all = append(e.all, s)
	sleep.Wake(e.due)
}

// next returns the series to send, warnings first, or nil.
func (e *events) next() *series {
	e.mu.Lock()
	defer e.mu.Unlock()
	var found *series
	for _, s := range e.all {
		if s.sent < s.count && e.uid != "" && (found == nil || s.kind == corev1.EventTypeWarning && found.kind != s.kind) {
			found = s
		}
	}
	return found
}

// deliver posts until ctx ends, and then gives what is left a last second.
func (e *events) deliver(ctx context.Context) {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })()
	limiter := rate.NewLimiter(rate.Every(eventEvery), eventBurst)
	var logged string
	for {
		s := e.next()
		if s == nil {
			if ctx.Err() != nil {
				return
			}
			select {
			case <-ctx.Done():
			case <-e.due:
			}
			continue
		}
		e.crowd.GiveWay(ctx)
		if limiter.Wait(sending) != nil {
			return
		}
		if err := e.send(sending, s); isNew(&logged, err) {
			e.log.Info("Could not post an Event", "reason", s.reason, "err", err)
		}
	}
}

func (e *events) send(ctx context.Context, shared *series) error {
	e.mu.Lock()
	s, uid := *shared, e.uid
	shared.sent = shared.count
	e.mu.Unlock()

	if s.name != "" {
		patch := fmt.Appendf(nil, `{"count":%d,"lastTimestamp":%q}`, s.count, s.last.UTC().Format(time.RFC3339))
		_, err := e.client.Patch(ctx, s.name, types.MergePatchType, patch, metav1.PatchOptions{})
		if !apierrors.IsNotFound(err) { // it may have expired
			return err
		}
	}
	created, err := e.client.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(e.node[:min(len(e.node), 230)], ".-"), time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node, UID: uid},
		Type:           s.kind, Reason: s.reason, Message: s.message,
		Source:              corev1.EventSource{Component: cmp.Or(s.component, "muster"), Host: e.node},
		ReportingController: "muster", FirstTimestamp: metav1.NewTime(s.first), LastTimestamp: metav1.NewTime(s.last), Count: s.count,
	}, metav1.CreateOptions{})
	if err == nil {
		shared.name = created.Name // which only this goroutine touches
	}
	return err
}

// summarize joins as many lines as fit in an Event.
func summarize(lines []string) string {
	var text string
	for i, line := range lines {
		if i > 0 && len(text)+len(line) > maxMessage-32 {
			text += fmt.Sprintf("; and %d more", len(lines)-i)
			break
		}
		text += "; " + line
	}
	text = strings.TrimPrefix(text, "; ")
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
}
