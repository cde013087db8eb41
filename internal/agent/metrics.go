package agent

import (
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/textfile"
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
}

func newMetrics(a *Agent) *metrics {
	m := &metrics{agent: a, registry: prometheus.NewRegistry()}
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

func (m *metrics) countRenewal(err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	m.renewals.WithLabelValues(result).Inc()
}

func (m *metrics) countRequests(next http.RoundTripper) http.RoundTripper {
	return requestCounter{m.requests, next}
}

type requestCounter struct {
	requests *prometheus.CounterVec
	next     http.RoundTripper
}

func (c requestCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	verb, code := request.Method, "error"
	if strings.Contains(request.URL.RawQuery, "watch=true") {
		verb = "WATCH"
	}
	response, err := c.next.RoundTrip(request)
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	c.requests.WithLabelValues(verb, code).Inc()
	return response, err
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("muster_"+name, help, labels, nil)
}

var (
	buildInfo    = describe("build_info", "Always 1, with the version in its labels.", "version", "goversion")
	modeInfo     = describe("mode", "1 for the current mode: standalone, or kubelet when beside one.", "mode")
	registered   = describe("registered", "1 if the Node exists.")
	lastSuccess  = describe("last_success_timestamp_seconds", "When a pass last succeeded, or 0. One runs at least every minute.")
	ownedKeys    = describe("keys_owned", "Keys in this agent's ownership record.")
	skippedKeys  = describe("keys_skipped", "Wanted keys that are not written, by reason: held, refused, conflict, contested or foreign.", "reason")
	recordUsable = describe("record_usable", "0 if the ownership record is corrupt, too large or from a newer muster.")
	configInfo   = describe("config_info", "Always 1, with the hash of the config in use.", "hash")
	configStale  = describe("config_stale", "1 if the config on disk is broken, so that the last good one is in use.")
	sourceUp     = describe("source_readable", "0 if a source of facts cannot be read, which holds its keys.", "source")

	checkState       = describe("check_state", "1 for a check's current state: undecided, passing, failing or unknown.", "check", "state")
	checkDuration    = describe("check_duration_seconds", "How long a check's latest run took.", "check")
	checkTransitions = describe("check_transitions_total", "Changes of a check's state.", "check")
	gateClosed       = describe("gate_closed", "1 while a gate keeps its taint on.", "check")
	slotHeld         = describe("budget_slot_held", "1 while a check holds a slot of its budget.", "check")
	slotWaiting      = describe("budget_waiting", "1 while a failing check has no taint because its budget is full.", "check")

	credentialLeft = describe("credential_remaining_seconds", "Time until an enrolled host's stored token expires.")
	credentialLife = describe("credential_lifetime_seconds", "The whole life of that token. It is renewed after a third of it.")
)

// Describe sends nothing: which series exist depends on the config.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := func(desc *prometheus.Desc, on bool, labels ...string) {
		gauge(desc, map[bool]float64{true: 1}[on], labels...)
	}
	s := m.agent.Status()
	gauge(buildInfo, 1, s.Version, runtime.Version())
	gauge(configInfo, 1, s.ConfigHash)
	gauge(lastSuccess, float64(max(s.LastSuccess.Unix(), 0)))
	flag(registered, s.Registered)
	flag(configStale, s.ConfigError != "")
	flag(recordUsable, s.RecordError == "")
	for _, mode := range []Mode{Standalone, BesideKubelet} {
		flag(modeInfo, s.Mode == mode, string(mode))
	}
	owned := 0
	if p := m.agent.outcome.Load().Plan; p != nil {
		owned = p.Owned()
	}
	gauge(ownedKeys, float64(owned))
	for _, op := range []plan.Op{plan.Held, plan.Refused, plan.Conflict, plan.Contested, plan.Foreign} {
		gauge(skippedKeys, float64(count(s.Keys, op)), string(op))
	}
	for _, source := range s.Sources {
		flag(sourceUp, source.Error == "", textfile.Printable(source.Name))
	}
	for _, c := range s.Checks {
		for _, state := range []check.State{check.Undecided, check.Passing, check.Failing, check.Unknown} {
			flag(checkState, c.State == state, c.Name, string(state))
		}
		gauge(checkDuration, c.result.Duration.Seconds(), c.Name)
		out <- prometheus.MustNewConstMetric(checkTransitions, prometheus.CounterValue, float64(c.result.Transitions), c.Name)
		if c.Gate != "" {
			flag(gateClosed, c.Gate == plan.GateClosed, c.Name)
		}
		if c.budgeted {
			flag(slotHeld, c.Slot != "", c.Name)
			flag(slotWaiting, c.Waiting, c.Name)
		}
	}
	if credential := m.agent.credential; credential != nil {
		expires, lifetime := credential.Validity()
		gauge(credentialLeft, time.Until(expires).Seconds())
		gauge(credentialLife, lifetime.Seconds())
	}
}
