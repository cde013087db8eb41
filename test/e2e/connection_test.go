package e2e_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/test/rig"
)

// A relay carries a client's TCP connections, and can make those that are open
// drop every byte, as a load balancer that has lost its state does.
type relay struct {
	client *kube.Client
	// opened counts connections. The first dead of them drop bytes.
	opened, dead atomic.Int32
}

func newRelay(m *rig.Machine) *relay {
	server, err := url.Parse(m.Credentials.Host)
	rig.Must(m.T, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(m.T, err)
	m.T.Cleanup(func() { listener.Close() })

	r, config := &relay{}, rest.CopyConfig(m.Credentials)
	config.Host = "https://" + listener.Addr().String()
	r.client, err = kube.New(config)
	rig.Must(m.T, err)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server.Host)
			if err != nil {
				near.Close()
				continue
			}
			number := r.opened.Add(1)
			go r.carry(number, near, far)
			go r.carry(number, far, near)
		}
	}()
	return r
}

func (r *relay) carry(number int32, from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if number > r.dead.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction notices a failure
		}
	}
}

func TestOnlyAConnectionThatDropsBytesIsReplaced(t *testing.T) {
	r := rig.Shared(t)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	// On this connection every request hangs, from before the other one breaks.
	slow := r.Machine("hanging-requests", "")
	slow.Intercept(func(_ http.ResponseWriter, req *http.Request, _ http.Handler) { <-req.Context().Done() })
	slow.Credentials.QPS = 0 // or the client would end the long request itself, as an agent's does
	healthy := newRelay(slow)
	hang := func(ctx context.Context) error {
		return failure(healthy.client.Leases("muster").Get(ctx, "slot", metav1.GetOptions{}))
	}
	hung := make(chan error, 1)
	running.Go(func() { hung <- hang(ctx) })
	awaitCount(r, "connections", &healthy.opened, 1)

	m := r.Machine("dropped-bytes", "")
	broken := newRelay(m)
	registrar := register.New(broken.client.Nodes(), broken.client.Leases(corev1.NamespaceNodeLease), register.Machine{Name: m.Name})
	var failures, renewals atomic.Int32
	registrar.OnRenew = func(err error) {
		if err != nil {
			failures.Add(1)
		} else {
			renewals.Add(1)
		}
	}
	rig.Must(t, failure(registrar.Register(ctx)))
	broken.dead.Store(broken.opened.Load())
	running.Go(func() { equal(t, "Heartbeat's error", registrar.Heartbeat(ctx), nil) })
	awaitCount(r, "renewals", &renewals, 1)
	// The first renewal comes at any time, so a second may fit before the ping fails.
	if failures.Load() > 2 {
		t.Errorf("%d renewals failed", failures.Load())
	}

	opened := healthy.opened.Load()
	for range 2 {
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		if err := hang(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a request that hangs ended with %v", err)
		}
		cancel()
	}
	equal(t, "connections opened after a timeout", healthy.opened.Load()-opened, 0)
	equal(t, "long requests that were cut", len(hung), 0)
}
