// Package enroll gives a host outside the cluster a credential that it can
// renew by itself and that an admin can revoke: a ServiceAccount named after
// its Node, which the admission policy confines to that Node.
package enroll

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
)

// expiresAnnotation is on a join credential's account, for listing it.
const expiresAnnotation = "muster.internal/expires"

// An Admin hands out and ends the credentials of one install's hosts.
type Admin struct {
	// Client was made from Config.
	Client *kube.Client
	Config *rest.Config
	// Install is the namespace of slots and reports, and Namespace that of the hosts' ServiceAccounts.
	Install, Namespace string
	// OnWait is called before each wait of [RevocationLag].
	OnWait func()
}

// A Request says what kubeconfig to write.
type Request struct {
	Path string
	// Cluster is the server as a host reaches it.
	Cluster  *clientcmdapi.Cluster
	Lifetime time.Duration
}

// Issued describes a credential that was written.
type Issued struct {
	Expires  time.Time
	Warnings []string
}

// Enroll writes a kubeconfig for node.
func (a Admin) Enroll(ctx context.Context, node string, r Request) (Issued, error) {
	return a.issue(ctx, r, grant{
		account: metav1.ObjectMeta{Namespace: a.Namespace, Name: node},
		context: credential.HostContext, manifests: "manifests/access",
		prove: proveHost,
	})
}

// Invite writes a kubeconfig that hosts whose names start with prefix can [credential.Join] with.
func (a Admin) Invite(ctx context.Context, prefix string, r Request) (Issued, error) {
	account := credential.JoinAccount(a.Namespace, prefix)
	issued, err := a.issue(ctx, r, grant{
		account: account,
		context: credential.JoinContext, manifests: "manifests/join",
		prove: a.ProveJoin,
	})
	if err != nil {
		return issued, err
	}
	accounts := a.Client.ServiceAccounts(account.Namespace)
	stored, err := accounts.Get(ctx, account.Name, metav1.GetOptions{})
	expires := issued.Expires.UTC().Format(time.RFC3339)
	if err == nil && expires > stored.Annotations[expiresAnnotation] { // an earlier token may outlast this one
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, expiresAnnotation, expires)
		_, err = accounts.Patch(ctx, account.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		issued.Warnings = append(issued.Warnings, "--list will not show when this expires: "+err.Error())
	}
	return issued, nil
}

// A grant is a kind of credential, for one account.
type grant struct {
	account metav1.ObjectMeta
	// context names the kubeconfig's, and manifests is what installs the rights.
	context, manifests string
	// prove returns an error unless the holder is confined.
	prove func(ctx context.Context, holder *kube.Client) error
}

// issue hands a token out only after seeing the server confine it.
func (a Admin) issue(ctx context.Context, r Request, g grant) (issued Issued, err error) {
	if err := credential.CheckReplaceable(r.Path, g.account.Namespace, g.account.Name); err != nil {
		return issued, err
	}
	install := "run `kubectl apply -k " + g.manifests + "` first, or give --hosts-namespace"
	accounts := a.Client.ServiceAccounts(g.account.Namespace)
	_, err = accounts.Create(ctx, credential.NewAccount(g.account), metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return issued, fmt.Errorf("%w; %s", err, install)
	case apierrors.IsAlreadyExists(err):
		old, err := accounts.Get(ctx, g.account.Name, metav1.GetOptions{})
		if err == nil && how(old.ObjectMeta) == rejoining { // or a join credential could still claim it
			delete(old.Annotations, credential.RejoinAnnotation)
			_, err = accounts.Update(ctx, old, metav1.UpdateOptions{})
		}
		if err != nil {
			return issued, fmt.Errorf("reuse the ServiceAccount: %w", err)
		}
		if old.Labels[credential.JoinedLabel] != "" {
			issued.Warnings = append(issued.Warnings, "a host has joined under this name, and its tokens stay valid; to end them, revoke it and enroll again")
		}
	case err != nil:
		return issued, fmt.Errorf("create the ServiceAccount: %w", err)
	default:
		defer func() {
			if err != nil { // leave no account that nobody holds, even after an interrupt
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
				defer cancel()
				_ = accounts.Delete(ctx, g.account.Name, metav1.DeleteOptions{})
			}
		}()
	}

	t, err := credential.NewToken(ctx, a.Client, g.account, r.Lifetime)
	if err != nil {
		return issued, err
	}
	config := rest.AnonymousClientConfig(a.Config)
	config.BearerToken = t.Secret
	holder, err := kube.New(config)
	if err != nil {
		return issued, err
	}
	switch err := AwaitProof(ctx, func() error { return g.prove(ctx, holder) }, ErrUnconfined, ErrNoRights, errUnknownAccount); {
	case errors.Is(err, ErrUnconfined), errors.Is(err, ErrNoRights):
		return issued, fmt.Errorf("%w; %s", err, install)
	case err != nil:
		// A proxy that does its own authentication may not take the token.
		issued.Warnings = append(issued.Warnings, "could not try the new credential, so check with `muster doctor` that it is confined: "+err.Error())
	}
	issued.Expires = t.Expires
	return issued, credential.Write(r.Path, g.context, a.Install, r.Cluster, t)
}

// Rejoin ends node's tokens, and lets one host have new ones for a join credential.
// The Node stays as it is.
func (a Admin) Rejoin(ctx context.Context, node string) error {
	_, err := a.Client.ServiceAccounts(credential.JoinNamespace(a.Namespace)).Get(ctx, "default", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("no host can join here; install manifests/join, or use `muster enroll %s`", node)
	}
	if _, err := a.Client.Nodes().Get(ctx, node, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		if _, err := a.Client.ServiceAccounts(a.Namespace).Get(ctx, node, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("there is no host or Node called %s; a new name can join as it is", node)
		}
	}
	revoked, err := a.Revoke(ctx, node)
	if err != nil {
		return fmt.Errorf("revoke %s: %w", node, err)
	}
	// While an old token still works, it could get a token of the new account.
	if revoked {
		if a.OnWait(); !sleep.For(ctx, RevocationLag) {
			return ctx.Err()
		}
	}
	open := metav1.ObjectMeta{Name: node, Annotations: map[string]string{credential.RejoinAnnotation: "true"}}
	if _, err := a.Client.ServiceAccounts(a.Namespace).Create(ctx, credential.NewAccount(open), metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create the ServiceAccount: %w", err)
	}
	return nil
}

// Revoke ends every token of node's, and reports whether it was enrolled.
func (a Admin) Revoke(ctx context.Context, node string) (bool, error) {
	return deleted(a.Client.ServiceAccounts(a.Namespace).Delete(ctx, node, metav1.DeleteOptions{}))
}

// RevokeJoin ends every join credential for prefix, and reports whether there
// was one. Hosts that have joined keep their own.
func (a Admin) RevokeJoin(ctx context.Context, prefix string) (bool, error) {
	account := credential.JoinAccount(a.Namespace, prefix)
	return deleted(a.Client.ServiceAccounts(account.Namespace).Delete(ctx, account.Name, metav1.DeleteOptions{}))
}

// deleted reports whether a delete found anything. That it did not is no error.
func deleted(err error) (bool, error) {
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
