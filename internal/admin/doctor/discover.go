package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/sorting"
)

// installs is what could be found of muster, under whatever names.
type installs struct {
	daemonSets []daemonSet
	accounts   []account
	// namespaces have slots and reports. There is at least one.
	namespaces []string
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

// discover follows the grant, as the policy does. It also follows the DaemonSets,
// since a role of the user's own may lack the grant's verb, and so be unconfined.
func (e Exam) discover(ctx context.Context, user kube.User) (found installs) {
	grants, grantsErr := install.Grants(ctx, e.Client)
	path := "/apis/apps/v1/daemonsets"
	if e.Install.Namespace != "" {
		path = "/apis/apps/v1/namespaces/" + e.Install.Namespace + "/daemonsets"
	}
	found.daemonSets, found.err = kube.ListJSON[daemonSet](ctx, e.Client, path, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=muster"})
	found.err = cmp.Or(grantsErr, found.err)
	found.accounts = accountsOf(grants, found.daemonSets, e.Install.Namespace)
	for _, a := range found.accounts {
		if !a.hosts() && !slices.Contains(found.namespaces, a.namespace) {
			found.namespaces = append(found.namespaces, a.namespace)
		}
	}
	if found.namespaces != nil {
		return found
	}
	if namespace, _, _ := credential.SplitAccount(user.Username); user.Extra[podNameExtra] != nil {
		e.Install.Namespace = cmp.Or(e.Install.Namespace, namespace)
	}
	one, err := e.Install.Find(ctx)
	found.namespaces, found.err = []string{cmp.Or(one.Namespace, budget.DefaultNamespace)}, cmp.Or(err, found.err)
	return found
}

// accountsOf returns the agents' accounts in order, of one install if a namespace is given.
func accountsOf(grants []install.Grant, sets []daemonSet, namespace string) (accounts []account) {
	for _, grant := range grants {
		if namespace != "" && !slices.ContainsFunc(grant.Accounts, func(a types.NamespacedName) bool { return a.Namespace == namespace }) {
			continue
		}
		for _, a := range grant.Accounts {
			accounts = append(accounts, account{a.Namespace, a.Name})
		}
		for _, hosts := range grant.Hosts {
			accounts = append(accounts, account{namespace: hosts})
		}
	}
	for _, set := range sets {
		accounts = append(accounts, account{set.Namespace, cmp.Or(set.Spec.Template.Spec.ServiceAccountName, "default")})
	}
	sorting.Sort(accounts, func(a, b account) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(accounts)
}
