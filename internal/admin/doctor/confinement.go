package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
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
func (e Exam) confinement(ctx context.Context, user authenticationv1.UserInfo, found installs) (findings []Finding) {
	own, confined := e.confinedTo(user)
	switch {
	case strings.HasPrefix(user.Username, kubeletUser):
		return []Finding{{"policy", OK, "not needed for a kubelet's credentials", ""}}
	case confined && apierrors.IsForbidden(found.err):
		return []Finding{verdict("these credentials", e.trespass(ctx, e.Client, own, found.namespaces))}
	case found.err != nil:
		findings = append(findings, Finding{"installs", Warning, "some may be missed: " + found.err.Error(), useAdmins})
	case found.nothing && e.Namespace != "" && e.Namespace != budget.DefaultNamespace:
		return []Finding{{"installs", Problem, "there is none in the namespace " + e.Namespace, "leave --namespace out, to examine all"}}
	}

	var proofs []Finding
	for _, a := range found.accounts {
		agent, err := e.impersonate(a)
		if err == nil {
			err = enroll.AwaitProof(ctx, func() error { return e.trespass(ctx, agent, madeUpNode, found.namespaces) }, enroll.ErrUnconfined)
		}
		if a.hosts() && errors.Is(err, enroll.ErrNoRights) {
			continue // an install need not have hosts
		}
		proofs = append(proofs, verdict(a.String(), err))
		if a.hosts() && err == nil {
			proofs = append(proofs, e.joining(ctx, a.namespace)...)
		}
	}
	if proofs == nil {
		proofs = []Finding{{"policy", Problem, "no agent has any rights", installManifests}}
	}
	return append(findings, proofs...)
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

// impersonate returns a client that is the agent of madeUpNode.
func (e Exam) impersonate(a account) (*kube.Client, error) {
	config := rest.CopyConfig(e.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + a.namespace + ":" + madeUpNode}
	if !a.hosts() {
		config.Impersonate = rest.ImpersonationConfig{
			UserName: "system:serviceaccount:" + a.namespace + ":" + a.name,
			Extra:    map[string][]string{podNameExtra: {madeUpNode}, nodeNameExtra: {madeUpNode}},
		}
	}
	return kube.New(config)
}

// trespass has the agent of own try what it must not do. It returns nil if a
// policy refused some of that, and nothing was allowed.
func (e Exam) trespass(ctx context.Context, agent *kube.Client, own string, namespaces []string) error {
	if _, err := agent.Identity(ctx); apierrors.IsForbidden(err) && agent != e.Client {
		return err // we may not impersonate, which says nothing of the agent's rights
	}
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
	holder, err := e.impersonate(account{namespace: credential.JoinNamespace(hosts)})
	if err == nil {
		admin := enroll.Admin{Client: e.Client, Config: e.Config, Namespace: hosts}
		err = enroll.AwaitProof(ctx, func() error { return admin.ProveJoin(ctx, holder) }, enroll.ErrUnconfined)
	}
	if errors.Is(err, enroll.ErrNoRights) {
		return nil
	}
	f := verdict("the join credentials for "+hosts, err)
	if f.Status == Problem {
		f.Fix = "run `kubectl apply -k manifests/join`"
	}
	return []Finding{f}
}
