//go:build chaos

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/rig"
)

// forever outlasts any run, so the checker need not know what time it was.
const forever = 24 * time.Hour

// A fault calls landed once it has happened, which for a network fault is when
// a request meets it.
type fault struct {
	name   string
	weight int
	inject func(h *host, random *rand.Rand, landed func())
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// certain makes a fault of something that always happens.
func certain(do func(*host, *rand.Rand)) func(*host, *rand.Rand, func()) {
	return func(h *host, random *rand.Rand, landed func()) {
		do(h, random)
		landed()
	}
}

// network arms the proxy, and gives the agent a reason to make a request.
func network(intercept rig.Interceptor) func(*host, *rand.Rand, func()) {
	return func(h *host, _ *rand.Rand, landed func()) {
		select {
		case h.armed <- func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			landed()
			intercept(w, r, next)
		}:
			h.configure()
		default:
		}
	}
}

func refusal(code int, reason metav1.StatusReason) rig.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d}`, reason, code)
	}
}

func answer(code int, reason metav1.StatusReason) func(*host, *rand.Rand, func()) {
	return network(refusal(code, reason))
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// slotOutage has every request about slots meet intercept for a few seconds.
func slotOutage(intercept rig.Interceptor) func(*host, *rand.Rand, func()) {
	return func(h *host, _ *rand.Rand, landed func()) {
		first := sync.OnceFunc(landed)
		h.slotOutage.Store(&outage{time.Now().Add(3 * time.Second), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			first()
			intercept(w, r, next)
		}})
		h.configure()
	}
}

// possible makes a fault of something that reports whether it happened.
func possible(do func(*host, *rand.Rand) bool) func(*host, *rand.Rand, func()) {
	return func(h *host, random *rand.Rand, landed func()) {
		if do(h, random) {
			landed()
		}
	}
}

// order gives an order, for one of these lifetimes, to an agent that knows of them.
func order(annotation string, lifetimes ...time.Duration) func(*host, *rand.Rand, func()) {
	return possible(func(h *host, random *rand.Rand) bool {
		return !mixed(h.Name) && h.order(annotation, pick(random, lifetimes...))
	})
}

var faults = []fault{
	{"request dropped", 8, network(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })},
	{"request delayed", 10, network(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-time.After(time.Second)
		next.ServeHTTP(w, r)
	})},
	{"request black-holed", 3, network(hang)},
	{"Lease requests hung", 4, slotOutage(hang)},
	{"Lease requests refused", 6, slotOutage(refusal(http.StatusForbidden, metav1.StatusReasonForbidden))},
	{"reply lost", 12, network(func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	})},
	{"409", 6, answer(http.StatusConflict, metav1.StatusReasonConflict)},
	{"410", 6, answer(http.StatusGone, metav1.StatusReasonExpired)},
	{"429", 6, answer(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)},
	{"500", 6, answer(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
	{"connection cut", 8, certain(func(h *host, _ *rand.Rand) { h.sever() })},
	{"API server restarted", 1, certain(func(h *host, _ *rand.Rand) {
		h.StopAPIServer()
		rig.Must(h.T, h.StartAPIServer(h.T.Context()))
	})},
	{"kill -9", 24, possible(func(h *host, random *rand.Rand) bool {
		if h.Name == survivor {
			return false
		}
		// Soon after an edit, it is likely to be between two writes.
		h.configure()
		<-time.After(time.Duration(random.IntN(60)) * time.Millisecond)
		return h.restart(func() {})
	})},
	{"rebooted", 6, possible(func(h *host, random *rand.Rand) bool {
		return h.Name != survivor && h.restart(func() { h.Write("root/proc/sys/kernel/random/boot_id", fmt.Sprint(random.Uint64())) })
	})},
	{"upgraded or rolled back", 12, possible(func(h *host, _ *rand.Rand) bool {
		return mixed(h.Name) && h.restart(h.swapRelease)
	})},
	{"Node deleted", 4, possible(func(h *host, _ *rand.Rand) bool {
		if h.Client.CoreV1().Nodes().Delete(h.T.Context(), h.Name, metav1.DeleteOptions{}) != nil {
			return false
		}
		if h.kubelet { // an agent that has seen one never creates the Node again
			h.kubelet = false
			h.restart(func() {})
		}
		return true
	})},
	{"record deleted", 8, possible(func(h *host, random *rand.Rand) bool {
		if code, _ := h.agent.Get("/readyz"); mixed(h.Name) || code != http.StatusOK {
			return false // it takes an agent that has seen the record to put it back
		}
		lost := []string{"no annotation " + plan.RecordAnnotation(""), "no annotation " + plan.MemoAnnotation("")}
		_, ok := h.rival(false, rig.Set(lost[:1+random.IntN(2)]...))
		return ok
	})},
	{"paused or resumed", 12, order(orders.PauseAnnotation, 0, 0, 0, 2*time.Second, forever)},
	{"silenced or unsilenced", 10, order(orders.SilenceAnnotation("disk"), 0, 0, 2*time.Second, forever)},
	{"cleared", 16, order(orders.ClearAnnotation("array"), forever)},
	{"kubelet arrived", 3, func(h *host, _ *rand.Rand, landed func()) {
		if h.Name != survivor && !h.kubelet && h.startKubelet() {
			landed()
		}
	}},
	{"rival changed its key", 40, func(h *host, random *rand.Rand, landed func()) {
		key := pick(random, rivalKeys...)
		if _, ok := h.rival(strings.HasPrefix(key, "condition"), rig.Set(pick(random, key+"=True", key+"=False", "no "+key))); ok {
			landed()
		}
	}},
	{"rival changed our key", 14, func(h *host, random *rand.Rand, landed func()) {
		drift := pick(random, "no label stable", "label revision=0", "no taint sick:PreferNoSchedule", "no "+budgetedTaint, "no "+latchedTaint, "no condition Sick")
		if _, ok := h.rival(strings.Contains(drift, "condition"), rig.Set(drift)); ok {
			landed()
		}
	}},
	{"check failed", 36, certain(func(h *host, random *rand.Rand) { h.Remove(pick(random, probed...)) })},
	{"check recovered", 60, certain(func(h *host, random *rand.Rand) { h.Write(pick(random, probed...), "") })},
	{"files edited", 12, certain(func(h *host, _ *rand.Rand) { h.mend() })},
	{"config broken", 8, certain(func(h *host, random *rand.Rand) {
		rig.Must(h.T, os.WriteFile(h.Path("config.yaml"), []byte(pick(random, "", "labels: [", "apiVersion: muster.internal/v1\nlables: {}")), 0o644))
	})},
	{"inventory broken", 8, certain(func(h *host, random *rand.Rand) {
		h.Write("hosts.csv", pick(random, "", "host,zone\n", "host,zone\nx,b\nx,c\n"))
	})},
}
