package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// WriteBurst is how many writes may be made at once before the ceiling applies.
const WriteBurst = 100

// RequestTimeout is for each request and not for a whole job, which on a server
// that is slow to answer a whole fleet would let nobody finish.
const RequestTimeout = 10 * time.Second

// LimitWrites puts one ceiling on all the clients that are made from config:
// after a burst, perSecond requests other than GET, or any number if it is 0.
// A write waits for its turn, and fails if its context would end first. The
// heartbeat is exempt, since a Node that misses it has its pods evicted.
//
// Such a client also sends each write, list and watch once. client-go would repeat
// it ten times on a Retry-After, inside each try of a caller with its own back-off.
// It gives each request [RequestTimeout] for its answer.
func LimitWrites(config *rest.Config, perSecond float64) {
	config.QPS = -1 // client-go's sign for a caller that paces itself
	if perSecond <= 0 {
		return
	}
	limiter := rate.NewLimiter(rate.Limit(perSecond), WriteBurst)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return RoundTripFunc(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodGet || isHeartbeat(request) {
				return next.RoundTrip(request)
			}
			if err := limiter.Wait(request.Context()); err != nil {
				if request.Body != nil {
					request.Body.Close()
				}
				return nil, fmt.Errorf("over the ceiling of %v writes a second (--max-write-rate): %w", perSecond, err)
			}
			return next.RoundTrip(request)
		})
	})
}

func isHeartbeat(request *http.Request) bool {
	// The server's URL may have a path of its own in front.
	return strings.Contains(request.URL.Path, "/apis/coordination.k8s.io/v1/namespaces/"+corev1.NamespaceNodeLease+"/leases")
}

// A restClient is a rest.RESTClient that does not repeat the requests of a caller
// that paces itself.
type restClient struct {
	*rest.RESTClient
	selfPaced bool
}

// once starts a request that is sent only once, if the caller paces itself.
func (c *restClient) once(verb string) *rest.Request {
	if c.selfPaced {
		return c.Verb(verb).MaxRetries(0)
	}
	return c.Verb(verb)
}

func (c *restClient) do(ctx context.Context, request *rest.Request) rest.Result {
	if c.selfPaced {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
	}
	return request.Do(ctx)
}
