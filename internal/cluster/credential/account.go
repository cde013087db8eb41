package credential

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HostsNamespace holds the hosts' ServiceAccounts, unless an install has its own.
const HostsNamespace = "muster-hosts"

// manifests/join has these names too.
const (
	// JoinedLabel is on each of a join's requests, and so on the account that it makes.
	JoinedLabel = "muster.internal/joined"
	// ClaimAnnotation holds a host's claim until the join is finished. See [Join].
	ClaimAnnotation = "muster.internal/claim"
	spentAnnotation = "muster.internal/spent-claim"
	// RejoinAnnotation opens an account to one claim, which takes its place.
	RejoinAnnotation = "muster.internal/rejoin"

	// A policy sees only an account's name, so that has the prefix in it.
	joinNameSuffix      = "join"
	joinNamespaceSuffix = "-join"
)

// NewAccount returns the ServiceAccount of a host or a join credential.
func NewAccount(meta metav1.ObjectMeta) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: meta, AutomountServiceAccountToken: new(false)}
}

// SplitAccount returns the ServiceAccount that a user name stands for, if any.
func SplitAccount(user string) (namespace, name string, ok bool) {
	account, ok := strings.CutPrefix(user, "system:serviceaccount:")
	if !ok {
		return "", "", false
	}
	return strings.Cut(account, ":")
}

// JoinNamespace returns where the join credentials for a namespace of hosts are.
func JoinNamespace(hosts string) string { return hosts + joinNamespaceSuffix }

// JoinAccount names the account that lets hosts whose names start with prefix join.
func JoinAccount(hosts, prefix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: JoinNamespace(hosts), Name: prefix + joinNameSuffix}
}

// JoinPrefix returns the prefix in the name of a [JoinAccount].
func JoinPrefix(account string) (prefix string, ok bool) {
	return strings.CutSuffix(account, joinNameSuffix)
}

// ParsePrefix returns text as the start of Node names.
func ParsePrefix(text string) (string, error) {
	prefix := strings.ToLower(strings.TrimSpace(text))
	if prefix == "" || len(content.IsDNS1123Subdomain(prefix+joinNameSuffix)) > 0 {
		return "", fmt.Errorf("%q is not the start of a Node name: use letters, digits, '-' and '.', as in web-, with no wildcard", text)
	}
	return prefix, nil
}

// Claiming returns the metadata of each of a join's requests.
func Claiming(namespace, node, annotation, claim string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: node,
		Labels: map[string]string{JoinedLabel: "true"}, Annotations: map[string]string{annotation: claim},
	}
}

// ByPolicy reports whether err is an admission policy's refusal.
func ByPolicy(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
}
