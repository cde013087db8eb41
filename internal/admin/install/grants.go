package install

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cluster/kube"
)

const (
	// agentVerb marks the ClusterRoles in manifests/access.
	agentVerb     = "muster-confined"
	accountsGroup = "system:serviceaccounts:"
	rbacPath      = "/apis/rbac.authorization.k8s.io/v1/"
)

// A Grant is those whom one binding gives an agent's ClusterRole.
type Grant struct {
	// Accounts are those of DaemonSets.
	Accounts []types.NamespacedName
	// Hosts are namespaces whose every account has it.
	Hosts []string
}

// Grants follows the verb that marks an agent's roles, as the admission policy does.
func Grants(ctx context.Context, client *kube.Client) (grants []Grant, err error) {
	type role struct {
		Metadata struct{ Name string }
		Rules    []struct{ Verbs []string }
	}
	type binding struct {
		RoleRef  struct{ Name string }
		Subjects []struct{ Kind, Name, Namespace string }
	}
	roles, err := kube.ListJSON[role](ctx, client, rbacPath+"clusterroles", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	bindings, err := kube.ListJSON[binding](ctx, client, rbacPath+"clusterrolebindings", metav1.ListOptions{})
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
		if !forAgents[b.RoleRef.Name] {
			continue
		}
		var grant Grant
		for _, subject := range b.Subjects {
			if namespace, ok := strings.CutPrefix(subject.Name, accountsGroup); ok && subject.Kind == "Group" {
				grant.Hosts = append(grant.Hosts, namespace)
			} else if subject.Kind == "ServiceAccount" {
				grant.Accounts = append(grant.Accounts, types.NamespacedName{Namespace: subject.Namespace, Name: subject.Name})
			}
		}
		grants = append(grants, grant)
	}
	return grants, nil
}
