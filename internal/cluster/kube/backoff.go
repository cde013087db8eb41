package budget

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// A backoff spaces out the tries that follow a failure, and logs each error once.
type backoff struct {
	delay  time.Duration
	logged string
}

// after returns when to try again, which is never if err is nil.
func (b *backoff) after(ctx context.Context, err error, message string) <-chan time.Time {
	if err == nil || ctx.Err() != nil {
		*b = backoff{}
		return nil
	}
	if err.Error() != b.logged {
		b.logged = err.Error()
		klog.FromContext(ctx).Error(err, message)
	}
	b.delay = min(max(2*b.delay, time.Second), longestDelay(err))
	return time.After(wait.Jitter(b.delay, 1))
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

// spreadOver returns how long a fleet may take over something that each of its
// Nodes does. The server queues only a few hundred requests for one ServiceAccount.
func spreadOver(nodes int) time.Duration {
	const perNode = 12 * time.Millisecond
	return time.Duration(min(max(nodes, 0), int(longestSpread/perNode))) * perNode
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
