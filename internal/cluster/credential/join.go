package credential

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
)

// joinTimeout is within the time that systemd gives a service to start.
const joinTimeout = 75 * time.Second

// Join trades the join credential in joinFile for node's own, which it writes
// at path. If that file is there already, the host has joined.
//
// Many hosts share the join credential, so it cannot be what entitles one of them
// to a name. A claim does: a secret that the host makes up and stores, then puts
// on its new account, and then shows to get a token. Each step can be repeated,
// so the next start finishes what a crash cut short. Once the token is stored the
// claim is spent, and nothing more can be had with it.
func Join(ctx context.Context, joinFile, path, node string) error {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	log := klog.FromContext(ctx)
	claimFile := path + ".claim"
	needed, err := vacant(path)
	if err != nil {
		return err
	}
	claim, err := os.ReadFile(claimFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !needed && len(claim) == 0 {
		return nil
	}

	j, err := newJoiner(joinFile, node, string(claim))
	if needed {
		if err == nil {
			err = j.enroll(ctx, path, claimFile)
		}
		if err != nil {
			return fmt.Errorf("join as %s: %w", node, err)
		}
		log.Info("Joined the cluster", "node", node, "kubeconfig", path)
	}
	if err == nil {
		err = j.spend(ctx, claimFile)
	}
	if err != nil { // the host has its credential, so this must not stop it
		log.Info("Could not mark the join as finished; the next start will try again", "err", err)
	}
	return nil
}

type joiner struct {
	file       string
	credential *Token
	client     *kube.Client
	cluster    *clientcmdapi.Cluster
	// namespace is the hosts'.
	namespace, node, claim string
	// rejoined is set once the claim is on an account that was opened for it.
	rejoined bool
}

func newJoiner(file, node, claim string) (*joiner, error) {
	config, _, err := kube.AgentConfig(file)
	if err != nil {
		return nil, err
	}
	j := &joiner{file: file, credential: parseToken(config.BearerToken), node: node, claim: claim}
	if j.credential == nil || !strings.HasSuffix(j.credential.namespace, joinNamespaceSuffix) {
		return nil, fmt.Errorf("%s is not a join credential; make one with `muster enroll --join PREFIX`", file)
	}
	j.namespace = strings.TrimSuffix(j.credential.namespace, joinNamespaceSuffix)
	if prefix := j.prefix(); !strings.HasPrefix(node, prefix) {
		return nil, fmt.Errorf("%s is for names that start with %q; rename the host, or give --hostname-override", file, prefix)
	}
	if j.cluster, err = ClusterOf(config); err != nil {
		return nil, err
	}
	j.client, err = kube.New(config)
	return j, err
}

func (j *joiner) prefix() string { return strings.TrimSuffix(j.credential.name, joinNameSuffix) }

func (j *joiner) enroll(ctx context.Context, path, claimFile string) error {
	if j.claim == "" {
		j.claim = rand.Text()
		if err := writeSecret(claimFile, []byte(j.claim)); err != nil {
			return err
		}
	}
	var (
		t        *Token
		announce sync.Once
	)
	backoff := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5}
	err := sleep.Retry(ctx, backoff, j.mayPass, func() (err error) {
		if t, err = j.token(ctx); err != nil && j.mayPass(err) {
			announce.Do(func() { klog.FromContext(ctx).Info("Cannot join yet; retrying", "err", err) })
		}
		return err
	})
	switch {
	case err == nil:
		return Write(path, HostContext, InstallOf(j.file), j.cluster, t)
	case j.mayPass(err):
		return err
	}
	return j.explain(err)
}

// mayPass reports whether a request that failed is worth repeating.
func (j *joiner) mayPass(err error) bool {
	refused := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err)
	// The policy reads accounts from a cache, which may not have the claim yet.
	return !refused || j.rejoined && ByPolicy(err)
}

// token puts the claim on the account, and gets a token for it.
func (j *joiner) token(ctx context.Context) (*Token, error) {
	accounts, account := j.client.ServiceAccounts(j.namespace), Claiming(j.namespace, j.node, ClaimAnnotation, j.claim)
	_, err := accounts.Create(ctx, NewAccount(account), metav1.CreateOptions{})
	if createErr := err; apierrors.IsAlreadyExists(err) || ByPolicy(err) {
		_, err = accounts.Update(ctx, NewAccount(account), metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			return nil, createErr
		}
		j.rejoined = j.rejoined || err == nil
	}
	// After a refusal the account may still be ours, from a try that was cut short.
	if err != nil && !ByPolicy(err) {
		return nil, err
	}
	return NewToken(ctx, j.client, account, DefaultLifetime)
}

func (j *joiner) explain(err error) error {
	switch {
	case ByPolicy(err):
		return fmt.Errorf("%w; if this host was reinstalled, run `muster enroll --rejoin %s`, or else use `muster enroll %[2]s`", err, j.node)
	case !apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w; check that manifests/join is installed", err)
	}
	return fmt.Errorf("the join credential in %s %s; make another with `muster enroll --join %s`", j.file, j.credential.whyRefused(), j.prefix())
}

// spend ends the claim, which whoever can read ServiceAccounts has been able to
// see. So it goes on after an interrupt.
func (j *joiner) spend(ctx context.Context, claimFile string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	account := Claiming(j.namespace, j.node, spentAnnotation, j.claim)
	_, err := j.client.ServiceAccounts(j.namespace).Update(ctx, NewAccount(account), metav1.UpdateOptions{})
	// A refusal means that the claim is spent already, or that the account is not ours.
	if err != nil && !ByPolicy(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return os.Remove(claimFile)
}
