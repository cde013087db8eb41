package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/test/rig"
)

func TestNodesShowsWhatIsWrong(t *testing.T) {
	r := rig.Shared(t)
	const config = `
labels: {fleet: seen}
attributes: {rack: r12}
checks:
  - {name: seen-disk, file: no, interval: 100ms, taint: "disk:NoSchedule", maxNodes: 1}
  - {name: storage, file: no, failureThreshold: 1000, taint: "storage:NoSchedule", gate: boot}`
	r.Machine("seen-a", config).Start().AwaitMetric(1, "muster_budget_slot_held")
	r.Machine("seen-b", config).Start().AwaitMetric(1, "muster_budget_waiting")
	for name, kernel := range map[string]string{"seen-c": "10.0.20348.2340", "seen-d": "10.0.99999.1"} {
		r.Node(name).Create(rig.Set("label fleet=seen", "no label kubernetes.io/hostname"), func(n *corev1.Node) {
			n.Status.NodeInfo.OperatingSystem, n.Status.NodeInfo.KernelVersion = "windows", kernel
		})
	}
	awaitOutput(r, "seen-disk(waiting) storage - ok", "nodes", "seen-b")
	out := r.Muster("nodes", "-l", "fleet=seen", "-o", "wide").Expect(0,
		"NAME HOSTNAME READY BY OS TAINTS FAILING GATES SLOTS AGENT VERSION CONFIG INVENTORY REPORTED ATTRIBUTES",
		"seen-a seen-a True muster linux", "seen-disk storage seen-disk.0", "s rack=r12",
		"seen-c seen-c True kubelet windows ltsc2022", "windows 99999")
	if strings.Contains(out.Stdout, "\x1b") {
		t.Error("the table is coloured in a pipe")
	}
	got := decode[[]fleet.Summary](t, r.Muster("nodes", "seen-b", "-o", "json").Expect(0))
	equal(t, "waiting", got[0].Waiting, []string{"seen-disk"})
	equal(t, "gates", got[0].ClosedGates, []string{"storage"})
	equal(t, "failing", len(decode[[]fleet.Summary](t, r.Muster("nodes", "-l", "fleet=seen", "--failing", "seen-disk", "-o", "json").Expect(0))), 2)
	r.Muster("nodes", "-l", "fleet=seen", "--failing", "seen-dsk").Expect(1, `did you mean "seen-disk"?`)
	r.Muster("nodes", "-l", "fleet=seen", "--problems").Expect(0, "seen-a failing seen-disk", "seen-b failing seen-disk")
	r.Muster("facts", "-l", "fleet=seen", "host-name").Expect(0, "host-name seen-a 1", "host-name (unknown) 2")
	snapshot := r.File("fleet.json", r.Muster("snapshot", "-l", "fleet=seen").Expect(0).Stdout)
	r.Muster("nodes", "--snapshot", snapshot, "seen-a").Expect(0, "seen-disk storage seen-disk.0")
	equal(t, "no match", r.Muster("nodes", "-l", "fleet=none", "-o", "json").Expect(0).Stdout, "[]\n")
}

func TestNodesAreFoundByHostnameUnlessItIsAmbiguous(t *testing.T) {
	r := rig.Shared(t)
	unique := r.Node("ip-10-0-0-1").Create(rig.Set("label kubernetes.io/hostname=unique"))
	double := r.Node("ip-10-0-0-2").Create(rig.Set("label kubernetes.io/hostname=double"))
	r.Node("ip-10-0-0-3").Create(rig.Set("label kubernetes.io/hostname=double"))
	r.Muster("label", "double", "UNIQUE", "nowhere", "x),y in (z", "a=b").Expect(1,
		"ip-10-0-0-1 labeled", "ambiguous", "ip-10-0-0-2, ip-10-0-0-3", `hostname label "nowhere"`, `hostname label "x),y in (z"`)
	unique.Has("label a=b")
	double.Has("no label a")
}

func TestAPIErrorIsNeverAnEmptyResult(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("unseen", "")
	m.Create()
	nobody, err := r.User("nobody")
	rig.Must(t, err)
	placement := r.File("placement.yaml", "nodeSelector: {a: b}")
	for _, args := range [][]string{{"nodes"}, {"nodes", "unseen"}, {"fit", "-f", placement}, {"taint", "--all", "--verify", "a-"}, {"cleanup", "--all"}} {
		out := r.Muster(append(args, "-o", "json", "--kubeconfig", r.KubeconfigOf(nobody))...).Expect(1, "forbidden")
		equal(t, "the output of "+args[0], out.Stdout, "")
	}
	m.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasSuffix(req.URL.Path, "/leases") {
			http.Error(w, "no", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, req)
	})
	r.Muster("nodes", "unseen", "--kubeconfig", m.Path("kubeconfig")).Expect(1, "find the install")
	r.Muster("nodes", "unseen", "-n", "muster", "--kubeconfig", m.Path("kubeconfig")).Expect(1, "- - ?", "list budget slots")
	r.Muster("fit", "-f", placement, "--kubeconfig", m.Path("kubeconfig")).Expect(1, "list Pods")
}

func TestConcurrentTaintsAreAllKept(t *testing.T) {
	n := rig.Shared(t).Node("raced").Create(rig.Set("taint old:NoSchedule"))
	specs, want := []string{"old-"}, []string{"no taint old:NoSchedule"}
	for i := range 12 {
		specs, want = append(specs, fmt.Sprintf("t%d:NoSchedule", i)), append(want, fmt.Sprintf("taint t%d:NoSchedule", i))
	}
	outputs := make([]rig.Output, len(specs))
	var calls sync.WaitGroup
	for i, spec := range specs {
		calls.Go(func() { outputs[i] = n.Muster("taint", n.Name, spec) })
	}
	calls.Wait()
	for _, out := range outputs {
		out.Expect(0, "tainted")
	}
	n.Has(want...)
}

func TestTaintAndLabelReportEachNode(t *testing.T) {
	for command, c := range map[string]struct{ one, two, claim, added, removed string }{
		"taint": {"k=1:NoSchedule", "k=2:NoSchedule", "taint k:NoSchedule", "tainted", "untainted"},
		"label": {"k=1", "k=2", "label k", "labeled", "unlabeled"},
	} {
		t.Run(command, func(t *testing.T) {
			r := rig.Shared(t)
			pool := "pool=" + command
			a, b := r.Node(command+"-a").Create(rig.Set("label "+pool)), r.Node(command+"-b").Create(rig.Set("label "+pool))

			r.Muster(command, a.Name, c.one, "--dry-run").Expect(0, c.added+" (dry run)")
			a.Has("no " + c.claim)
			r.Muster(command, a.Name, c.one).Expect(0, a.Name+" "+c.added)
			r.Muster(command, "node", a.Name, c.one).Expect(0, a.Name+" unchanged")
			r.Muster(command, "node/"+a.Name, c.one).Expect(0, a.Name+" unchanged")
			r.Muster(command, "-l", pool, c.two).Expect(1, a.Name+" failed", "--overwrite", b.Name+" "+c.added)
			a.Has(c.claim + "=1")
			r.Muster(command, "-l", pool, c.two, "--verify").Expect(2, a.Name+" differs", b.Name+" matches")
			a.Has(c.claim + "=1")
			r.Muster(command, "-l", pool, c.two, "--overwrite").Expect(0, a.Name+" modified", b.Name+" unchanged")
			r.Muster(command, "-l", pool, c.two, "--verify").Expect(0)
			r.Muster(command, "-l", pool, "k-", "--verify").Expect(2, a.Name+" differs", b.Name+" differs")
			r.Muster(command, a.Name, b.Name, "k-").Expect(0, a.Name+" "+c.removed, b.Name+" "+c.removed)
			r.Muster(command, "-l", pool, "k-", "--verify").Expect(0)
			a.Has("no "+c.claim, "label "+pool)
		})
	}
}

func TestEditingAnOwnedKeyWarns(t *testing.T) {
	m := rig.Shared(t).Machine("warned", "labels: {a: b}\ntaints: ['t:NoSchedule']")
	m.Do("run", "--once").Expect(0)
	m.Do("plan", "--instance=other").Expect(0, `give --instance=""`)
	m.Muster("label", m.Name, "a-").Expect(0, "muster owns label a", "will put it back")
	m.Muster("taint", m.Name, "t-").Expect(0, "muster owns taint t:NoSchedule")
	equal(t, "warnings", m.Muster("label", m.Name, "c=d").Expect(0).Stderr, "")
}

const everyKind = `
labels: {a: b, shared: "1"}
annotations: {c: d}
taints: ["t:NoSchedule"]
resources: {example.com/dongles: 2}
checks: [{name: ok, file: ., condition: OK}]`

var everyKindSet = []string{"label a=b", "annotation c=d", "taint t:NoSchedule", "resource example.com/dongles=2", "condition OK=True"}

func TestCleanupRemovesWhatIsOursAndNothingElse(t *testing.T) {
	m := rig.Shared(t).Machine("cleaned", everyKind)
	theirs := []string{"label shared=1", "taint theirs:NoSchedule", "condition Ready=True", "label kubernetes.io/hostname=cleaned"}
	m.Create(rig.Set(theirs...))
	a := m.Start()
	m.Await(everyKindSet...)
	m.Muster("cleanup", m.Name).Expect(1, "restored", "a running agent put its keys back")
	m.Await(everyKindSet...)
	a.Stop()

	m.Muster("cleanup", m.Name, "--dry-run").Expect(0, "- label a", "- condition OK")
	m.Has(everyKindSet...)
	m.Muster("cleanup", "-l", "kubernetes.io/hostname=cleaned").Expect(0, "cleaned cleaned")
	m.Has(append(theirs, "no "+record, "no label a", "no annotation c", "no taint t:NoSchedule", "no resource example.com/dongles", "no condition OK")...)
	m.Muster("cleanup", m.Name).Expect(0, "unchanged")
}

func TestCleanupWithKeepOnlyGivesUpOwnership(t *testing.T) {
	m := rig.Shared(t).Machine("kept", everyKind)
	m.Do("run", "--once").Expect(0)
	m.Muster("cleanup", m.Name, "--keep").Expect(0, "released")
	m.Has(append(everyKindSet, "no "+record)...)
}

func TestAllReachesEveryPage(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	r.StopControllers()
	r.Populate(520, rig.Set("label a=b", record+`={"version":1,"keys":{"label":{"a":"config"}}}`))
	r.Muster("taint", "--all", "t:NoSchedule").Expect(0, "node-0519 tainted")
	r.Muster("cleanup", "--all").Expect(0, "node-0519 cleaned")
	equal(t, "Nodes", len(decode[[]fleet.Summary](t, r.Muster("nodes", "-o", "json", "-l", "!a").Expect(0))), 520)
	r.Muster("taint", "--all", "--verify", "t:NoSchedule").Expect(0)
}
