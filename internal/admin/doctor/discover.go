package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
)

// installs is what could be found of muster, under whatever names.
type installs struct {
	daemonSets []daemonSet
	accounts   []account
	// namespaces have slots and reports. There is at least one.
	namespaces []string
	// nothing is set if accounts and namespaces have only the defaults.
	nothing bool
	// err is why the search is incomplete.
	err error
}

// An account is a DaemonSet's ServiceAccount, or with no name, every host in a namespace.
type account struct{ namespace, name string }

func (a account) hosts() bool { return a.name == "" }

func (a account) String() string {
	if a.hosts() {
		return "the hosts in " + a.namespace
	}
	return "the pods of " + a.namespace + "/" + a.name
}

// discover follows the grant, as the policy does. The DaemonSets lead to agents
// whose roles are older than its verb.
func (e Exam) discover(ctx context.Context, user authenticationv1.UserInfo) (found installs) {
	path := "/apis/apps/v1/daemonsets"
	if e.Namespace != "" {
		path = "/apis/apps/v1/namespaces/" + e.Namespace + "/daemonsets"
	}
	var setsErr error
	found.daemonSets, setsErr = kube.ListJSON[daemonSet](ctx, e.Client, path, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=muster"})
	found.accounts, found.err = e.grantees(ctx)
	found.err = cmp.Or(found.err, setsErr)
	for _, set := range found.daemonSets {
		found.accounts = append(found.accounts, account{set.Namespace, cmp.Or(set.Spec.Template.Spec.ServiceAccountName, "default")})
	}

	found.nothing = len(found.accounts) == 0
	fallback := budget.DefaultNamespace
	if namespace, _, ok := credential.SplitAccount(user.Username); ok && apierrors.IsForbidden(found.err) && len(user.Extra[podNameExtra]) > 0 {
		fallback = namespace
	}
	fallback = cmp.Or(e.Namespace, fallback)
	for _, a := range found.accounts {
		if !a.hosts() && !slices.Contains(found.namespaces, a.namespace) {
			found.namespaces = append(found.namespaces, a.namespace)
		}
	}
	if len(found.namespaces) == 0 {
		found.namespaces = []string{fallback}
	}
	if !slices.ContainsFunc(found.accounts, account.hosts) {
		found.accounts = append(found.accounts, account{namespace: credential.HostsNamespace})
	}
	slices.SortFunc(found.accounts, func(a, b account) int { return strings.Compare(a.String(), b.String()) })
	found.accounts = slices.Compact(found.accounts)
	return found
}

// grantees returns those who have an agent's ClusterRole.
func (e Exam) grantees(ctx context.Context) (accounts []account, err error) {
	grants, err := install.Grants(ctx, e.Client)
	for _, grant := range grants {
		var bound []account
		for _, a := range grant.Accounts {
			bound = append(bound, account{a.Namespace, a.Name})
		}
		for _, namespace := range grant.Hosts {
			bound = append(bound, account{namespace: namespace})
		}
		if e.Namespace == "" || slices.ContainsFunc(bound, func(a account) bool { return a.namespace == e.Namespace }) {
			accounts = append(accounts, bound...)
		}
	}
	return accounts, err
}
