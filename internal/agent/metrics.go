package agent

import (
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
)

// metrics counts what happens, and reads everything else from the agent's
// status at each scrape, so that a removed check leaves no series behind.
type metrics struct {
	agent    *Agent
	registry *prometheus.Registry

	changes, repairs, renewals, requests *prometheus.CounterVec
	passDuration                         prometheus.Histogram

	mu sync.Mutex
	// raised counts, by check, how often an imported condition has become true.
	raised map[string]int64
}

func newMetrics(a *Agent) *metrics {
	m := &metrics{agent: a, registry: prometheus.NewRegistry(), raised: map[string]int64{}}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "muster", Name: name, Help: help}, labels)
		m.registry.MustRegister(vec)
		return vec
	}
	m.changes = counter("changes_total", "Keys written to the Node, by kind.", "kind")
	m.repairs = counter("repairs_total", "Changes that undid another writer's change, by kind.", "kind")
	m.renewals = counter("lease_renewals_total", "Renewals of a standalone Node's Lease, by result: success or error.", "result")
	m.requests = counter("api_requests_total", "Requests to the API server, by HTTP verb (or WATCH) and status code (or error).", "verb", "code")
	m.passDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "muster_pass_duration_seconds", Help: "How long successful passes took, writes included.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	})
	m.registry.MustRegister(m.passDuration, m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	// A counter that starts at zero shows its first increase.
	for _, kind := range []plan.Kind{plan.Label, plan.Annotation, plan.Taint, plan.Condition, plan.Resource, plan.Field} {
		m.changes.WithLabelValues(string(kind))
		m.repairs.WithLabelValues(string(kind))
	}
	m.renewals.WithLabelValues("success")
	m.renewals.WithLabelValues("error")
	return m
}

func (m *metrics) countWrite(w reconcile.Write) {
	for _, c := range w.Changes {
		m.changes.WithLabelValues(string(c.Kind)).Inc()
	}
	for _, c := range w.Repairs {
		m.repairs.WithLabelValues(string(c.Kind)).Inc()
	}
}

func (m *metrics) countNotice(n health.Notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n.Position == 0 { // the runner counts matches, even those that get no Event
		m.raised[n.Check]++
	}
}

func (m *metrics) countRenewal(err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	m.renewals.WithLabelValues(result).Inc()
}

func (m *metrics) countRequests(next http.RoundTripper) http.RoundTripper {
	return kube.RoundTripFunc(func(request *http.Request) (*http.Response, error) {
		verb, code := request.Method, "error"
		if strings.Contains(request.URL.RawQuery, "watch=true") {
			verb = "WATCH"
		}
		response, err := next.RoundTrip(request)
		if err == nil {
			code = strconv.Itoa(response.StatusCode)
		}
		m.requests.WithLabelValues(verb, code).Inc()
		return response, err
	})
}
