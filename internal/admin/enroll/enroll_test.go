package enroll

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/credential"
)

func TestOnlyAPolicysRefusalIsProof(t *testing.T) {
	nodes, outage := corev1.Resource("nodes"), errors.New("outage")
	for name, c := range map[string]struct{ answer, want error }{
		"a policy refused":     {apierrors.NewForbidden(nodes, "n", errors.New("ValidatingAdmissionPolicy 'muster' denied request")), nil},
		"allowed":              {nil, ErrUnconfined},
		"past admission":       {apierrors.NewAlreadyExists(nodes, "n"), ErrUnconfined},
		"RBAC refused":         {apierrors.NewForbidden(nodes, "n", errors.New("cannot create")), ErrNoRights},
		"the token is too new": {apierrors.NewUnauthorized(""), errUnknownAccount},
		"no answer":            {outage, outage},
	} {
		if got := WantRefused(c.answer, "harm"); !errors.Is(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestProofWaitsOnlyAsLongAsANewPolicyTakes(t *testing.T) {
	for name, c := range map[string]struct {
		answer      error
		lasts       time.Duration
		want        error
		wantWaiting bool
	}{
		"enforced late":  {ErrUnconfined, time.Second, nil, true},
		"never enforced": {ErrUnconfined, time.Hour, ErrUnconfined, true},
		"another error":  {ErrNoRights, time.Second, ErrNoRights, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := AwaitProof(t.Context(), func() error {
				if time.Since(start) < c.lasts {
					return c.answer
				}
				return nil
			}, ErrUnconfined)
			if took := time.Since(start); !errors.Is(got, c.want) || (took > 0) != c.wantWaiting || took > 2*policyLag {
				t.Errorf("%s: got %v after %v, want %v", name, got, took, c.want)
			}
		})
	}
}

func TestHowAHostGotItsAccount(t *testing.T) {
	for want, account := range map[string]metav1.ObjectMeta{
		"enrolled":  {},
		"joining":   credential.Claiming("hosts", "n", credential.ClaimAnnotation, "secret"),
		"joined":    credential.Claiming("hosts", "n", "muster.internal/spent-claim", "secret"),
		"rejoining": {Annotations: map[string]string{credential.RejoinAnnotation: "true"}},
	} {
		if got := how(account); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
