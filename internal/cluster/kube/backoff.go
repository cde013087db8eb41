package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// A Backoff spaces out the tries that follow a failure, and logs each error once.
type Backoff struct {
	// Least is the shortest delay, and Message what is logged.
	Least   time.Duration
	Message string

	delay  time.Duration
	logged string
}

// After returns how long to wait after a try, which is 0 if it succeeded.
func (b *Backoff) After(ctx context.Context, err error) time.Duration {
	if err == nil || ctx.Err() != nil {
		b.delay, b.logged = 0, ""
		return 0
	}
	if err.Error() != b.logged {
		b.logged = err.Error()
		klog.FromContext(ctx).Error(err, b.Message)
	}
	b.delay = min(max(2*b.delay, b.Least), longestDelay(err))
	return wait.Jitter(b.delay, 1)
}

func longestDelay(err error) time.Duration {
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err):
		return 5 * time.Minute // someone has to fix it, and a kubelet's credentials never may
	case apierrors.IsTooManyRequests(err) || errors.Is(err, context.DeadlineExceeded):
		return time.Minute // a whole fleet may be asking
	}
	return 15 * time.Second
}
