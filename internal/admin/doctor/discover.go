package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
)

const (
	// agentVerb marks the ClusterRoles in manifests/access.
	agentVerb     = "muster-confined"
	accountsGroup = "system:serviceaccounts:"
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
	type role struct {
		Metadata metav1.ObjectMeta
		Rules    []struct{ Verbs []string }
	}
	type binding struct {
		RoleRef  struct{ Name string }
		Subjects []struct{ Kind, Name, Namespace string }
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	roles, err := kube.ListJSON[role](ctx, e.Client, rbac+"clusterroles", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	bindings, err := kube.ListJSON[binding](ctx, e.Client, rbac+"clusterrolebindings", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	forAgents := map[string]bool{}
	for _, r := range roles {
		for _, rule := range r.Rules {
			if slices.Contains(rule.Verbs, agentVerb) {
				forAgents[r.Metadata.Name] = true
			}
		}
	}
	for _, b := range bindings {
		var bound []account
		for _, subject := range b.Subjects {
			if namespace, ok := strings.CutPrefix(subject.Name, accountsGroup); ok && subject.Kind == "Group" {
				bound = append(bound, account{namespace: namespace})
			} else if subject.Kind == "ServiceAccount" {
				bound = append(bound, account{subject.Namespace, subject.Name})
			}
		}
		wanted := e.Namespace == "" || slices.ContainsFunc(bound, func(a account) bool { return a.namespace == e.Namespace })
		if wanted && forAgents[b.RoleRef.Name] {
			accounts = append(accounts, bound...)
		}
	}
	return accounts, nil
}
