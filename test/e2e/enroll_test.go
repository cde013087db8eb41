package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/test/cluster"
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

func TestEnrollReplacesOnlyThatHostsCredential(t *testing.T) {
	r := rig.Shared(t)
	admin, other := r.KubeconfigOf(r.Config), r.Machine("careful-other", "").Path("kubeconfig")
	for _, path := range []string{admin, other, r.File("notes", "not a kubeconfig")} {
		before, err := os.ReadFile(path)
		rig.Must(t, err)
		r.Muster("enroll", "careful", "--kubeconfig", admin, "-o", path).Expect(1, "is not an earlier credential of careful")
		after, err := os.ReadFile(path)
		rig.Must(t, err)
		equal(t, path, string(after), string(before))
	}
	r.Muster("enroll", "careful", "-o", "json").Expect(1, "not a format", "./json")
	r.Muster("enroll", "careful", "-o", filepath.Join(t.TempDir(), "no", "such")).Expect(1, "no such file")
	r.Muster("enroll", "careful", "--revoke").Expect(0, "not enrolled")
}

func TestCredentialThatCannotBeSavedReadsTheSameEachTime(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("unsaved", "")
	aging, err := r.Host(t.Context(), m.Name, time.Now().Add(-40*time.Minute), time.Now().Add(20*time.Minute))
	rig.Must(t, err)
	// Not even root can write beside this file: the path would be too long.
	const pathMax = 4096
	dir := m.Dir
	for len(dir) < pathMax-10 {
		dir = filepath.Join(dir, strings.Repeat("d", min(200, pathMax-10-len(dir))))
	}
	path := filepath.Join(dir, "k")
	rig.Must(t, cluster.WriteKubeconfig(path, aging))
	own := credential.Adopt(aging, path)
	client, err := kube.New(aging)
	rig.Must(t, err)
	// The agent logs an error only when it differs from the last.
	for range 2 {
		equal(t, "error", fmt.Sprint(own.Renew(t.Context(), client)), "write "+path+": file name too long")
	}
}

// adminFile returns a kubeconfig in which user, given an admin's token, says how to log in.
func adminFile(r *rig.Rig, account string, user func(token string) *clientcmdapi.AuthInfo, proxy string) string {
	r.T.Helper()
	r.Kubectl("create", "serviceaccount", account)
	r.Kubectl("create", "clusterrolebinding", account, "--clusterrole=cluster-admin", "--serviceaccount=default:"+account)
	path := filepath.Join(r.T.TempDir(), "admin")
	rig.Must(r.T, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: r.Config.Host, CertificateAuthorityData: r.Config.CAData, ProxyURL: proxy}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": user(strings.TrimSpace(r.Kubectl("create", "token", account)))},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "c",
	}, path))
	return path
}

func TestEnrollTakesOIDCAndKeepsTheProxy(t *testing.T) {
	r := rig.Shared(t)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		server, err := new(net.Dialer).DialContext(req.Context(), "tcp", r.Address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	defer proxy.Close()
	admin := adminFile(r, "oidc-admin", func(token string) *clientcmdapi.AuthInfo {
		return &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"idp-issuer-url": proxy.URL, "client-id": "kubectl", "id-token": token},
		}}
	}, proxy.URL)

	m := r.Machine("proxied", "")
	r.Muster("enroll", m.Name, "--kubeconfig", admin, "-o", m.Path("kubeconfig")).Expect(0, "It has the proxy "+proxy.URL)
	before := tunnels.Load()
	m.Do("run", "--once").Expect(0)
	if tunnels.Load() == before {
		t.Error("the host did not use the proxy")
	}
	r.Muster("enroll", m.Name, "--kubeconfig", admin, "-o", m.Path("kubeconfig"), "--proxy-url=").Expect(0)
	if credentialsIn(t, m.Path("kubeconfig")).Proxy != nil {
		t.Error("the host still has a proxy")
	}
}
