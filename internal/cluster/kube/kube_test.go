package kube

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// A cannedServer gives every request the same answer, without a network.
type cannedServer struct {
	code, requests int
}

func (s *cannedServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.requests++
	header := http.Header{"Content-Type": {"application/json"}, "Retry-After": {"1"}}
	return &http.Response{StatusCode: s.code, Header: header, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (s *cannedServer) client(t *testing.T, configure func(*rest.Config)) *Client {
	config := &rest.Config{Host: "https://127.0.0.1/a/prefix", Transport: s}
	configure(config)
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func patch(ctx context.Context, c *Client) error {
	_, err := c.Nodes().Patch(ctx, "n1", types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func renew(namespace string) func(context.Context, *Client) error {
	return func(ctx context.Context, c *Client) error {
		_, err := c.Leases(namespace).Update(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, metav1.UpdateOptions{})
		return err
	}
}

func TestCeilingPacesEveryWriteButTheHeartbeat(t *testing.T) {
	get := func(ctx context.Context, c *Client) error {
		_, err := c.Nodes().Get(ctx, "n1", metav1.GetOptions{})
		return err
	}
	for name, tc := range map[string]struct {
		perSecond float64
		request   func(context.Context, *Client) error
		takes     time.Duration
	}{
		"dry runs":   {1, patch, 20 * time.Second},
		"faster":     {4, patch, 5 * time.Second},
		"no limit":   {0, patch, 0},
		"slots":      {1, renew("muster"), 20 * time.Second},
		"heartbeats": {1, renew(corev1.NamespaceNodeLease), 0},
		"reads":      {1, get, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := (&cannedServer{code: http.StatusOK}).client(t, func(c *rest.Config) { LimitWrites(c, tc.perSecond) })
				began := time.Now()
				for range WriteBurst + 20 {
					if err := tc.request(t.Context(), client); err != nil {
						t.Fatal(err)
					}
				}
				if took := time.Since(began); took != tc.takes {
					t.Errorf("took %v, want %v", took, tc.takes)
				}
			})
		})
	}
}

func TestWriteThatCannotWaitForItsTurnNamesTheFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &cannedServer{code: http.StatusOK}
		client := server.client(t, func(c *rest.Config) { LimitWrites(c, 0.1) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		for err == nil {
			err = patch(ctx, client)
		}
		if server.requests != WriteBurst || !strings.Contains(err.Error(), "--max-write-rate") {
			t.Errorf("%d requests, then %v", server.requests, err)
		}
	})
}

func TestOnlyACallerWithNoPaceOfItsOwnHasRequestsRepeated(t *testing.T) {
	list := func(ctx context.Context, c *Client) error {
		_, err := c.Nodes().List(ctx, metav1.ListOptions{})
		return err
	}
	watch := func(ctx context.Context, c *Client) error {
		_, err := c.Nodes().Watch(ctx, metav1.ListOptions{})
		return err
	}
	for want, configure := range map[int]func(*rest.Config){1: func(c *rest.Config) { LimitWrites(c, 0) }, 11: func(*rest.Config) {}} {
		for name, request := range map[string]func(context.Context, *Client) error{"patch": patch, "list": list, "watch": watch} {
			synctest.Test(t, func(t *testing.T) {
				server := &cannedServer{code: http.StatusTooManyRequests}
				err := request(t.Context(), server.client(t, configure))
				if delay, _ := apierrors.SuggestsClientDelay(err); server.requests != want || delay != 1 {
					t.Errorf("%s: %d requests, want %d; error %v", name, server.requests, want, err)
				}
			})
		}
	}
}

// answerLate is a nameserver that says that every name is 127.0.0.1, once a
// connection attempt would have timed out.
func answerLate(conn net.Conn) {
	defer conn.Close()
	buffer := make([]byte, 2048)
	n, _ := conn.Read(buffer)
	var m dnsmessage.Message
	if n < 2 || m.Unpack(buffer[2:n]) != nil { // on a stream, a length comes first
		return
	}
	m.Response, m.RecursionAvailable = true, true
	if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
		}}
	}
	reply, _ := m.Pack()
	<-time.After(connectTimeout + 200*time.Millisecond)
	_, _ = conn.Write(append([]byte{0, byte(len(reply))}, reply...))
}

func TestSlowLookupStillConnects(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	defer func(usual *net.Resolver) { net.DefaultResolver = usual }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go answerLate(theirs)
		return ours, nil
	}}
	conn, err := dial(t.Context(), "tcp", fmt.Sprint("api.example.com.:", listener.Addr().(*net.TCPAddr).Port))
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestOIDCTokenIsRefreshedAndSavedAsKubectlDoes(t *testing.T) {
	token := func(expires time.Duration) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(expires).Unix())) + ".c2ln"
	}
	expired, valid := token(-time.Hour), token(time.Hour)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"token_endpoint":"http://%s/token","access_token":"a","id_token":%q}`, r.Host, valid)
	}))
	defer issuer.Close()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+valid {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()

	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, fmt.Appendf(nil, `
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: {auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: c, refresh-token: r, id-token: %q}}}}]
`, server.URL, issuer.URL, expired), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := AdminConfig(path, "")
	if err != nil {
		t.Fatal(err)
	}
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := client.Version(t.Context()); err != nil {
		t.Fatal(err)
	}
	if saved, _ := os.ReadFile(path); !strings.Contains(string(saved), valid) {
		t.Errorf("the new token was not saved:\n%s", saved)
	}
}

func TestAnAgentGivesUpOnARequestThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := &rest.Config{Host: "http://server"}
		config.Wrap(func(http.RoundTripper) http.RoundTripper {
			return RoundTripFunc(func(request *http.Request) (*http.Response, error) {
				<-request.Context().Done()
				return nil, request.Context().Err()
			})
		})
		LimitWrites(config, 1)
		client, err := New(config)
		if err != nil {
			t.Fatal(err)
		}
		ctx, leases := t.Context(), client.Leases("muster")
		for verb, request := range map[string]func() error{
			"list":   func() error { _, err := leases.List(ctx, metav1.ListOptions{}); return err },
			"watch":  func() error { _, err := leases.Watch(ctx, metav1.ListOptions{}); return err },
			"count":  func() error { _, err := leases.Count(ctx, "a"); return err },
			"delete": func() error { return leases.Delete(ctx, "a", metav1.DeleteOptions{}) },
			"token": func() error {
				_, err := client.Token(ctx, metav1.ObjectMeta{Namespace: "n", Name: "a"}, time.Hour)
				return err
			},
		} {
			began := time.Now()
			if err := request(); err == nil || time.Since(began) != RequestTimeout {
				t.Errorf("%s: %v after %v", verb, err, time.Since(began))
			}
		}
	})
}
