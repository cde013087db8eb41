package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/test/rig"
)

func isForSlots(r *http.Request) bool {
	return strings.Contains(r.URL.Path, "/namespaces/muster/leases")
}

func TestOnlyBudgetedTaintsWaitForLeasesThatHang(t *testing.T) {
	m := rig.Shared(t).Machine("hanging", "labels: {a: b}\nchecks:"+fileCheck("hanging", `taint: "capped:NoSchedule", maxNodes: 1`)+fileCheck("free", `taint: "free:NoSchedule", maxNodes: 100%`))
	m.Write("free", "")
	answer := make(chan struct{})
	m.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isForSlots(r) {
			select {
			case <-answer:
			case <-r.Context().Done():
				return
			}
		}
		next.ServeHTTP(w, r)
	})
	a := m.Start()
	a.AwaitMetric(1, "muster_check_state", `check="hanging"`, `state="failing"`)
	m.Remove("free")
	m.Edit(rig.Set("no label a"))
	m.Await("taint free:NoSchedule", "label a=b", "no taint capped:NoSchedule")
	// No pass has waited for a request, which takes ten seconds to time out.
	equal(t, "quick passes", a.Metric("muster_pass_duration_seconds_sum") < 10, true)

	close(answer)
	m.Await("taint capped:NoSchedule")
}

func TestASlotIsFreedOnceLeasesCanBeListedAgain(t *testing.T) {
	m := rig.Shared(t).Machine("unlisted", "checks:"+fileCheck("unlisted", `taint: "sick:NoSchedule", maxNodes: 1`))
	var refusing atomic.Bool
	m.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isForSlots(r) && refusing.Load() {
			http.Error(w, "not now", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	a := m.Start()
	m.Await("taint sick:NoSchedule")
	a.Stop()
	m.Write("unlisted", "")
	refusing.Store(true)
	m.Start().AwaitLog("Cannot reach the budget")
	m.Await("no taint sick:NoSchedule")
	refusing.Store(false)
	awaitSlots(m.Rig, "unlisted")
}

func TestTooManyFeatureLabelsGiveWayToTheConfigs(t *testing.T) {
	m := rig.Shared(t).Machine("crowded", "featureFiles: $DIR/features")
	var lines strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&lines, "k%d\n", i)
	}
	m.Write("features/with-a-long-name-that-the-record-repeats", lines.String())
	a := m.Start()
	m.Configure("featureFiles: $DIR/features\nlabels: {example.com/wanted: x}")
	m.Await("label example.com/wanted=x", "label feature.node.kubernetes.io/k0")
	if count := strings.Count(a.Log(), "\n"); count > 300 {
		t.Errorf("the log has %d lines", count)
	}
}

func TestAFightOverTheRecordBacksOffAndNamesTheCause(t *testing.T) {
	m := rig.Shared(t).Machine("fought", "checks:"+fileCheck("gated", `taint: "starting:NoSchedule", gate: boot`))
	m.Create()
	m.Write("gated", "")
	m.Write("other.yaml", configHeader)
	agents := []*rig.Agent{m.Start(), m.Start("--config", m.Path("other.yaml"))}
	m.Eventually(func() error {
		if !strings.Contains(agents[0].Log()+agents[1].Log(), "another agent with the same --instance") {
			return errors.New("neither agent names the cause")
		}
		return nil
	})
	if writes := agents[0].Writes() + agents[1].Writes(); writes > 60 {
		t.Errorf("they made %v writes first", writes)
	}
}

func TestAFlappingCheckIsKeptFailingAndItsEventsMerge(t *testing.T) {
	m := rig.Shared(t).Machine("flapping", `
labels: {a: b}
checks: [{name: loose, exec: [sh, -c, "rm $DIR/up || ! touch $DIR/up"], interval: 20ms, failureThreshold: 1, successThreshold: 1, taint: "loose:NoSchedule"}]`)
	a := m.Start()
	a.AwaitMetric(1, "muster_check_flapping")
	m.Await("taint loose:NoSchedule")
	steady := m.Always("taint loose:NoSchedule")
	m.Muster("status", "--address", a.Address).Expect(0, "failing, flapping")
	for range 2 {
		m.Edit(rig.Set("no label a"))
		m.Await("label a=b")
	}
	m.Eventually(func() error {
		if event := m.AwaitEvents("Repaired", 1)[0]; event.Count != 2 {
			return fmt.Errorf("the Event's count is %d", event.Count)
		}
		return nil
	})
	steady()
}

func TestNoInputPassesTheCeilingAndTheHeartbeatGoesOn(t *testing.T) {
	m := rig.Shared(t).Machine("ceiling", "")
	began := time.Now()
	a := m.Start()
	heartbeats := a.Metric("muster_lease_renewals_total", `result="success"`)
	for i := range 105 {
		m.Configure(fmt.Sprintf("labels: {n: v%d}", i))
		m.Await(fmt.Sprint("label n=v", i))
	}
	if writes, most := a.Writes(), 100+time.Since(began).Seconds(); writes > most {
		t.Errorf("it made %v writes, and the ceiling allows %v", writes, most)
	}
	m.Eventually(func() error {
		if a.Metric("muster_lease_renewals_total", `result="success"`) == heartbeats {
			return errors.New("there has been no heartbeat")
		}
		return nil
	})
	equal(t, "failed heartbeats", a.Metric("muster_lease_renewals_total", `result="error"`), 0)
}

func TestARunningAgentPutsItsRecordBack(t *testing.T) {
	m := rig.Shared(t).Machine("forgotten", "checks:"+fileCheck("forgotten", `taint: "sick:NoSchedule", maxNodes: 1`))
	m.Start()
	m.Await("taint sick:NoSchedule")
	m.Edit(rig.Set("no annotation muster.internal/owned"))
	m.AwaitEvents("RecordRestored", 1)
	m.Eventually(func() error {
		if out := m.Muster("cleanup", m.Name, "--keep"); !out.Has("restored") {
			return fmt.Errorf("cleanup says %s", out.Stdout)
		}
		return nil
	})
	m.Write("forgotten", "")
	m.Await("no taint sick:NoSchedule")
	awaitSlots(m.Rig, "forgotten")
}

func TestAnEmptyConfigNameRemovesNothing(t *testing.T) {
	m := rig.Shared(t).Machine("unnamed", "labels: {a: b}")
	m.Do("run", "--once").Expect(0)
	m.Do("run", "--once", "--config", "").Expect(1, "the config's name is empty")
	m.Muster("validate", "").Expect(1, "the config's name is empty")
	m.Has("label a=b")
}

func TestAGateThatCannotLiftATaintSaysWhy(t *testing.T) {
	m := rig.Shared(t).Machine("unliftable", "checks:"+fileCheck("up", `taint: "starting:NoSchedule", gate: boot`))
	m.Create(rig.Set("taint starting:NoSchedule=true"))
	m.Write("up", "")
	const mismatch = "someone else set starting=true:NoSchedule, and only starting:NoSchedule is lifted"
	a := m.Start()
	a.AwaitLog(mismatch)
	m.Muster("status", "--address", a.Address).Expect(0, mismatch)
	m.Do("plan").Expect(0, mismatch, "this machine's facts and probes, and unliftable is another")
	awaitOutput(m.Rig, mismatch, "why", m.Name)
}
