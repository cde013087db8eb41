package kube

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// An attempt made during an outage must not outlast it by much.
	connectTimeout = 3 * time.Second
	// The resolver waits 5 s for each nameserver that is silent.
	lookupTimeout = 27 * time.Second

	// A connection that drops bytes silently is closed 18 s after the last that
	// it delivered, so the heartbeat that timed out on it is retried on a new
	// one. client-go's own 45 s is longer than a Node may go without. A ping is
	// answered even while requests hang, and a heartbeat every 10 s spares it.
	pingAfter   = 12 * time.Second
	pingTimeout = 6 * time.Second
)

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout, KeepAlive: 30 * time.Second}
	if _, err := netip.ParseAddrPort(address); err != nil {
		dialer.Timeout += lookupTimeout
	}
	return dialer.DialContext(ctx, network, address)
}

// pingSooner sets the health check of the transport that client-go made, which
// has no setting for it but the environment. It returns rt.
func pingSooner(rt http.RoundTripper) http.RoundTripper {
	if os.Getenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS") != "" || os.Getenv("HTTP2_PING_TIMEOUT_SECONDS") != "" {
		return rt
	}
	switch t := rt.(type) {
	case *http.Transport:
		t.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
	case utilnet.RoundTripperWrapper:
		pingSooner(t.WrappedRoundTripper())
	}
	return rt
}

// A RoundTripFunc is an http.RoundTripper that is one function.
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
