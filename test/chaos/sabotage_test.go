//go:build chaos

package chaos_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/test/rig"
)

func wantViolation(t *testing.T, history []version, promise string) {
	t.Helper()
	if got := violations(history); !slices.ContainsFunc(got, func(v string) bool { return strings.HasPrefix(v, promise) }) {
		t.Errorf("the checker missed %q, and found %q", promise, got)
	}
}

// The proxy makes the real agent into one that writes with no resourceVersion.
func TestCheckerCatchesALostUpdate(t *testing.T) {
	r := rig.Private(t)
	history := record(r)
	h := newHost(r, "sabotaged")
	settle(r, []*host{h})
	var sabotage rig.Interceptor
	sabotage = func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		body, _ := io.ReadAll(req.Body)
		if req.Method == http.MethodPatch && bytes.Contains(body, []byte(`"taints"`)) {
			h.rival(false, rig.Set("taint rival:NoSchedule"))
			body = regexp.MustCompile(`"resourceVersion":"\d+"`).ReplaceAll(body, []byte(`"resourceVersion":null`))
		} else {
			h.armed <- sabotage
		}
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(w, req)
	}
	h.armed <- sabotage
	h.Remove("disk-ok")
	h.Await(budgetedTaint)
	wantViolation(t, history(), "it changes only what it set")
}

func TestCheckerCatchesAFleetWithNoRollout(t *testing.T) {
	r := rig.Private(t)
	history := record(r)
	h := newHost(r, "unpaced", func(h *host) { h.unpaced = true })
	settle(r, []*host{h})
	wantViolation(t, history(), promise6)
}

func TestCheckerCatchesEachPromiseBroken(t *testing.T) {
	var revision int
	meta := func(name string) metav1.ObjectMeta {
		revision++
		return metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(revision)}
	}
	node := func(name string, changes ...func(*corev1.Node)) version {
		n := &corev1.Node{ObjectMeta: meta(name)}
		rig.Set("label stable=yes")(n)
		for _, change := range changes {
			change(n)
		}
		return version{node: n}
	}
	lease := func(namespace, name, holder, owner string) version {
		l := &coordinationv1.Lease{ObjectMeta: meta(name), Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
		l.Namespace, l.OwnerReferences = namespace, []metav1.OwnerReference{{UID: types.UID(owner)}}
		l.Labels = map[string]string{budgetLabel: "disk"}
		return version{lease: l}
	}
	tainted, sick := rig.Set(budgetedTaint), rig.Set("condition Sick=False")
	ordered := func(annotation string) func(*corev1.Node) {
		return rig.Set("annotation " + annotation + "=" + orders.Order{At: time.Now(), Until: time.Now().Add(forever)}.Encode())
	}
	paused, silenced := ordered(orders.PauseAnnotation), ordered(orders.SilenceAnnotation("disk"))
	for _, c := range []struct {
		promise string
		history []version
	}{
		{"it changes only what it set", []version{node("a", rig.Set("label rival=1")), node("a")}},
		{"not knowing is not no", []version{node("a", rig.Set("label zone=a")), node("a")}},
		{"a restart is invisible", []version{node("a"), node("a", rig.Set(gateTaint))}},
		{"a restart is invisible", []version{node("a", sick), node("a", sick, func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime = metav1.Now() })}},
		{"one bad key costs one key", []version{node("a", rig.Set("no label stable"))}},
		{"it never speaks for a kubelet", []version{node("a", rig.AsKubelet), node("a", rig.AsKubelet, rig.Set("condition Ready=False"))}},
		{"it never speaks for a kubelet", []version{lease(corev1.NamespaceNodeLease, "a", "a", "a"), lease(corev1.NamespaceNodeLease, "a", "id@", "a")}},
		{"a pause", []version{node("a", paused), node("a", paused, rig.Set("label revision=1"))}},
		{"a silence", []version{node("a", silenced), node("a", silenced, tainted)}},
		{"a latch", []version{node("a", rig.Set("condition Array=False")), node("a", rig.Set("condition Array=True"))}},
		{"the budget", []version{node("a", tainted)}},
		{"the budget", []version{
			lease("muster", "0", "a", "a"), lease("muster", "1", "b", "b"), lease("muster", "2", "c", "c"), node("a", tainted), node("b", tainted), node("c", tainted),
		}},
	} {
		wantViolation(t, c.history, c.promise)
	}
}
