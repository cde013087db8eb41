package agent

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/kube"
)

const (
	requestTimeout = 10 * time.Second
	maxMessage     = 1024
)

// events posts Events in the background, so that a repair never waits for one.
// As in Kubernetes, delivery is best effort: the log has everything.
type events struct {
	client *kube.Client
	node   string
	log    klog.Logger
	queue  chan *corev1.Event

	uid   atomic.Pointer[types.UID]
	known chan struct{} // closed once uid is set
	once  sync.Once
}

func newEvents(client *kube.Client, node string, log klog.Logger) *events {
	return &events{client: client, node: node, log: log, queue: make(chan *corev1.Event, 256), known: make(chan struct{})}
}

// observe learns the Node's UID, without which `kubectl describe` shows no Event.
func (e *events) observe(node *corev1.Node) {
	if node != nil {
		e.uid.Store(new(node.UID))
		e.once.Do(func() { close(e.known) })
	}
}

func (e *events) post(kind, reason string, lines ...string) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(e.node[:min(len(e.node), 230)], ".-"), now.UnixNano())},
		Type:       kind, Reason: reason, Message: summarize(lines),
		Source:              corev1.EventSource{Component: "muster", Host: e.node},
		ReportingController: "muster", FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	select {
	case e.queue <- event:
	default:
		e.log.V(2).Info("Dropped an Event: too many are waiting", "reason", reason)
	}
}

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

// deliver posts until ctx ends, and then gives what is left a last second.
func (e *events) deliver(ctx context.Context) {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })()
	select {
	case <-ctx.Done():
	case <-e.known:
	}
	for e.uid.Load() != nil && sending.Err() == nil {
		select {
		case event := <-e.queue:
			e.send(sending, event)
		case <-ctx.Done():
			if len(e.queue) == 0 {
				return
			}
		}
	}
}

func (e *events) send(ctx context.Context, event *corev1.Event) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	event.InvolvedObject = corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node, UID: *e.uid.Load()}
	if _, err := e.client.Events().Create(ctx, event, metav1.CreateOptions{}); err != nil {
		e.log.Info("Could not post an Event", "reason", event.Reason, "err", err)
	}
}
