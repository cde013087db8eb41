//go:build chaos

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/rig"
)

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

func answer(code int, reason metav1.StatusReason) func(*host, *rand.Rand, func()) {
	return network(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d}`, reason, code)
	})
}

var faults = []fault{
	{"request dropped", 8, network(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })},
	{"request delayed", 10, network(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-time.After(time.Second)
		next.ServeHTTP(w, r)
	})},
	{"request black-holed", 3, network(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })},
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
	{"API server restarted", 2, certain(func(h *host, _ *rand.Rand) {
		h.StopAPIServer()
		rig.Must(h.T, h.StartAPIServer(h.T.Context()))
	})},
	{"kill -9", 20, func(h *host, random *rand.Rand, landed func()) {
		if h.Name != survivor {
			// Soon after an edit, it is likely to be between two writes.
			h.configure()
			<-time.After(time.Duration(random.IntN(60)) * time.Millisecond)
			h.restart()
			landed()
		}
	}},
	{"Node deleted", 6, func(h *host, _ *rand.Rand, landed func()) {
		if h.Client.CoreV1().Nodes().Delete(h.T.Context(), h.Name, metav1.DeleteOptions{}) != nil {
			return
		}
		if landed(); h.kubelet { // an agent that has seen one never creates the Node again
			h.kubelet = false
			h.restart()
		}
	}},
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
		drift := pick(random, "no label stable", "label revision=0", "no taint sick:PreferNoSchedule", "no "+budgetedTaint, "no condition Sick")
		if _, ok := h.rival(strings.Contains(drift, "condition"), rig.Set(drift)); ok {
			landed()
		}
	}},
	{"check failed", 20, certain(func(h *host, _ *rand.Rand) { h.Remove("disk-ok") })},
	{"check recovered", 20, certain(func(h *host, _ *rand.Rand) { h.Write("disk-ok", "") })},
	{"files edited", 12, certain(func(h *host, _ *rand.Rand) { h.mend() })},
	{"config broken", 8, certain(func(h *host, random *rand.Rand) {
		rig.Must(h.T, os.WriteFile(h.Path("config.yaml"), []byte(pick(random, "", "labels: [", "apiVersion: muster.internal/v1\nlables: {}")), 0o644))
	})},
	{"inventory broken", 8, certain(func(h *host, random *rand.Rand) {
		h.Write("hosts.csv", pick(random, "", "host,zone\n", "host,zone\nx,b\nx,c\n"))
	})},
}
