package enroll

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/pkg/plan"
)

// A Roster is everyone who holds a credential.
type Roster struct {
	Hosts           []Host           `json:"hosts"`
	JoinCredentials []JoinCredential `json:"joinCredentials"`
}

// A Host has a credential of its own.
type Host struct {
	Name string `json:"name"`
	// How is enrolled, joined, joining while the claim is unspent, or rejoining before there is one.
	How   string    `json:"how"`
	Since time.Time `json:"since"`
	// Node is NodeReady, NodeNotReady or NodeGone.
	Node string `json:"node"`
}

// The states of a host's Node.
const (
	NodeReady    = "Ready"
	NodeNotReady = "NotReady"
	// NodeGone is also the state of a Node that was never registered.
	NodeGone = "gone"
)

// A JoinCredential stands for all that were made for one prefix.
type JoinCredential struct {
	Prefix string `json:"prefix"`
	// Expires is when the last of them does.
	Expires time.Time `json:"expires,omitzero"`
}

// List returns the hosts and the join credentials, in name order.
func (a Admin) List(ctx context.Context) (Roster, error) {
	roster := Roster{[]Host{}, []JoinCredential{}}
	accounts, err := a.accounts(ctx, a.Namespace)
	if err != nil {
		return roster, fmt.Errorf("list hosts: %w", err)
	}
	if len(accounts) == 0 { // a namespace always has its default account
		return roster, fmt.Errorf("there is no namespace %s; run `kubectl apply -k manifests/access` first, or give --hosts-namespace", a.Namespace)
	}
	nodes, err := fleet.Select(ctx, a.Client, fleet.Selection{})
	if err != nil {
		return roster, err
	}
	byName := map[string]*corev1.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	for _, account := range accounts {
		if account.Name != "default" {
			roster.Hosts = append(roster.Hosts, Host{account.Name, how(account.ObjectMeta), account.CreationTimestamp.UTC(), state(byName[account.Name])})
		}
	}

	accounts, err = a.accounts(ctx, credential.JoinNamespace(a.Namespace))
	if err != nil && !apierrors.IsForbidden(err) { // whoever manages hosts need not manage joining
		return roster, fmt.Errorf("list join credentials: %w", err)
	}
	for _, account := range accounts {
		if prefix, ok := credential.JoinPrefix(account.Name); ok {
			expires, _ := time.Parse(time.RFC3339, account.Annotations[expiresAnnotation]) // zero if unknown
			roster.JoinCredentials = append(roster.JoinCredentials, JoinCredential{prefix, expires})
		}
	}
	return roster, nil
}

func (a Admin) accounts(ctx context.Context, namespace string) ([]metav1.PartialObjectMetadata, error) {
	return kube.ListJSON[metav1.PartialObjectMetadata](ctx, a.Client, "/api/v1/namespaces/"+namespace+"/serviceaccounts", metav1.ListOptions{})
}

const rejoining = "rejoining"

func how(account metav1.ObjectMeta) string {
	switch {
	case account.Annotations[credential.RejoinAnnotation] != "":
		return rejoining
	case account.Annotations[credential.ClaimAnnotation] != "":
		return "joining"
	case account.Labels[credential.JoinedLabel] != "":
		return "joined"
	}
	return "enrolled"
}

func state(node *corev1.Node) string {
	if node == nil {
		return NodeGone
	}
	if ready, _ := plan.Ready.Value(node); ready == string(corev1.ConditionTrue) {
		return NodeReady
	}
	return NodeNotReady
}
