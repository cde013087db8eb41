// Package doctor examines an installation and says how to fix what it finds.
// It writes nothing: every write that it tries is a dry run.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/config"
)

const (
	oldestKubernetes = "1.30"
	// The server's clock is read to the second.
	maxSkew        = 5 * time.Second
	requestTimeout = 10 * time.Second
	examTimeout    = 5 * time.Minute
)

// Status is how bad a finding is.
type Status string

// The statuses. Only a Problem makes the installation wrong.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Problem Status = "problem"
)

// A Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// An Exam is one look at a cluster from one machine.
type Exam struct {
	// Client was made from Config.
	Client *kube.Client
	Config *rest.Config
	// Credential is nil unless Client is an enrolled host's.
	Credential *credential.Credential
	// Name is this machine's Node name, HostRoot its root directory, and Checks
	// those of its config.
	Name, HostRoot string
	Checks         []config.Check
	Nodes          fleet.Selection
	// Install has Client too. Unless it names one install, all are examined.
	Install install.Search
}

// Cluster checks everything that needs the API server.
func (e Exam) Cluster(ctx context.Context) []Finding {
	findings, user, now := e.server(ctx)
	if now.IsZero() {
		return findings
	}
	own, confined := e.confinedTo(user)
	nodes, err := fleet.Select(ctx, e.Client, e.Nodes)
	if apierrors.IsForbidden(err) && confined && len(e.Nodes.Names) == 0 {
		// A kubelet's credentials see one Node, which may not exist yet.
		nodes, _ = fleet.Select(ctx, e.Client, fleet.Selection{Names: []string{own}})
	} else if err != nil {
		return append(findings, Finding{"nodes", Problem, err.Error(), "check the names, and that these credentials may list Nodes"})
	}
	name := cmp.Or(own, e.Name)
	subject := named(nodes, name)
	if subject == nil && len(nodes) > 0 && (!confined || len(e.Nodes.Names) > 0) {
		subject = nodes[0]
	}

	ctx, cancel := context.WithTimeout(ctx, examTimeout)
	defer cancel()
	found := e.discover(ctx, user)
	findings = append(findings, e.writes(ctx, name, subject, found.namespaces[0])...)
	findings = append(findings, e.confinement(ctx, user, found)...)
	for _, set := range found.daemonSets {
		findings = append(findings, e.pods(ctx, set)...)
	}
	reports, err := e.reports(ctx, found.namespaces, nodes)
	taints := e.checkTaints(nodes, reports)
	if err == nil {
		wholeFleet := !confined && len(e.Nodes.Names) == 0 && e.Nodes.Selector == ""
		findings = slices.Concat(findings, absent(found, reports, wholeFleet, now), stranded(found.daemonSets, nodes, taints, now))
	} else if !strings.HasPrefix(user.Username, kubeletUser) {
		findings = append(findings, Finding{"agents", Warning, "cannot tell: " + err.Error(), "use credentials that may list the install's Leases"})
	}
	arrives := arrival{e.admitted(ctx, taints), e.nodePools(ctx), readKubelet(e.HostRoot, named(nodes, e.Name))}
	return slices.Concat(findings,
		agents(reports, now), unknownChecks(reports, now), gates(taints), arrives.newNodes(taints),
		e.clusterAutoscaler(ctx, taints), karpenter(arrives.pools, taints), e.kubeadm(ctx, nodes), arrives.kubelet.findings(taints))
}

func named(nodes []*corev1.Node, name string) *corev1.Node {
	if i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// server returns the server's time, or the zero one if nothing more can be asked of it.
func (e Exam) server(ctx context.Context) (findings []Finding, user kube.User, now time.Time) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	user, identityErr := e.Client.Identity(ctx)
	if apierrors.IsUnauthorized(identityErr) {
		return []Finding{
			{"server", OK, e.Client.Host + " answers", ""},
			{"identity", Problem, e.Credential.Explain(identityErr).Error(), "get new credentials"},
		}, user, time.Time{}
	}
	info, serverTime, err := e.Client.Version(ctx)
	if err != nil {
		return []Finding{{"server", Problem, err.Error(), "check the kubeconfig's server and certificate authority, and the network"}}, user, time.Time{}
	}
	skew := time.Since(serverTime).Truncate(time.Second)

	server := Finding{"server", OK, e.Client.Host + " runs Kubernetes " + info.GitVersion, ""}
	if v, err := utilversion.ParseGeneric(info.GitVersion); err != nil || v.LessThan(utilversion.MustParseGeneric(oldestKubernetes)) {
		server.Status, server.Fix = Problem, "upgrade to "+oldestKubernetes+" or later; an older cluster cannot confine an agent to its own Node"
	}
	clock := Finding{"clock", OK, fmt.Sprintf("within %v of the server's", maxSkew), ""}
	if skew.Abs() > maxSkew {
		clock = Finding{"clock", Warning, fmt.Sprintf("differs from the server's by %v", skew), "run NTP here and on the control plane"}
	}
	identity := Finding{"identity", OK, user.Username, ""}
	if identityErr != nil {
		identity = Finding{"identity", Warning, identityErr.Error(), "allow these credentials to create SelfSubjectReviews, as clusters do by default"}
	}
	return []Finding{server, clock, identity}, user, serverTime
}

const (
	kubeletUser = "system:node:"
	// A pod's token has these.
	podNameExtra  = "authentication.kubernetes.io/pod-name"
	nodeNameExtra = "authentication.kubernetes.io/node-name"
)

// confinedTo returns the one Node that a user speaks for, if it is that kind.
func (e Exam) confinedTo(user kube.User) (string, bool) {
	if node, ok := strings.CutPrefix(user.Username, kubeletUser); ok {
		return node, true
	}
	if namespace, node, ok := credential.SplitAccount(user.Username); ok && (namespace == credential.HostsNamespace || e.Credential != nil) {
		return node, true
	}
	if nodes := user.Extra[nodeNameExtra]; len(nodes) == 1 {
		return nodes[0], true
	}
	return "", false
}

// A tally gathers the Nodes that share a finding, so that a fleet with one fault
// gets one line.
type tally struct {
	order []Finding
	nodes map[Finding][]string
}

func (t *tally) add(node string, f Finding) {
	if t.nodes == nil {
		t.nodes = map[Finding][]string{}
	}
	if t.nodes[f] == nil {
		t.order = append(t.order, f)
	}
	t.nodes[f] = append(t.nodes[f], node)
}

func (t *tally) findings() (findings []Finding) {
	for _, f := range t.order {
		f.Detail = someOf(t.nodes[f]) + ": " + f.Detail
		findings = append(findings, f)
	}
	return findings
}

func someOf(names []string) string {
	return fleet.SomeNames(slices.Compact(slices.Sorted(slices.Values(names))))
}
