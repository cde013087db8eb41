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
	agent       string
	kind        string // such as "PUT leases"
	sent, ended time.Time
	// A request that is refused was answered, unless the server was too busy or failed.
	answered, refused bool
}

// A ledger has the requests of the current phase.
type ledger struct {
	mu       sync.Mutex
	requests []request
	size     int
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
	r.requests = append(r.requests, request{r.agent, verb + " " + resource, sent, time.Now(),
		err == nil && response.StatusCode < http.StatusTooManyRequests, err != nil || response.StatusCode >= http.StatusBadRequest})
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

	kinds, failed := map[string]int{}, map[string]int{}
	for _, r := range requests {
		kinds[r.kind]++
		if r.refused {
			failed[r.kind]++
		}
	}
	each := float64(len(requests)) / float64(l.size)
	fmt.Printf("%s: %v, %.2f requests an agent, %.0f a second\n", name, took.Round(time.Second), each, float64(len(requests))/took.Seconds())
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		fmt.Printf("  %-15s %6.2f, of which %.2f were refused\n", kind, float64(kinds[kind])/float64(l.size), float64(failed[kind])/float64(l.size))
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

// unreported counts the agents that have yet to write a report after their last write to the Node.
func (l *ledger) unreported() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	behind := map[string]bool{}
	for _, r := range l.requests {
		switch {
		case r.refused:
		case r.kind == "PATCH nodes":
			behind[r.agent] = true
		case r.kind == "PUT leases":
			delete(behind, r.agent)
		}
	}
	return len(behind)
}

// since counts this phase's requests that were answered or given up after a time.
func (l *ledger) since(t time.Time) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range slices.Backward(l.requests) {
		if r.ended.Before(t) {
			break
		}
		count++
	}
	return count
}
