// Package credential is a host's side of its credential: it trades a join
// credential for one, keeps it in a kubeconfig, and renews it.
package credential

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
)

// A host that was enrolled again is picked up within rereadEvery.
const rereadEvery = time.Minute

// A Credential is an enrolled host's token, which it keeps fresh in its kubeconfig.
type Credential struct {
	path string
	// inUse is newer than stored only while the file cannot be written.
	inUse, stored atomic.Pointer[Token]
}

// Adopt returns the Credential in config, which was loaded from path, and makes
// config follow it. It returns nil if config is not an enrolled host's.
func Adopt(config *rest.Config, path string) *Credential {
	t := parseToken(config.BearerToken)
	if t == nil || path == "" || config.BearerTokenFile != "" {
		return nil
	}
	if t.namespace != HostsNamespace && !writtenForHost(path, t) {
		return nil
	}
	c := &Credential{path: path}
	c.inUse.Store(t)
	c.stored.Store(t)
	config.BearerToken = ""
	config.Wrap(c.authorize)
	return c
}

// authorize gives each request the token that is in use by then.
func (c *Credential) authorize(next http.RoundTripper) http.RoundTripper {
	return kube.RoundTripFunc(func(request *http.Request) (*http.Response, error) {
		return transport.NewBearerAuthRoundTripper(c.inUse.Load().Secret, next).RoundTrip(request)
	})
}

// Node returns the name that the host was enrolled under.
func (c *Credential) Node() string { return c.stored.Load().name }

// Validity returns when the token that a restart would use expires, and its whole life.
func (c *Credential) Validity() (expires time.Time, lifetime time.Duration) {
	t := c.stored.Load()
	return t.Expires, t.lifetime()
}

// Explain adds the cause and the remedy to the server's bare "Unauthorized".
func (c *Credential) Explain(err error) error {
	if c == nil || !apierrors.IsUnauthorized(err) {
		return err
	}
	t := c.inUse.Load()
	return fmt.Errorf("%w: this host's credential %s, so it needs enrolling again: run `muster enroll %s` and put the result at %s",
		err, t.whyRefused(), t.name, c.path)
}

// Keep renews the token whenever it is due, until ctx ends.
func (c *Credential) Keep(ctx context.Context, client *kube.Client) {
	var logged string
	for {
		delay := wait.Jitter(rereadEvery*9/10, 0.1)
		if err := c.Renew(ctx, client); err == nil {
			logged = ""
			if due := time.Until(c.inUse.Load().renewAt()); due > 0 {
				delay = min(delay, due)
			}
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			klog.FromContext(ctx).Error(err, "Cannot renew this host's credential")
		}
		if !sleep.For(ctx, delay) {
			return
		}
	}
}

// Renew takes up a token that someone put in the file, and replaces one that is due.
func (c *Credential) Renew(ctx context.Context, client *kube.Client) error {
	config, user, err := load(c.path)
	if err != nil {
		return err
	}
	if t := parseToken(user.Token); t != nil && t.Secret != c.stored.Load().Secret {
		c.stored.Store(t)
		c.inUse.Store(t)
	}
	t := c.inUse.Load()
	if !time.Now().Before(t.renewAt()) {
		t, err = NewToken(ctx, client, metav1.ObjectMeta{Namespace: t.namespace, Name: t.name}, t.lifetime())
		if err != nil {
			return c.Explain(err)
		}
		c.inUse.Store(t)
	}
	if t == c.stored.Load() {
		return nil
	}
	user.Token = t.Secret
	if err := store(c.path, config); err != nil {
		return err
	}
	c.stored.Store(t)
	klog.FromContext(ctx).Info("Renewed this host's credential", "expires", t.Expires.UTC().Format(time.RFC3339))
	return nil
}
