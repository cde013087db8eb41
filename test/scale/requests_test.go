//go:build scale

package scale_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// A request is one that an agent made.
type request struct {
	agent    string
	kind     string // such as "PUT leases"
	sent     time.Time
	answered bool
}

// A ledger has the requests of the current phase.
type ledger struct {
	mu       sync.Mutex
	requests []request
}

type recorder struct {
	*ledger
	agent string
	next  http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	verb := req.Method
	if req.URL.Query().Has("watch") {
		verb = "WATCH"
	}
	path := strings.Split(req.URL.Path, "/")
	resource := path[slices.IndexFunc(path, func(s string) bool { return s == "nodes" || s == "leases" || s == "events" })]
	sent := time.Now()
	response, err := r.next.RoundTrip(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request{r.agent, verb + " " + resource, sent, err == nil && response.StatusCode < 300})
	return response, err
}

// phase runs do, prints the requests made meanwhile, and returns them.
func (l *ledger) phase(name string, do func()) []request {
	began := time.Now()
	do()
	took := time.Since(began)
	l.mu.Lock()
	requests := l.requests
	l.requests = nil
	l.mu.Unlock()

	kinds := map[string]int{}
	for _, r := range requests {
		kinds[r.kind]++
	}
	each := float64(len(requests)) / agents
	fmt.Printf("%s: %v, %.2f requests an agent; at 5,000 Nodes, %.0f requests, or %.0f a second\n",
		name, took.Round(time.Second), each, each*5000, each*5000/took.Seconds())
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		fmt.Printf("  %-13s %6.2f\n", kind, float64(kinds[kind])/agents)
	}
	return requests
}

// peak returns the most of times that fall in any one window.
func peak(times []time.Time, window time.Duration) (most int) {
	slices.SortFunc(times, time.Time.Compare)
	for first, last := 0, 0; last < len(times); last++ {
		for times[last].Sub(times[first]) > window {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
