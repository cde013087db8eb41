package kube_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/cluster/kube"
)

func TestACrowdGivesWayByHowLargeItIsAndHowSlowTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, status int
		took, longest time.Duration
	}{
		"a prompt server":       {5000, http.StatusOK, 250 * time.Millisecond, 0},
		"a prompt refusal":      {5000, http.StatusForbidden, 0, 0},
		"a slow server":         {5000, http.StatusOK, 450 * time.Millisecond, time.Minute},
		"a server that hangs":   {5000, http.StatusOK, kube.RequestTimeout, 5 * time.Minute},
		"too many requests":     {5000, http.StatusTooManyRequests, 0, 5 * time.Minute},
		"a small fleet":         {50, http.StatusTooManyRequests, 0, 3 * time.Second},
		"an unsupported size":   {50_000, http.StatusTooManyRequests, 0, 5 * time.Minute},
		"one that has no count": {0, http.StatusTooManyRequests, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			crowd := kube.NewCrowd(func(context.Context) (int, error) { return c.nodes, nil })
			crowd.Recount(t.Context())
			server := crowd.Listen(kube.RoundTripFunc(func(*http.Request) (*http.Response, error) {
				time.Sleep(c.took)
				return &http.Response{StatusCode: c.status, Body: http.NoBody}, nil
			}))
			var longest time.Duration
			for range 1000 {
				response, _ := server.RoundTrip(nil)
				response.Body.Close()
				answered := time.Now()
				crowd.GiveWay(t.Context())
				longest = max(longest, time.Since(answered))
			}
			if longest > c.longest || longest < c.longest*9/10 {
				t.Errorf("%s: it gave way for up to %v, want %v", name, longest, c.longest)
			}
		})
	}
}

func TestACrowdIsCountedEveryHourOrTwoAndKeepsItsCountThroughAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			counts  int
			failure error
		)
		crowd := kube.NewCrowd(func(context.Context) (int, error) {
			counts++
			return counts, failure
		})
		recountAfter := func(d time.Duration, want int) {
			t.Helper()
			time.Sleep(d)
			crowd.Recount(t.Context())
			if got := crowd.Nodes(); got != want {
				t.Fatalf("it has count %d, want %d", got, want)
			}
		}
		recountAfter(0, 1)
		recountAfter(59*time.Minute, 1)
		failure = errors.New("connection reset")
		recountAfter(2*time.Hour, 1)
		failure = nil
		recountAfter(0, 3)
	})
}
