package credential

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func secretWith(claims string) string {
	return "header." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

func tokenOf(namespace, name string) *Token {
	return parseToken(secretWith(fmt.Sprintf(`{"sub":"system:serviceaccount:%s:%s","iat":1000,"exp":4000}`, namespace, name)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAnAccountsTokenThatExpiresIsOne(t *testing.T) {
	for _, secret := range []string{
		"", "opaque", "a.b.c", secretWith("[]"),
		secretWith(`{"sub":"ana","iat":1,"exp":2}`),
		secretWith(`{"sub":"system:serviceaccount:a:b","iat":1}`),
		secretWith(`{"sub":"system:serviceaccount:a","iat":1,"exp":2}`),
	} {
		if got := parseToken(secret); got != nil {
			t.Errorf("%q is read as %+v", secret, got)
		}
	}
	if got := tokenOf("hosts", "db-07").renewAt(); !got.Equal(time.Unix(2000, 0)) {
		t.Errorf("it is renewed at %v, and not after a third of its life", got)
	}
}

func TestParsePrefix(t *testing.T) {
	for text, want := range map[string]string{" Web-\n": "web-", "a.b.": "a.b.", "": "", "web*": "", "-web": "", "a b": ""} {
		if got, err := ParsePrefix(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestOnlyOurOwnFilesNameAnInstall(t *testing.T) {
	for context, want := range map[string]string{HostContext: "infra", JoinContext: "infra", "default-context": ""} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		must(t, Write(path, context, "infra", &clientcmdapi.Cluster{}, tokenOf("hosts", "db-07")))
		if got := InstallOf(path); got != want {
			t.Errorf("the context %s gives %q, want %q", context, got, want)
		}
	}
}

func TestOnlyAnAccountsOwnCredentialIsReplaced(t *testing.T) {
	dir := t.TempDir()
	must(t, Write(filepath.Join(dir, "own"), HostContext, "", &clientcmdapi.Cluster{}, tokenOf("hosts", "db-07")))
	must(t, Write(filepath.Join(dir, "another's"), HostContext, "", &clientcmdapi.Cluster{}, tokenOf("hosts", "db-08")))
	must(t, os.WriteFile(filepath.Join(dir, "empty"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "notes"), []byte("text"), 0o600))
	for name, want := range map[string]bool{"own": true, "empty": true, "absent": true, "another's": false, "notes": false, ".": false} {
		if err := CheckReplaceable(filepath.Join(dir, name), "hosts", "db-07"); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWriteRemovesWhatAKilledOneLeft(t *testing.T) {
	dir := t.TempDir()
	path, others := filepath.Join(dir, "kubeconfig"), tempPrefix("other")+"1"
	for _, name := range []string{tempPrefix(path) + "1", others} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("secret"), 0o600))
	}
	must(t, writeSecret(path, []byte("new")))
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	if want := []string{filepath.Join(dir, others), path}; !slices.Equal(left, want) {
		t.Errorf("got %v, want %v", left, want)
	}
}
