package e2e_test

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/test/rig"
)

// storedToken returns the token in a machine's kubeconfig, which must be private.
func storedToken(m *rig.Machine) string {
	m.T.Helper()
	info, err := os.Stat(m.Path("kubeconfig"))
	rig.Must(m.T, err)
	if info.Mode().Perm() != 0o600 {
		m.T.Errorf("the kubeconfig has mode %v", info.Mode())
	}
	config, err := clientcmd.BuildConfigFromFlags("", m.Path("kubeconfig"))
	rig.Must(m.T, err)
	return config.BearerToken
}

func TestEnrolledHostRegistersUntilItIsRevoked(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("enrolled", "labels: {a: b}")
	r.Muster("enroll", m.Name, "--revoke").Expect(0, "Revoked")
	r.Muster("enroll", m.Name, "--revoke").Expect(0, "not enrolled")
	rig.Must(t, os.Chmod(m.Path("kubeconfig"), 0o644))
	out := r.Muster("enroll", "Enrolled", "-o", m.Path("kubeconfig")).Expect(0, "for enrolled")
	if strings.Contains(out.Stdout+out.Stderr, storedToken(m)) {
		t.Error("enroll printed the token")
	}
	m.Do("run", "--once").Expect(0)
	m.Has("label a=b", "condition Ready=True")
	m.Do("run", "--once", "--hostname-override=another").Expect(1, "was enrolled for Node enrolled")

	r.Muster("enroll", m.Name, "--revoke").Expect(0, "Revoked")
	r.Eventually(func() error {
		if out := m.Do("run", "--once"); !strings.Contains(out.Stderr, "may have been revoked") {
			return errors.New("the token still works: " + out.Stderr)
		}
		return nil
	})
	m.Has("label a=b")
}

func TestHostRenewsItsTokenAndNeverShowsIt(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("renewed", "labels: {a: b}")
	aging, err := r.Host(t.Context(), m.Name, time.Now().Add(-40*time.Minute), time.Now().Add(20*time.Minute))
	rig.Must(t, err)
	m.Use(aging)
	a := m.Start("-v=10")
	a.AwaitLog("Renewed this host's credential")
	a.AwaitLog(`/serviceaccounts/renewed/token" status="201 Created"`)
	renewed := storedToken(m)
	if renewed == aging.BearerToken {
		t.Fatal("the old token is still stored")
	}
	equal(t, "lifetime", a.Metric("muster_credential_lifetime_seconds"), 3600)
	if left := a.Metric("muster_credential_remaining_seconds"); left <= 20*60 {
		t.Errorf("%v seconds are left, which is no more than before", left)
	}
	m.Edit(rig.Set("no label a"))
	m.Await("label a=b")

	_, status := a.Get("/status")
	_, metrics := a.Get("/metrics")
	shown := a.Log() + status + metrics + r.Kubectl("get", "events", "-o", "json") + r.Kubectl("get", "node", m.Name, "-o", "json")
	for _, token := range []string{aging.BearerToken, renewed} {
		if strings.Contains(shown, token[strings.LastIndex(token, "."):]) {
			t.Error("a token was shown")
		}
	}
	a.Stop()
	m.Start()
	equal(t, "the token after a restart", storedToken(m), renewed)
}

func TestHostThatWasOffTooLongAsksToBeEnrolledAgain(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("expired", "labels: {a: b}")
	expired, err := r.Host(t.Context(), m.Name, time.Now().Add(-48*time.Hour), time.Now().Add(-24*time.Hour))
	rig.Must(t, err)
	m.Use(expired)
	m.Do("run", "--once").Expect(1, "expired on", "needs enrolling again", "muster enroll expired")
	a := m.Spawn()
	a.AwaitLog("needs enrolling again")
	a.AwaitHTTP("/healthz", http.StatusOK)

	r.Muster("enroll", m.Name, "-o", m.Path("kubeconfig")).Expect(0)
	m.Await("label a=b")
}
