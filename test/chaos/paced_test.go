//go:build chaos

package chaos_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/test/rig"
)

const (
	promise6     = "a mistake reaches few Nodes"
	rolloutLabel = "muster.internal/rollout"
	soak         = 500 * time.Millisecond
)

var paced = fmt.Sprintf("\nrollout: {maxNodes: 2, soak: %v}", soak)

// A claim is one of the rollout's Leases, as its stored form has it.
type claim struct {
	Role, Edit string
	Passed     bool
	Causes     []string
	Until      time.Time

	holder  types.UID
	written time.Time
	// since is the revision from which it has had this role for this edit, and halts the one from which it has had causes.
	since, halts int
}

// editsArePaced checks promise 6. Every config has a revision of its own, which
// changes an annotation and swaps two labels, so that each is an edit that does harm.
func editsArePaced(history []version) (broken []string) {
	var (
		claims = map[string]claim{}
		passed = map[string]bool{}
		began  = map[string]time.Time{} // by edit, when its canary's Lease was first written
		had    = map[types.UID][]string{}
	)
	for _, v := range history {
		fail := func(format string, args ...any) {
			broken = append(broken, fmt.Sprintf("%s: at revision %d, %s", promise6, v.revision(), fmt.Sprintf(format, args...)))
		}
		if v.lease != nil {
			c, ok := readClaim(v, claims)
			switch {
			case !ok || c.Role != "canary":
			case !c.Passed && began[c.Edit].IsZero():
				began[c.Edit] = c.written
			case c.Passed && !passed[c.Edit] && c.written.Sub(began[c.Edit]) < soak:
				fail("the canary of %s passed before its soak had", c.Edit)
			}
			passed[c.Edit] = passed[c.Edit] || c.Passed
			continue
		}

		node, revision := v.node, v.node.Annotations["revision"]
		if v.deleted || mixed(node.Name) || revision == "" {
			continue
		}
		if odd := strings.ContainsAny(revision[len(revision)-1:], "13579"); has(node, "label only-1") != odd || has(node, "label only-0") == odd {
			fail("%s shows part of revision %s", node.Name, revision)
		}
		past := had[node.UID]
		if n := len(past); n > 0 && past[n-1] == revision {
			continue
		}
		had[node.UID] = append(past, revision)
		if len(past) == 0 || slices.Contains(past, revision) || has(node, hurriedMark) { // a new Node, a revert or an approval
			continue
		}
		if problem := checkTurn(node, claims, passed); problem != "" {
			fail("%s took revision %s %s", node.Name, revision, problem)
		}
	}
	return broken
}

// readClaim brings claims up to date, and returns the one that v is about.
func readClaim(v version, claims map[string]claim) (c claim, ok bool) {
	before := claims[v.lease.Name]
	delete(claims, v.lease.Name)
	if v.deleted || len(v.lease.OwnerReferences) == 0 || json.Unmarshal([]byte(v.lease.Annotations[rolloutLabel]), &c) != nil {
		return c, false
	}
	c.holder, c.written, c.since = v.lease.OwnerReferences[0].UID, v.lease.Spec.AcquireTime.Time, v.revision()
	if before.Edit == c.Edit && before.holder == c.holder {
		c.since, c.halts = before.since, before.halts
	}
	if c.halts = cmp.Or(c.halts, v.revision()); len(c.Causes) == 0 {
		c.halts = 0
	}
	claims[v.lease.Name] = c
	return c, true
}

// checkTurn says what is wrong with a Node taking an edit now, if anything.
func checkTurn(node *corev1.Node, claims map[string]claim, passed map[string]bool) string {
	var slot claim
	for _, c := range claims {
		if c.Role == "slot" && c.holder == node.UID {
			slot = c
		}
	}
	if slot.Edit == "" {
		return "with no slot"
	}
	isCanary := false
	for _, c := range claims {
		isCanary = isCanary || c.Role == "canary" && c.Edit == slot.Edit && c.holder == node.UID
		if c.Edit == slot.Edit && c.halts > 0 && c.halts < slot.since && c.holder != node.UID {
			return "after it was halted"
		}
	}
	if !isCanary && !passed[slot.Edit] {
		return "before a canary had passed"
	}
	return ""
}

// fleetEdit is the same text on every host. With bad set, it has a new check that fails on all of them.
func fleetEdit(revision int, bad bool) string {
	config := fmt.Sprintf("labels: {stable: 'yes', only-%d: x}\nannotations: {revision: %d}", revision%2, revision)
	if bad {
		config += fmt.Sprintf("\nchecks: [{name: bad-%d, file: absent, interval: 50ms, condition: Bad}]", revision)
	}
	return config + paced
}

// An operator pushes edits to a fleet while faults hit it.
type operator struct {
	*rig.Rig
	hosts    []*host
	random   *rand.Rand
	revision int
	landed   string // the last config that reached every Node
}

// push hands a config to some hosts in any order, up to several soaks apart as a ConfigMap does.
func (o *operator) push(config string, count int) {
	harmless := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return !slices.Contains([]string{"request dropped", "request delayed", "reply lost", "409", "429", "500", "connection cut", "kill -9"}, f.name)
	})
	for _, i := range o.random.Perm(len(o.hosts))[:count] {
		o.hosts[i].given = config
		o.hosts[i].configure()
		pick(o.random, harmless...).inject(pick(o.random, o.hosts...), o.random, func() {})
		<-time.After(time.Duration(o.random.Int64N(int64(soak))))
	}
}

func (o *operator) next(bad bool) string {
	o.revision++
	return fleetEdit(o.revision, bad)
}

func (o *operator) await(config string) {
	o.T.Helper()
	_, rest, _ := strings.Cut(config, "revision: ")
	revision, _, _ := strings.Cut(rest, "}")
	for _, h := range o.hosts {
		h.Await("annotation revision=" + revision)
	}
	o.landed = config
}

// awaitClaim returns the host that has a Lease whose JSON has some text.
func (o *operator) awaitClaim(text string) (holder *host) {
	o.T.Helper()
	o.Eventually(func() error {
		list, err := o.Client.CoordinationV1().Leases("muster").List(o.T.Context(), metav1.ListOptions{LabelSelector: rolloutLabel})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(list.Items, func(l coordinationv1.Lease) bool { return strings.Contains(l.Annotations[rolloutLabel], text) })
		if i < 0 {
			return fmt.Errorf("no Lease has %s", text)
		}
		holder = o.hosts[slices.IndexFunc(o.hosts, func(h *host) bool { return h.Name == *list.Items[i].Spec.HolderIdentity })]
		return nil
	})
	return holder
}

var stories = map[string]func(o *operator){
	"two edits in a row": func(o *operator) {
		o.push(o.next(false), len(o.hosts)/2)
		second := o.next(false)
		o.push(second, len(o.hosts))
		o.await(second)
	},
	"an edit that halts, and its revert": func(o *operator) {
		good := o.landed
		o.push(o.next(true), len(o.hosts))
		o.awaitClaim(fmt.Sprintf(`"causes":["bad-%d"]`, o.revision))
		o.push(good, len(o.hosts))
		o.await(good)
	},
	"a canary that dies": func(o *operator) {
		// Its soak outlasts the test, so it is sure to die in it.
		config, canary := strings.Replace(o.next(false), soak.String(), "1h", 1), pick(o.random, o.hosts...)
		canary.given = config
		canary.configure()
		canary.Await(fmt.Sprint("annotation revision=", o.revision))
		canary.agent.Process.Stop(os.Kill)
		all := o.hosts
		o.hosts = slices.DeleteFunc(slices.Clone(all), func(h *host) bool { return h == canary })
		o.push(config, len(o.hosts))
		good := o.landed
		o.push(good, len(o.hosts))
		canary.Delete()
		canary.given, o.hosts = good, all
		canary.configure()
		canary.spawn()
		o.await(good)
	},
}

func TestEditsStayPacedThroughFaults(t *testing.T) {
	r := rig.Private(t)
	history := record(r)
	o := &operator{Rig: r, random: rand.New(rand.NewPCG(*seed, 1))}
	o.landed = o.next(false)
	for i := range 6 {
		o.hosts = append(o.hosts, newHost(r, fmt.Sprint("host-", i), func(h *host) { h.given = o.landed }))
	}
	names := slices.Sorted(maps.Keys(stories))
	for round := range max(len(names), *faultCount/200) {
		name := names[round%len(names)]
		t.Log(name)
		stories[name](o)
	}
	for _, violation := range editsArePaced(inOrder(history())) {
		t.Error(violation)
	}
}

func TestCheckerCatchesEachWayThatAnEditCanRunAhead(t *testing.T) {
	revision, start := 0, time.Now()
	node := func(name string, edit int, changes ...func(*corev1.Node)) version {
		revision++
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(revision)}}
		rig.Set(fmt.Sprint("annotation revision=", edit), fmt.Sprintf("label only-%d=x", edit%2))(n)
		for _, change := range changes {
			change(n)
		}
		return version{node: n}
	}
	lease := func(name, holder, text string, after time.Duration) version {
		revision++
		return version{lease: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, ResourceVersion: fmt.Sprint(revision), OwnerReferences: []metav1.OwnerReference{{UID: types.UID(holder)}},
				Annotations: map[string]string{rolloutLabel: `{"edit":"e",` + text + "}"},
			},
			Spec: coordinationv1.LeaseSpec{AcquireTime: &metav1.MicroTime{Time: start.Add(after)}},
		}}
	}
	slot := func() version { return lease("slot", "a", `"role":"slot"`, 0) }
	canary := func() version { return lease("canary", "b", `"role":"canary"`, 0) }
	pass := func(after time.Duration) version { return lease("canary", "b", `"role":"canary","passed":true`, after) }
	halt := func() version { return lease("halt", "c", `"role":"stop","causes":["NotReady"]`, 0) }
	for want, history := range map[string][]version{
		"":                           {node("a", 1), canary(), pass(soak), slot(), halt(), node("a", 2), node("a", 1)},
		"shows part":                 {node("a", 1, rig.Set("label only-0=x"))},
		"with no slot":               {node("a", 1), canary(), pass(soak), node("a", 2)},
		"before a canary had passed": {node("a", 1), canary(), slot(), node("a", 2)},
		"before its soak had":        {canary(), pass(soak / 2)},
		"after it was halted":        {node("a", 1), canary(), pass(soak), halt(), slot(), node("a", 2)},
	} {
		if got := strings.Join(editsArePaced(history), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("the checker found %q, want %q", got, want)
		}
	}
}
