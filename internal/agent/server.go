package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// stuckAfter is longer than any pass can take while it waits for the API server.
const stuckAfter = 3 * time.Minute

// Healthy fails only if a restart would help. An API outage is not such a case.
func (a *Agent) Healthy() error {
	a.checks.Results() // never returns if the checks are deadlocked
	if since := a.busySince.Load(); since != nil && time.Since(*since) > stuckAfter {
		return fmt.Errorf("a pass has been running for %v", time.Since(*since).Round(time.Second))
	}
	return nil
}

// Serve answers /metrics, /healthz, /readyz and /status until ctx ends.
func (a *Agent) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: a.routes(), MaxHeaderBytes: 16 << 10,
		ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (a *Agent) routes() http.Handler {
	mux := http.NewServeMux()
	// A compressor would cost more memory than the page is long.
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, a.Healthy()) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		var err error
		if a.outcome.Load().Err != nil {
			err = errors.New("the Node is not reconciled; `muster status` on the host says why")
		}
		answer(w, err)
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		// The name is checked too, so that a web page cannot rebind its own to loopback.
		name := (&url.URL{Host: r.Host}).Hostname()
		_, notAddress := netip.ParseAddr(name)
		if from, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !from.Addr().IsLoopback() || notAddress != nil && name != "localhost" {
			http.Error(w, "/status has probe output in it, so it answers loopback only", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(a.Status()) // it fails only if the client has gone
	})
	return mux
}

func answer(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Ask returns the status of the agent that listens at address.
func Ask(ctx context.Context, address string) (status Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/status", nil)
	if err != nil {
		return status, err
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return status, fmt.Errorf("no agent answers at %s: %w", address, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return status, fmt.Errorf("%s answered %s; an agent gives its status to 127.0.0.1 only", address, response.Status)
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil || status.Node == "" {
		return status, fmt.Errorf("what answers at %s is not a muster agent", address)
	}
	return status, nil
}
