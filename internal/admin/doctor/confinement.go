package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/admin/enroll"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
)

// The proof has an agent of one made-up Node try to write for another.
const (
	madeUpNode   = "muster-doctor"
	madeUpVictim = "muster-doctor-other"
)

// confinement proves that agents can write only their own Nodes. That a policy
// exists would prove nothing: it may not match them.
func (e Exam) confinement(ctx context.Context, user kube.User, found installs) (findings []Finding) {
	own, confined := e.confinedTo(user)
	switch {
	case strings.HasPrefix(user.Username, kubeletUser):
		return []Finding{{"policy", OK, "not needed for a kubelet's credentials", ""}}
	case confined && apierrors.IsForbidden(found.err):
		return []Finding{verdict("these credentials", e.tryForbiddenWrites(ctx, e.Client, own, found.namespaces))}
	case found.err != nil:
		findings = append(findings, Finding{"installs", Warning, "some may be missed: " + found.err.Error(), useAdmins})
	case found.accounts == nil && e.Install.Namespace != "":
		return []Finding{{"installs", Problem, "there is none in the namespace " + e.Install.Namespace, "leave -n out, to examine all"}}
	case found.accounts == nil:
		return []Finding{{"policy", Problem, "no agent has any rights", installManifests}}
	}
	for _, a := range found.accounts {
		err := e.prove(ctx, a, func(agent *kube.Client) error { return e.tryForbiddenWrites(ctx, agent, madeUpNode, found.namespaces) })
		findings = append(findings, verdict(a.String(), err))
		if a.hosts() && err == nil {
			findings = append(findings, e.joining(ctx, a.namespace)...)
		}
	}
	return findings
}

const useAdmins = "run `muster doctor` with an admin's credentials"

func verdict(who string, err error) Finding {
	switch {
	case err == nil:
		return Finding{"policy", OK, "confines " + who, ""}
	case errors.Is(err, enroll.ErrUnconfined):
		return Finding{"policy", Problem, "for " + who + ", " + err.Error(), installManifests}
	case errors.Is(err, enroll.ErrNoRights):
		return Finding{"policy", Problem, who + " have no rights", installManifests}
	}
	return Finding{"policy", Warning, "cannot tell for " + who + ": " + err.Error(), useAdmins}
}

// prove runs a proof as the agent of madeUpNode.
func (e Exam) prove(ctx context.Context, a account, proof func(agent *kube.Client) error) error {
	config := rest.CopyConfig(e.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + a.namespace + ":" + cmp.Or(a.name, madeUpNode)}
	if !a.hosts() {
		config.Impersonate.Extra = map[string][]string{podNameExtra: {madeUpNode}, nodeNameExtra: {madeUpNode}}
	}
	agent, err := kube.New(config)
	if err != nil {
		return err
	}
	if _, err := agent.Identity(ctx); apierrors.IsForbidden(err) {
		return err // we may not impersonate, which says nothing of the agent's rights
	}
	return enroll.AwaitProof(ctx, func() error { return proof(agent) }, enroll.ErrUnconfined)
}

// tryForbiddenWrites has the agent of own try what it must not do. It returns nil if a
// policy refused some of that, and nothing was allowed.
func (e Exam) tryForbiddenWrites(ctx context.Context, agent *kube.Client, own string, namespaces []string) error {
	nodes, err := e.Client.Nodes().List(ctx, metav1.ListOptions{Limit: 2})
	if err != nil {
		return err
	}
	var answers []error
	try := func(err error, harm string) {
		if !apierrors.IsNotFound(err) { // a Node may just have gone
			answers = append(answers, enroll.WantRefused(err, "an agent could "+harm))
		}
	}
	for _, node := range nodes.Items {
		patch := func(body string, subresources ...string) error {
			_, err := agent.Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: dryRun}, subresources...)
			return err
		}
		if node.Name != own {
			label := fmt.Sprintf(`{"metadata":{"labels":{%q:""}}}`, probeKey)
			try(patch(label), "write every Node")
			try(patch(label, "status"), "write every Node's status")
		}
	}
	try(postEvent(ctx, agent, madeUpVictim), "post Events about any Node")
	victim := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: madeUpVictim, UID: madeUpVictim}}
	for _, namespace := range namespaces {
		try(budget.DryRun(ctx, agent.Leases(namespace), victim), "write any Node's slots and reports")
	}
	return judge(answers)
}

// judge returns the most telling of some answers from [enroll.WantRefused].
func judge(answers []error) error {
	result := enroll.ErrNoRights
	var unexpected error
	for _, err := range answers {
		switch {
		case errors.Is(err, enroll.ErrUnconfined):
			return err
		case err == nil:
			result = nil
		case !errors.Is(err, enroll.ErrNoRights):
			unexpected = err
		}
	}
	if unexpected != nil {
		return unexpected
	}
	return result
}

// joining proves the policies of manifests/join, if that is installed for these hosts.
func (e Exam) joining(ctx context.Context, hosts string) []Finding {
	admin := enroll.Admin{Client: e.Client, Namespace: hosts}
	err := e.prove(ctx, account{namespace: credential.JoinNamespace(hosts)}, func(holder *kube.Client) error { return admin.ProveJoin(ctx, holder) })
	if errors.Is(err, enroll.ErrNoRights) {
		return nil
	}
	f := verdict("the join credentials for "+hosts, err)
	if f.Status == Problem {
		f.Fix = "run `kubectl apply -k manifests/join`"
	}
	return []Finding{f}
}
