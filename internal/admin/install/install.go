// Package install finds where muster is installed, under whatever names.
package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
)

// An Install is one set of agents that share budgets.
type Install struct {
	// Namespace has its slots and reports.
	Namespace string
	// Hosts is the namespace of its hosts' ServiceAccounts, if that is known.
	Hosts string
	// Assumed is set if the caller may not look, so that Namespace is only the default.
	Assumed bool
}

// A Search looks for the one install that a command is about.
type Search struct {
	Client *kube.Client
	// Namespace and Hosts are what the user gave, if anything.
	Namespace, Hosts string
	// Own is the caller's namespace: the pod's, or that of the kubeconfig's context.
	Own string
}

// Find returns the install, or an error that names them if there are several.
// A namespace that the user gave is taken on trust, with no request.
func (s Search) Find(ctx context.Context) (Install, error) {
	if s.Namespace != "" {
		return Install{Namespace: s.Namespace}, nil
	}
	return s.find(ctx)
}

// FindWithHosts is [Search.Find] for a command that needs the hosts' namespace too.
func (s Search) FindWithHosts(ctx context.Context) (Install, error) {
	found, err := s.find(ctx)
	if found.Hosts = cmp.Or(s.Hosts, found.Hosts); err != nil || found.Hosts != "" {
		return found, err
	}
	// In a namespace that does not exist, every host would look revoked.
	found.Hosts = found.Namespace + "-hosts"
	_, err = s.Client.ServiceAccounts(found.Hosts).Get(ctx, "default", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return found, fmt.Errorf("found no namespace for the hosts of %s; run `kubectl apply -k manifests/access` first, or give --hosts-namespace", found.Namespace)
	}
	return found, nil
}

// find goes by the access rules, which name an install before any agent runs.
// Few people may read those, so it then goes by the reports.
func (s Search) find(ctx context.Context) (Install, error) {
	grants, err := Grants(ctx, s.Client)
	if err != nil && !apierrors.IsForbidden(err) {
		return Install{}, fmt.Errorf("find the install: %w", err)
	}
	hosts := s.among(grants)
	namespaces := slices.Sorted(maps.Keys(hosts))
	if s.Namespace != "" {
		return Install{Namespace: s.Namespace, Hosts: hosts[s.Namespace]}, nil
	}
	if len(namespaces) == 0 {
		namespaces, err = s.reporting(ctx)
	}
	switch {
	case apierrors.IsForbidden(err):
		return s.nearby(ctx), nil
	case err != nil:
		return Install{}, fmt.Errorf("find the install: %w", err)
	case len(namespaces) == 0:
		return Install{Namespace: budget.DefaultNamespace}, nil
	case len(namespaces) == 1:
		return Install{Namespace: namespaces[0], Hosts: hosts[namespaces[0]]}, nil
	}
	return Install{}, fmt.Errorf("muster is installed in %d namespaces; pick one with -n: %s", len(namespaces), strings.Join(namespaces, ", "))
}

// among maps each install's namespace to that of its hosts. If the user named the
// latter, it has only the installs with those hosts.
func (s Search) among(grants []Grant) map[string]string {
	hosts := map[string]string{}
	for _, grant := range grants {
		if s.Hosts != "" && !slices.Contains(grant.Hosts, s.Hosts) {
			continue
		}
		for _, account := range grant.Accounts {
			hosts[account.Namespace] = cmp.Or(hosts[account.Namespace], cmp.Or(grant.Hosts...))
		}
	}
	return hosts
}

// reporting returns the namespaces that have reports. It reads one report, and
// then asks only for those in other namespaces, which are seldom there.
func (s Search) reporting(ctx context.Context) (namespaces []string, err error) {
	first, err := s.Client.Leases("").List(ctx, metav1.ListOptions{LabelSelector: report.Label, Limit: 1})
	if err != nil || len(first.Items) == 0 {
		return nil, err
	}
	elsewhere := "metadata.namespace!=" + first.Items[0].Namespace
	others, err := s.Client.Leases("").List(ctx, metav1.ListOptions{LabelSelector: report.Label, FieldSelector: elsewhere})
	if err != nil {
		return nil, err
	}
	for _, lease := range slices.Concat(first.Items, others.Items) {
		namespaces = append(namespaces, lease.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), nil
}

// nearby is for a caller whose rights end at a namespace, such as an agent.
func (s Search) nearby(ctx context.Context) Install {
	for _, namespace := range []string{cmp.Or(s.Own, budget.DefaultNamespace), budget.DefaultNamespace} {
		list, err := s.Client.Leases(namespace).List(ctx, metav1.ListOptions{LabelSelector: report.Label, Limit: 1})
		if err == nil && len(list.Items) > 0 {
			return Install{Namespace: namespace}
		}
	}
	return Install{Namespace: budget.DefaultNamespace, Assumed: true}
}
