package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/rig"
)

const record = "annotation muster.internal/owned"

func TestEveryKindOfDriftIsRepaired(t *testing.T) {
	m := rig.Shared(t).Machine("drift", `
labels: {a: b}
annotations: {c: d}
taints: ["e=f:NoSchedule"]
resources: {example.com/g: 2}`)
	m.Create()
	a := m.Start()
	m.Edit(rig.Set("label a=x", "no annotation c", "taint e:NoSchedule=x", "label theirs=1", "taint theirs:NoSchedule"))
	m.Await("label a=b", "annotation c=d", "taint e:NoSchedule=f", "label theirs=1", "taint theirs:NoSchedule")
	m.EditStatus(rig.Set("resource example.com/g=0"))
	m.Await("resource example.com/g=2")

	a.AwaitMetric(4, "muster_repairs_total")
	a.AwaitMetric(4, "muster_keys_owned")
	a.AwaitLog("~ label  a  x → b")
	if message := m.AwaitEvents("Repaired", 2)[0].Message; !strings.Contains(message, "label  a") || !strings.Contains(message, "taint  e:") {
		t.Errorf("the Event does not sum up its write: %s", message)
	}
}

func TestForeignTaintChangeSurvivesConcurrentWrite(t *testing.T) {
	r := rig.Shared(t)
	for name, theirs := range map[string]string{"added": "taint added:NoSchedule", "lifted": "no taint old:NoSchedule"} {
		t.Run(name, func(t *testing.T) {
			m := r.For(t).Machine("race-"+name, "taints: ['ours:NoSchedule']")
			m.Create(rig.Set("taint old:NoSchedule"))
			m.Await("no taint node.kubernetes.io/not-ready:NoSchedule")
			var raced atomic.Bool
			m.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if req.Method == http.MethodPatch && !raced.Swap(true) {
					m.Edit(rig.Set(theirs))
				}
				next.ServeHTTP(w, req)
			})
			a := m.Start()
			m.Has("taint ours:NoSchedule", theirs)
			equal(t, "conflicts", a.Metric("muster_api_requests_total", `code="409"`), 1)
		})
	}
}

func TestKeysDroppedWhileTheAgentWasDownGoAndAnAdminsStay(t *testing.T) {
	m := rig.Shared(t).Machine("dropped", `
labels: {gone: a, empty: "", plain: b, kept: c}
annotations: {note: x}
taints: ["k:NoSchedule", "k:PreferNoSchedule"]
resources: {example.com/r: 1}`)
	m.Start().Stop()
	m.Edit(rig.Set("no label gone", "label admin=1", "taint k:NoExecute", "annotation admin=1"))
	m.Configure("labels: {kept: c}\ntaints: ['k:PreferNoSchedule']")
	m.Start()
	node := m.Await("no label empty", "no label plain", "no annotation note", "no taint k:NoSchedule", "no resource example.com/r",
		"label kept=c", "taint k:PreferNoSchedule", "label admin=1", "taint k:NoExecute", "annotation admin=1")
	if text := node.Annotations[plan.RecordAnnotation("")]; strings.Contains(text, "gone") {
		t.Errorf("the record still lists a removed key: %s", text)
	}
}

func TestRestartMakesNoWrite(t *testing.T) {
	m := rig.Shared(t).Machine("restart", `
labels: {a: "${cpu-count}"}
taints: ["t:NoExecute"]
resources: {example.com/r: 1000}
publish: ["*"]
checks:
  - {name: good, exec: [date, +%N], condition: Good, required: true, gate: boot, taint: "gate:NoSchedule"}
  - {name: bad, exec: [sh, -c, "date +%N; false"], interval: 50ms, condition: Bad, taint: "bad:NoSchedule"}`)
	a := m.Start()
	m.Await("condition Good=True", "condition Bad=False", "taint bad:NoSchedule", "no taint gate:NoSchedule",
		"no taint node.kubernetes.io/not-ready:NoSchedule", "no taint node.kubernetes.io/not-ready:NoExecute")
	a.Stop()
	before := m.Get().ResourceVersion

	a = m.Start()
	a.AwaitMetric(1, "muster_check_state", `check="bad"`, `state="failing"`)
	a.AwaitRise("muster_lease_renewals_total") // many runs later, each with another message
	equal(t, "patches", a.Writes(), 0)
	equal(t, "the Node's version", m.Get().ResourceVersion, before)
}

func TestForeignKeysAreLeftUnlessTakenOver(t *testing.T) {
	m := rig.Shared(t).Machine("foreign", "labels: {same: a, other: ours}")
	m.Create(rig.Set("label same=a", "label other=theirs"))
	a := m.Start()
	m.Has("label other=theirs", "no "+record)
	equal(t, "conflicts", a.Metric("muster_keys_skipped", `reason="conflict"`), 1)
	a.AwaitLog("wanted ours, found theirs  set by someone else; list it in takeOver")

	m.Configure("labels: {same: a, other: ours}\ntakeOver: ['oth*']")
	m.Await("label other=ours")
	m.Configure("takeOver: ['*']")
	m.Await("no label other", "label same=a")
}

func TestInstancesKeepSeparateRecords(t *testing.T) {
	m := rig.Shared(t).Machine("instances", "")
	m.Create()
	m.Start("--node-labels", "one=1,both=x")
	second := m.Start("--instance", "second", "--node-labels", "two=2,both=y")
	m.Has("label one=1", "label two=2", "label both=x")
	second.Stop()
	m.Muster("cleanup", m.Name, "--instance", "second").Expect(0, "cleaned", "another instance")
	m.Has("label one=1", "no label two", "label both=x")
}

func TestKubeletCredentialsCostOnlyTheRefusedKeys(t *testing.T) {
	m := rig.Shared(t).Machine("restricted", `
labels: {a: b, node-role.kubernetes.io/db: "", z: b}
taints: ["t:NoSchedule"]
resources: {example.com/r: 1}`)
	m.Create()
	credentials, err := m.Kubelet(m.Name)
	rig.Must(t, err)
	m.Use(credentials)
	a := m.Start()
	m.Has("label a=b", "label z=b", "resource example.com/r=1", "no label node-role.kubernetes.io/db", "no taint t:NoSchedule")
	equal(t, "refused keys", a.Metric("muster_keys_skipped", `reason="refused"`), 2)

	refusals := a.Metric("muster_api_requests_total", `code="403"`, `verb="PATCH"`)
	m.Edit(rig.Set("no label a"))
	m.Await("label a=b")
	equal(t, "refusals after another pass", a.Metric("muster_api_requests_total", `code="403"`, `verb="PATCH"`), refusals)
	equal(t, "times the remedy was logged", strings.Count(a.Log(), "muster enroll"), 2)
	m.AwaitEvents("KeysNotWritten", 1)
	a.Stop()
	m.Do("run", "--once").Expect(1, `label "node-role.kubernetes.io/db" was refused`, "1 more")
}

func TestKubeletCredentialsCreateANodeWithoutTheRefusedKeys(t *testing.T) {
	m := rig.Shared(t).Machine("restricted-new", "labels: {a: b, node-role.kubernetes.io/db: ''}\ntaints: ['t:NoSchedule']")
	credentials, err := m.Kubelet(m.Name)
	rig.Must(t, err)
	m.Use(credentials)
	m.Start().AwaitRise("muster_lease_renewals_total", `result="success"`)
	m.Has("label a=b", "taint t:NoSchedule", "no label node-role.kubernetes.io/db", "condition Ready=True")
}

func TestContestedKeyBacksOffAloneAndComesBack(t *testing.T) {
	m := rig.Shared(t).Machine("contested", "labels: {fought: ours, quiet: ours}")
	m.Create()
	a := m.Start()
	m.Eventually(func() error {
		if m.Edit(rig.Set("label fought=theirs")); !strings.Contains(a.Log(), "fought  contested") {
			return fmt.Errorf("not contested after %v repairs", a.Metric("muster_repairs_total"))
		}
		return nil
	})
	m.Edit(rig.Set("no label quiet"))
	m.Await("label quiet=ours", "label fought=ours")
}

func TestUnusableRecordIsReported(t *testing.T) {
	r := rig.Shared(t)
	corrupt := r.Machine("corrupt", "labels: {a: b}")
	corrupt.Create(rig.Set(record+"={", "label old=1"))
	corrupt.Start()
	corrupt.Has("label a=b", "label old=1")
	corrupt.AwaitEvents("RecordUnusable", 1)

	const future = record + `={"version":2,"keys":["old"]}`
	newer := r.Machine("newer", "labels: {a: b}")
	newer.Create(rig.Set(future, "label old=1"))
	equal(t, "record_usable", newer.Start().Metric("muster_record_usable"), 0)
	newer.Muster("cleanup", newer.Name).Expect(1, "newer muster")
	newer.Has(future, "label old=1", "no label a")
}

func TestRecordThatWouldOverflowIsRefused(t *testing.T) {
	m := rig.Shared(t).Machine("overflow", "annotations: {big: "+strings.Repeat("x", 100<<10)+"}")
	m.Create(rig.Set("annotation theirs=" + strings.Repeat("x", 200<<10)))
	m.Do("run", "--once").Expect(1, "256 KiB")
	m.Has("no annotation big", "no "+record)
}

func TestOnceLeavesARunningAgentsNodeAlone(t *testing.T) {
	m := rig.Shared(t).Machine("once-beside", "")
	a := m.Start("--node-labels=a=b")
	m.Await("label a=b")
	a.AwaitLog("Standalone") // which ends its first pass
	m.Do("run", "--once").Expect(1, "is running on this host", "--instance")
	m.Do("run", "--once", "--dry-run").Expect(0)
	m.Do("run", "--once", "--instance=other", "--node-labels=c=d").Expect(0)
	a.Process.Stop(os.Kill)
	m.Do("run", "--once").Expect(0)
	m.Has("no label a", "label c=d")
}

func TestPlanShowsWhatRunThenDoes(t *testing.T) {
	m := rig.Shared(t).Machine("planned", "labels: {cpus: '${cpu-count}', theirs: ours}")
	m.Create(rig.Set("label theirs=1"))
	m.Do("plan").Expect(2, "+ label cpus 4", "config.yaml:2 (cpu-count=4)", "! label theirs wanted ours, found 1")
	got := decode[struct {
		Node             *corev1.Node
		Changes, Skipped []plan.Change
	}](t, m.Do("plan", "-o", "json").Expect(2))
	equal(t, "changes and skipped keys", []int{len(got.Changes), len(got.Skipped)}, []int{1, 1})
	m.Has("no label cpus")

	m.Do("run", "--once").Expect(0)
	equal(t, "labels", m.Get().Labels, got.Node.Labels)
	m.Do("plan").Expect(0, "needs no change")
}
