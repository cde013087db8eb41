package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/test/rig"
)

func TestAgentRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	m := rig.Private(t).Machine("outage", `
labels: {a: before}
checks:
  - {name: up, file: up, interval: 50ms, gate: boot, taint: "gate:NoSchedule"}
  - {name: blip, file: steady, interval: 50ms, until: cleared, condition: Steady}`)
	m.Write("up", "")
	m.Write("steady", "")
	a := m.Start()
	m.Await("no taint gate:NoSchedule")
	m.Remove("up")
	a.AwaitMetric(1, "muster_check_state", `state="failing"`)

	m.StopAPIServer()
	a.AwaitHTTP("/readyz", http.StatusServiceUnavailable)
	a.AwaitHTTP("/healthz", http.StatusOK)
	// Even an agent that starts during the outage knows nothing against the gate.
	a.Stop()
	a = m.Spawn("--node-labels", "a=during")
	a.AwaitLog("Cannot reconcile the Node")
	rig.Must(t, m.StartAPIServer(t.Context()))
	m.Await("label a=during")
	m.Has("no taint gate:NoSchedule")

	// A running agent's watch is too old for a restarted server. A fault comes and goes meanwhile.
	m.Await("condition Steady=True")
	m.StopAPIServer()
	m.Remove("steady")
	a.AwaitMetric(2, "muster_check_transitions_total", `check="blip"`)
	m.Write("steady", "")
	a.AwaitMetric(3, "muster_check_transitions_total", `check="blip"`)
	rig.Must(t, m.StartAPIServer(t.Context()))
	m.Edit(rig.Set("no label a"))
	m.Await("label a=during", "condition Steady=False")
	a.AwaitRise("muster_lease_renewals_total", `result="success"`)
	equal(t, "taints written since the restart", a.Metric("muster_changes_total", `kind="taint"`), 0)
}

func TestAgentRidesOutRefusalsAndLostReplies(t *testing.T) {
	m := rig.Shared(t).Machine("throttled", "taints: ['t:NoSchedule']")
	m.Create()
	var patches atomic.Int32
	m.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPatch {
			next.ServeHTTP(w, r)
			return
		}
		switch patches.Add(1) {
		case 1, 2:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 3:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
	})
	a := m.Start()
	m.Has("taint t:NoSchedule")
	equal(t, "429s", a.Metric("muster_api_requests_total", `code="429"`), 2)
	equal(t, "keys owned", a.Metric("muster_keys_owned"), 1)
}
