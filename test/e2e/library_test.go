package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
	"github.com/muster/muster/test/rig"
)

func TestPackagesWorkWithAStockClientset(t *testing.T) {
	m := rig.Shared(t).Machine("library", "")
	client := kubernetes.NewForConfigOrDie(m.Credentials)
	nodes, leases := client.CoreV1().Nodes(), client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	registrar := register.New(nodes, leases, register.Machine{Name: m.Name})
	rig.Must(t, failure(registrar.Register(t.Context())))
	m.Has("condition Ready=True", "label kubernetes.io/hostname=library")

	rival := register.New(nodes, leases, register.Machine{Name: m.Name, Info: corev1.NodeSystemInfo{MachineID: "another"}})
	if _, err := rival.Register(t.Context()); !errors.Is(err, register.ErrNameTaken) {
		t.Errorf("a second machine got %v", err)
	}

	var rack atomic.Pointer[string]
	rack.Store(new("r1"))
	changed := make(chan struct{})
	reconciler := reconcile.New(nodes, reconcile.Options{
		Name: m.Name, Registrar: registrar, Changed: changed,
		Source: func(context.Context, *corev1.Node) (d plan.Desired, _ error) {
			d.Set(plan.Key{Kind: plan.Label, Name: "rack"}, plan.Want{Value: *rack.Load()})
			return d, nil
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { equal(t, "Run's error", reconciler.Run(t.Context()), nil) })
	m.Await("label rack=r1")
	m.Edit(rig.Set("no label rack"))
	m.Await("label rack=r1")
	rack.Store(new("r2"))
	changed <- struct{}{}
	m.Await("label rack=r2")
}

func TestFailingSourceHoldsKeysWhileTheHeartbeatGoesOn(t *testing.T) {
	m := rig.Shared(t).Machine("failing-source", "")
	p := newProgram(m, wanting("label a=b")).registering(register.Machine{})
	p.Instance = "mine"
	p.run()
	m.Await("label a=b", record+"-mine", "no "+record)
	end := m.Always("label a=b")

	down := errors.New("the inventory is down")
	p.say(plan.Desired{}, down)
	p.awaitPass(down)
	awaitCount(m.Rig, "renewals", &p.renewals, p.renewals.Load()+1)
	end()
	p.say(plan.Desired{}, nil)
	m.Await("no label a")
}

func TestDryRunSendsNoWrite(t *testing.T) {
	m := rig.Shared(t).Machine("library-dry-run", "")
	dry := newProgram(m, wanting("label a=new")).registering(register.Machine{Info: corev1.NodeSystemInfo{MachineID: "another"}})
	dry.DryRun = true
	dry.run()
	would := func(line string) {
		t.Helper()
		m.Eventually(func() error {
			if changes := dry.awaitPass(nil).Plan.Changes; !strings.Contains(fmt.Sprint(changes), line) {
				return fmt.Errorf("it would do %v, want %q", changes, line)
			}
			return nil
		})
	}
	would("+ label  a  new")

	live := newProgram(m, wanting("label a=old")).registering(register.Machine{})
	live.run()
	would("~ label  a  old → new")
	awaitCount(m.Rig, "renewals", &live.renewals, 1)
	equal(t, "writes", dry.sent.Load(), 0)
}

func TestRunningReconcilerPutsItsRecordAndMemoBack(t *testing.T) {
	m := rig.Shared(t).Machine("remembered", "")
	m.Create()
	desired := wanting("taint sick:NoSchedule", "condition Healthy=False")
	desired.Memo = "since noon"
	p := newProgram(m, desired)
	p.run()
	const memo = "annotation muster.internal/state"
	m.Await("taint sick:NoSchedule", "condition Healthy=False", memo+"=since noon")
	whole := record + "=" + m.Get().Annotations[plan.RecordAnnotation("")]

	for i, damage := range []func(){
		func() { m.Edit(rig.Set("no "+record, "no "+memo)) },
		func() { m.Edit(rig.Set(record+"={", memo+"=junk")) },
		func() { m.Muster("cleanup", m.Name, "--keep").Expect(1, "restored") },
	} {
		damage()
		m.Await(whole, memo+"=since noon")
		awaitCount(m.Rig, "restorations", &p.restored, int32(i+1))
	}
	p.say(plan.Desired{}, nil)
	m.Await("no taint sick:NoSchedule", "no condition Healthy", "no "+record, "no "+memo)
}

func TestFightOverTheRecordIsPacedAndNamed(t *testing.T) {
	m := rig.Shared(t).Machine("one-instance", "")
	m.Create()
	gated := newProgram(m, plan.Desired{Checks: map[string]plan.CheckNote{"up": {Gate: plan.GateOpen}}})
	plain := newProgram(m, plan.Desired{})
	gated.run()
	plain.run()
	m.Eventually(func() error {
		if !gated.skips(plan.Contested, "same --instance") && !plain.skips(plan.Contested, "same --instance") {
			return errors.New("neither says that the record is contested")
		}
		return nil
	})
	if sent := gated.sent.Load() + plain.sent.Load(); sent > 40 {
		t.Errorf("it took %d writes to notice", sent)
	}
}

func TestPatchThatAlwaysFailsIsTriedOncePerPass(t *testing.T) {
	r := rig.Shared(t)
	for _, code := range []int{http.StatusNotFound, http.StatusConflict} {
		m := r.Machine(fmt.Sprint("always-", code), "")
		m.Create()
		m.Await("no taint node.kubernetes.io/not-ready:NoSchedule") // or that would be a race to lose
		m.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if req.Method == http.MethodPatch {
				w.WriteHeader(code)
			} else {
				next.ServeHTTP(w, req)
			}
		})
		p := newProgram(m, wanting("label a=b"))
		var failures atomic.Int32
		p.OnPass = func(pass reconcile.Pass) {
			if pass.Plan != nil && pass.Err != nil {
				failures.Add(1)
			}
		}
		stop := p.run()
		awaitCount(r, "failed passes", &failures, 3)
		stop()
		if p.sent.Load() > failures.Load()+2 {
			t.Errorf("%d: %d patches in %d passes", code, p.sent.Load(), failures.Load())
		}
	}
}

func TestOptionalKeysThatOverflowCostNoOthers(t *testing.T) {
	m := rig.Shared(t).Machine("seven-thousand", "")
	m.Create()
	desired := wanting()
	for i := range 7000 {
		desired.Set(plan.Key{Kind: plan.Label, Name: fmt.Sprint("feature.example.com/k", i)}, plan.Want{Source: "features/many", Optional: true})
	}
	p := newProgram(m, desired)
	if err := p.once().Refused(); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("Refused() = %v", err)
	}
	m.Has("label feature.example.com/k0")

	big := "annotation big=" + strings.Repeat("x", 30<<10)
	maps.Copy(desired.Keys, wanting("label new=1", "taint sick:NoSchedule", big).Keys)
	p.once()
	m.Has("label new=1", "taint sick:NoSchedule", big)
	sent := p.sent.Load()
	p.once()
	equal(t, "writes after another pass", p.sent.Load(), sent)
}

func TestTaintOfAnotherValueIsNotLiftedInSilence(t *testing.T) {
	m := rig.Shared(t).Machine("mismatched", "")
	m.Create(rig.Set("taint starting:NoSchedule=true"))
	p := newProgram(m, plan.Desired{Keys: map[plan.Key]plan.Want{{Kind: plan.Taint, Name: "starting:NoSchedule"}: {State: plan.Lift}}})
	pass := p.once()
	m.Has("taint starting:NoSchedule=true")
	if !p.skips(plan.Conflict, "starting=true:NoSchedule") || pass.Refused() != nil {
		t.Errorf("skipped: %v", pass.Plan.Skipped)
	}
}
