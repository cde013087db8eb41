package kube

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/sleep"
)

const (
	// LongestSpread is the [Crowd.Spread] of the largest cluster that Kubernetes supports.
	LongestSpread = time.Minute
	mostNodes     = 5000

	// An answer that takes longer than prompt has queued, and one that takes swamped has queued behind hundreds.
	prompt  = 250 * time.Millisecond
	swamped = 1250 * time.Millisecond
	// mostSpreads is the longest delay. A report that waits for five minutes does not go stale.
	mostSpreads = 5

	recountEvery = time.Hour
)

// A Crowd is the fleet that an agent shares its API server with. One edit or one
// fault may set all of it going at once, and the server queues only a few hundred
// requests for one ServiceAccount. So after a slow answer, work that nobody waits
// for gives way for a random while, which is the longer the larger the fleet is.
type Crowd struct {
	count func(context.Context) (int, error)

	mu        sync.Mutex
	nodes     int
	recountAt time.Time
	resumeAt  time.Time
}

// NewCrowd returns a Crowd that is empty until count has been called.
func NewCrowd(count func(context.Context) (nodes int, err error)) *Crowd { return &Crowd{count: count} }

// Count asks how many Nodes the cluster has.
func (c *Crowd) Count(ctx context.Context) (int, error) {
	nodes, err := c.count(ctx)
	if err == nil || apierrors.IsForbidden(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.nodes, c.recountAt = nodes, time.Now().Add(wait.Jitter(recountEvery, 1))
	}
	return nodes, err
}

// Recount counts if the last count is old. That one stands if it fails.
func (c *Crowd) Recount(ctx context.Context) {
	c.mu.Lock()
	due := !time.Now().Before(c.recountAt)
	c.mu.Unlock()
	if due {
		_, _ = c.Count(ctx)
	}
}

// Nodes returns the last count.
func (c *Crowd) Nodes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes
}

// Spread returns how long the fleet should take over something that each of its Nodes does.
func (c *Crowd) Spread() time.Duration {
	return LongestSpread * time.Duration(min(c.Nodes(), mostNodes)) / mostNodes
}

// Listen returns next, with each of its answers timed.
func (c *Crowd) Listen(next http.RoundTripper) http.RoundTripper {
	return RoundTripFunc(func(request *http.Request) (*http.Response, error) {
		sent := time.Now()
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			c.Answered(swamped)
		} else {
			c.Answered(time.Since(sent))
		}
		return response, err
	})
}

// Answered notes how long the latest answer took.
func (c *Crowd) Answered(took time.Duration) {
	busy := float64(min(max(took, prompt), swamped)-prompt) / float64(swamped-prompt)
	delay := time.Duration(rand.Float64() * busy * float64(mostSpreads*c.Spread()))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumeAt = time.Now().Add(delay)
}

// Delay returns for how much longer to give way, which is zero while the server is prompt.
func (c *Crowd) Delay() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(0, time.Until(c.resumeAt))
}

// GiveWay waits out the delay, and returns false if ctx ends first.
func (c *Crowd) GiveWay(ctx context.Context) bool {
	delay := c.Delay()
	return delay == 0 || sleep.For(ctx, delay)
}
