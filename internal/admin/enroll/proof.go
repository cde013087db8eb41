package enroll

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/sleep"
)

// ErrUnconfined means that the server allowed what an admission policy should refuse.
var ErrUnconfined = errors.New("the admission policy is not installed, or does not match")

// ErrNoRights means that RBAC refused before any policy could.
var ErrNoRights = errors.New("the credential was granted no rights")

// A server may not yet have heard of an account that another has just stored.
var errUnknownAccount = errors.New("the token was not accepted")

// policyLag is ample time for the server to enforce what was applied a moment ago.
const policyLag = 5 * time.Second

func dryRun() metav1.CreateOptions { return metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} }

// WantRefused judges the answer to a request that a policy should refuse. harm
// is what could happen if none does.
func WantRefused(err error, harm string) error {
	switch {
	case credential.ByPolicy(err):
		return nil
	case err == nil, apierrors.IsAlreadyExists(err):
		return fmt.Errorf("%w, so %s", ErrUnconfined, harm)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: %w", errUnknownAccount, err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w", ErrNoRights, err)
	}
	return err
}

// AwaitProof repeats prove for as long as a new policy may take to be enforced,
// while its error is one to wait out.
func AwaitProof(ctx context.Context, prove func() error, waitOut ...error) error {
	ctx, cancel := context.WithTimeout(ctx, policyLag)
	defer cancel()
	early := func(err error) bool {
		return slices.ContainsFunc(waitOut, func(target error) bool { return errors.Is(err, target) })
	}
	return sleep.Retry(ctx, wait.Backoff{Duration: 250 * time.Millisecond}, early, prove)
}

// strangeName is no host's name, and starts with no likely prefix.
func strangeName() string { return strings.ToLower(rand.Text()) }

func proveHost(ctx context.Context, holder *kube.Client) error {
	_, err := holder.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: strangeName()}}, dryRun())
	return WantRefused(err, "this credential could write every Node")
}

// ProveJoin tries each of the policies that confine holder, a join credential.
// It stores nothing.
func (a Admin) ProveJoin(ctx context.Context, holder *kube.Client) error {
	unlabelled := metav1.ObjectMeta{Name: strangeName()}
	_, err := holder.ServiceAccounts(a.Namespace).Create(ctx, credential.NewAccount(unlabelled), dryRun())
	if err := WantRefused(err, "a join credential could use any name"); err != nil {
		return err
	}

	// The other policies go by the request's label, whoever sends it. Every
	// namespace has an account called default, which has no claim.
	_, err = a.Client.Token(ctx, credential.Claiming(a.Namespace, "default", credential.ClaimAnnotation, rand.Text()), 10*time.Minute)
	if err := WantRefused(err, "a join credential could take over any host"); err != nil {
		return err
	}
	nodes, err := a.Client.Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(nodes.Items) == 0 {
		return err
	}
	account := credential.Claiming(a.Namespace, nodes.Items[0].Name, credential.ClaimAnnotation, rand.Text())
	_, err = a.Client.ServiceAccounts(a.Namespace).Create(ctx, credential.NewAccount(account), dryRun())
	if err == nil { // the Node may have gone since it was listed
		if _, err := a.Client.Nodes().Get(ctx, account.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
	}
	return WantRefused(err, "a join credential could take the name of a kubelet's Node")
}
