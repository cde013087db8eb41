package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/admin/enroll"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

var installJoin sync.Once

// joinable returns the shared cluster, with manifests/join.
func joinable(t *testing.T) *rig.Rig {
	t.Helper()
	r := rig.Shared(t)
	installJoin.Do(func() {
		// Other tests run doctor meanwhile, which must not find rights without a policy.
		manifests := filepath.Join(cluster.Root(), "manifests", "join")
		r.Kubectl("apply", "-f", filepath.Join(manifests, "policy.yaml"))
		request := &authenticationv1.TokenRequest{ObjectMeta: joinRequest("default", "claim", "a")}
		r.Eventually(func() error {
			return refusal(failure(r.Client.CoreV1().ServiceAccounts("muster-hosts").CreateToken(t.Context(), "default", request, metav1.CreateOptions{})), "another host")
		})
		r.Kubectl("apply", "-k", manifests)
	})
	return r
}

// joinRequest returns the metadata that a joining host sends.
func joinRequest(name, annotation, claim string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"muster.internal/joined": "true"}, Annotations: map[string]string{"muster.internal/" + annotation: claim}}
}

// invite returns the file of a new join credential.
func invite(r *rig.Rig, prefix string, more ...string) string {
	r.T.Helper()
	path := filepath.Join(r.T.TempDir(), "join.kubeconfig")
	r.Eventually(func() error { // the server takes a moment to enforce a new policy
		if out := r.Muster(append([]string{"enroll", "--join", prefix, "-o", path}, more...)...); out.Code != 0 || out.Stderr != "" {
			return errors.New(out.Stderr)
		}
		return nil
	})
	return path
}

// newcomer returns a machine that has no credential and no account.
func newcomer(r *rig.Rig, name, config string) *rig.Machine {
	r.T.Helper()
	m := r.Machine("template-"+name, config)
	m.Node = r.Node(name)
	m.Remove("kubeconfig")
	return m
}

func lacksFile(m *rig.Machine, name string) {
	m.T.Helper()
	if _, err := os.Stat(m.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		m.T.Errorf("%s has the file %s: %v", m.Name, name, err)
	}
}

func TestHostTradesTheJoinCredentialAtFirstStart(t *testing.T) {
	r := joinable(t)
	join := invite(r, "trade-")
	m := newcomer(r, "trade-1", "labels: {a: b}")
	m.Do("run", "--once", "--dry-run", "--join", join).Expect(1, "a dry run does not join")
	m.Do("run", "--once", "--node-labels", "not a label", "--join", join).Expect(1, "not a label")
	lacksFile(m, "kubeconfig")

	a := m.Start("--join", join, "-v=10")
	m.Await("label a=b", "condition Ready=True")
	own := storedToken(m)
	lacksFile(m, "kubeconfig.claim")
	if strings.Contains(a.Log(), own[strings.LastIndex(own, "."):]) {
		t.Error("the token was logged")
	}
	r.Muster("enroll", "--list").Expect(0, "trade-1 joined", "JOIN PREFIX", "trade- 20")
	m.Do("doctor", m.Name).Expect(0, "ok identity system:serviceaccount:muster-hosts:trade-1", "ok policy")

	// From now on the host needs neither the file nor what was in it.
	a.Stop()
	r.Muster("enroll", "--join", "trade-", "--revoke").Expect(0, "Revoked")
	rig.Must(t, os.Remove(join))
	m.Edit(rig.Set("no label a"))
	m.Do("run", "--once", "--join", join).Expect(0)
	m.Has("label a=b")
	equal(t, "the token after a restart", storedToken(m), own)
}

func credentialsIn(t *testing.T, path string) *rest.Config {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", path)
	rig.Must(t, err)
	config.QPS = -1
	return config
}

func TestJoiningTakesOverNoHost(t *testing.T) {
	r := joinable(t)
	join := invite(r, "taken-")
	joined := newcomer(r, "taken-joined", "")
	joined.Do("run", "--once", "--join", join).Expect(0)
	r.Machine("taken-enrolled", "") // which has no Node yet
	r.Node("taken-kubelet").Create()

	for name, want := range map[string]string{
		"taken-joined":   "another host has joined or was enrolled under this name",
		"taken-enrolled": "another host has joined or was enrolled under this name",
		"taken-kubelet":  "a Node of this name exists",
		"outside":        `is for names that start with "taken-"`,
	} {
		m := newcomer(r, name, "labels: {intruder: yes}")
		for range 2 { // the second start has a claim from the first
			m.Do("run", "--once", "--join", join).Expect(1, want)
		}
		lacksFile(m, "kubeconfig")
	}
	joined.Do("run", "--once").Expect(0)
	joined.Has("no label intruder")
}

func TestReinstalledHostRejoinsOnceAndKeepsItsNode(t *testing.T) {
	r := joinable(t)
	join := invite(r, "again-")
	before := newcomer(r, "again-1", "labels: {a: b}")
	before.Do("run", "--once", "--join", join).Expect(0)
	before.Edit(rig.Set("annotation example.com/note=kept"))
	uid := before.Get().UID

	after := newcomer(r, before.Name, "labels: {c: d}")
	after.Do("run", "--once", "--join", join).Expect(1, "muster enroll --rejoin again-1")
	r.Muster("enroll", "--rejoin", "again-misspelt").Expect(1, "no host or Node")
	r.Muster("enroll", "--rejoin", after.Name, "--revoke").Expect(1, "rejoin")
	r.Muster("enroll", "--rejoin", after.Name).Expect(0, "Waiting", "The next host to join as again-1")
	r.Muster("enroll", "--list").Expect(0, "again-1 rejoining")
	rig.Must(t, refusal(tryLabel(r, credentialsIn(t, before.Path("kubeconfig")), before.Name), "Unauthorized"))

	// A reinstall outlasts the heartbeat, which would make this another live machine's name.
	r.Kubectl("-n", "kube-node-lease", "patch", "lease", after.Name, "--type=merge", "-p", `{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}`)
	after.Do("run", "--once", "--join", join).Expect(0)
	after.Has("label c=d", "no label a", "annotation example.com/note=kept")
	equal(t, "the Node's UID", after.Get().UID, uid)
	r.Muster("enroll", "--list").Expect(0, "again-1 joined")
	newcomer(r, after.Name, "").Do("run", "--once", "--join", join).Expect(1, "another host has joined")

	// Enrolling the host by hand takes the offer back.
	byHand := r.Node("again-2").Create()
	r.Muster("enroll", "--rejoin", byHand.Name).Expect(0)
	r.Muster("enroll", byHand.Name, "-o", after.Path("by-hand")).Expect(0)
	newcomer(r, byHand.Name, "").Do("run", "--once", "--join", join).Expect(1, "was enrolled under this name")
}

func TestJoinCredentialCanDoNothingElse(t *testing.T) {
	r, ctx := joinable(t), t.Context()
	join := invite(r, "only-")
	joined := newcomer(r, "only-joined", "")
	joined.Do("run", "--once", "--join", join).Expect(0)
	r.Machine("only-enrolled", "")
	stored, err := r.Client.CoreV1().ServiceAccounts("muster-hosts").Get(ctx, joined.Name, metav1.GetOptions{})
	rig.Must(t, err)
	spent, guess := stored.Annotations["muster.internal/spent-claim"], strings.Repeat("A", 26)

	credentials := credentialsIn(t, join)
	core := kubernetes.NewForConfigOrDie(credentials).CoreV1()
	accounts := core.ServiceAccounts("muster-hosts")
	create := func(meta metav1.ObjectMeta) error {
		return failure(accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{}))
	}
	update := func(meta metav1.ObjectMeta) error {
		return failure(accounts.Update(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.UpdateOptions{}))
	}
	token := func(meta metav1.ObjectMeta) error {
		return failure(accounts.CreateToken(ctx, meta.Name, &authenticationv1.TokenRequest{ObjectMeta: meta}, metav1.CreateOptions{}))
	}
	theirs := joinRequest("only-joining", "claim", strings.Repeat("B", 26))
	rig.Must(t, create(theirs))
	r.Eventually(func() error { return refusal(token(joinRequest(theirs.Name, "claim", guess)), "another host") })
	// The claim is right, so that only the prefix stands in the way.
	outsider := joinRequest("other-2", "claim", guess)
	rig.Must(t, failure(r.Client.CoreV1().ServiceAccounts("muster-hosts").Create(ctx, &corev1.ServiceAccount{ObjectMeta: outsider}, metav1.CreateOptions{})))
	lasting := joinRequest("only-lasting", "claim", guess)
	lasting.Finalizers = []string{"example.com/stay"}

	for _, c := range []struct {
		name string
		err  error
		want string
	}{
		{"a name outside the prefix", create(joinRequest("other-1", "claim", guess)), "start with its prefix"},
		{"a token outside the prefix", token(outsider), "start with its prefix"},
		{"an account with no label", create(metav1.ObjectMeta{Name: "only-1"}), "must label"},
		{"an account with a short claim", create(joinRequest("only-1", "claim", "a")), "must show a claim"},
		{"an account that cannot be revoked", create(lasting), "plain accounts"},
		{"a token with no label", token(metav1.ObjectMeta{Name: joined.Name}), "must label"},
		{"an enrolled host's token", token(joinRequest("only-enrolled", "claim", guess)), "another host"},
		{"an enrolled host's token, with an empty claim", token(joinRequest("only-enrolled", "claim", "")), "must show a claim"},
		{"a joined host's token, with its spent claim", token(joinRequest(joined.Name, "claim", spent)), "another host"},
		{"claim an enrolled host", update(joinRequest("only-enrolled", "claim", guess)), "only to spend"},
		{"claim a joined host", update(joinRequest(joined.Name, "claim", spent)), "only to spend"},
		{"claim a joining host", update(joinRequest(theirs.Name, "claim", guess)), "only to spend"},
		{"spend another's claim", update(joinRequest(theirs.Name, "spent-claim", guess)), "only to spend"},
		{"a token that names a Node", failure(accounts.CreateToken(ctx, theirs.Name, &authenticationv1.TokenRequest{
			ObjectMeta: theirs,
			Spec:       authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: joined.Name}},
		}, metav1.CreateOptions{})), "plain accounts and tokens"},
		{"read a claim", failure(accounts.Get(ctx, theirs.Name, metav1.GetOptions{})), "cannot get"},
		{"read it by patching", failure(accounts.Patch(ctx, theirs.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})), "cannot patch"},
		{"revoke a host", accounts.Delete(ctx, joined.Name, metav1.DeleteOptions{}), "cannot delete"},
		{"renew itself", failure(core.ServiceAccounts("muster-hosts-join").CreateToken(ctx, "only-join", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})), "cannot create"},
		{"create a Node", failure(core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "only-1"}}, metav1.CreateOptions{})), "cannot create"},
		{"label a Node", tryLabel(r, credentials, joined.Name), "cannot patch"},
		{"read Nodes", failure(core.Nodes().List(ctx, metav1.ListOptions{})), "cannot list"},
	} {
		if err := refusal(c.err, c.want); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
	r.Muster("enroll", "--list").Expect(0, "only-joining joining")
}

func TestJoinCredentialExpiresAndCanBeRevoked(t *testing.T) {
	r := joinable(t)
	join := invite(r, "ended-", "--ttl=10m")
	listed := decode[enroll.Roster](t, r.Muster("enroll", "--list", "-o", "json").Expect(0)).JoinCredentials
	if !slices.ContainsFunc(listed, func(c enroll.JoinCredential) bool {
		return c.Prefix == "ended-" && c.Expires.After(time.Now()) && time.Until(c.Expires) <= 10*time.Minute
	}) {
		t.Errorf("want one that expires within 10 minutes in %v", listed)
	}
	early, late := newcomer(r, "ended-early", ""), newcomer(r, "ended-late", "")
	early.Do("run", "--once", "--join", join).Expect(0)

	expired, err := r.Account(t.Context(), "muster-hosts-join", "ended-join", time.Now().Add(-2*time.Hour), time.Now().Add(-time.Hour))
	rig.Must(t, err)
	late.Do("run", "--once", "--join", r.KubeconfigOf(expired)).Expect(1, "expired on", "muster enroll --join ended-")
	late.Do("run", "--once", "--join", early.Path("kubeconfig")).Expect(1, "is not a join credential")

	r.Muster("enroll", "--join", "ended-", "--revoke").Expect(0, "Revoked")
	r.Muster("enroll", "--join", "ended-", "--revoke").Expect(0, "no join credential")
	r.Eventually(func() error { return refusal(tryLabel(r, credentialsIn(t, join), early.Name), "Unauthorized") })
	late.Do("run", "--once", "--join", join).Expect(1, "may have been revoked")
	lacksFile(late, "kubeconfig")
	early.Do("run", "--once", "--join", join).Expect(0)
}

func TestNextStartFinishesAJoinThatCrashed(t *testing.T) {
	// The host dies at each request of a join, before the server has it and after.
	for step := range 6 {
		request, stored := int32(step/2+1), step%2 == 1
		t.Run(fmt.Sprintf("request %d, stored %t", request, stored), func(t *testing.T) {
			r := joinable(t)
			prefix := fmt.Sprintf("crash%d-", step)
			m := newcomer(r, prefix+"1", "labels: {a: b}")
			relay := r.Machine(prefix+"relay", "")
			relay.Use(credentialsIn(t, invite(r, prefix)))
			var requests atomic.Int32
			reached, crash := context.WithCancel(t.Context())
			defer crash()
			relay.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if requests.Add(1) != request {
					next.ServeHTTP(w, req)
					return
				}
				if stored {
					next.ServeHTTP(httptest.NewRecorder(), req)
				}
				crash()
				<-req.Context().Done()
			})
			args := m.Args("run", "--once", "--join", relay.Path("kubeconfig"))
			first := cluster.Command(t.Context(), rig.Binary, args...)
			first.Env = rig.Env()
			rig.Must(t, first.Start())
			context.AfterFunc(reached, func() { _ = first.Process.Kill() })
			if err := first.Wait(); reached.Err() == nil {
				t.Fatalf("the first start ended by itself: %v", err)
			}

			r.Muster(args...).Expect(0)
			m.Has("label a=b")
			lacksFile(m, "kubeconfig.claim")
			r.Muster("enroll", "--list").Expect(0, m.Name+" joined")
		})
	}
}

// The crowd has a cluster of its own, where it delays no other test's agents.
func TestTwoHundredHostsJoinAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	r.Kubectl("apply", "-k", filepath.Join(cluster.Root(), "manifests", "join"))
	join, dir := invite(r, "crowd-"), t.TempDir()
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	var group errgroup.Group
	for i := range 200 {
		name := fmt.Sprint("crowd-", i)
		group.Go(func() (err error) {
			// On a slow machine a start may run out of time, and systemd then gives it another.
			for range 3 {
				if err = credential.Join(ctx, join, filepath.Join(dir, name), name); err == nil {
					break
				}
			}
			return err
		})
	}
	rig.Must(t, group.Wait())
	for i := range 200 {
		name := fmt.Sprint("crowd-", i)
		// On a busy server, spending the claim is left to the next start.
		rig.Must(t, credential.Join(ctx, join, filepath.Join(dir, name), name))
		review, err := kubernetes.NewForConfigOrDie(credentialsIn(t, filepath.Join(dir, name))).AuthenticationV1().SelfSubjectReviews().
			Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		rig.Must(t, err)
		equal(t, "user", review.Status.UserInfo.Username, "system:serviceaccount:muster-hosts:"+name)
	}
	list := strings.Join(strings.Fields(r.Muster("enroll", "--list").Expect(0).Stdout), " ")
	equal(t, "hosts that have joined", len(regexp.MustCompile(`crowd-\d+ joined`).FindAllString(list, -1)), 200)
}

func TestCloudInitExampleJoins(t *testing.T) {
	r := joinable(t)
	text, err := os.ReadFile(filepath.Join(cluster.Root(), "examples", "cloud-init.yaml"))
	rig.Must(t, err)
	var example struct {
		Files []struct{ Path, Content string } `json:"write_files"`
	}
	rig.Must(t, yaml.Unmarshal(text, &example))
	m := newcomer(r, "web-01", "")
	for _, file := range example.Files {
		m.Write(file.Path, strings.ReplaceAll(file.Content, "=/etc/", "="+m.Path("etc")+"/"))
	}
	rig.Must(t, os.Rename(invite(r, "web-"), m.Path("etc/muster/join.kubeconfig")))
	rig.Must(t, os.Rename(m.Path("etc/muster/config.yaml"), m.Path("config.yaml")))
	flags := rig.Run(t, "sh", "-c", `. "$0" && echo $MUSTER_FLAGS`, m.Path("etc/default/muster"))
	m.Start(strings.Fields(flags)...)
	m.Await("label node-role.kubernetes.io/web", "condition Ready=False", "label muster.internal/standalone=true")
	m.EditStatus(rig.AsKubelet)
	m.Await("label node-role.kubernetes.io/web", "no label muster.internal/standalone")
}
