package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/rig"
)

// slots returns the holders of the slots that match a selector.
func slots(r *rig.Rig, selector string) (holders []string) {
	r.T.Helper()
	list, err := r.Client.CoordinationV1().Leases("muster").List(r.T.Context(), metav1.ListOptions{LabelSelector: selector})
	rig.Must(r.T, err)
	for _, lease := range list.Items {
		holders = append(holders, *lease.Spec.HolderIdentity)
	}
	slices.Sort(holders)
	return holders
}

func awaitSlots(r *rig.Rig, check string, want ...string) {
	r.T.Helper()
	r.Eventually(func() error {
		if got := slots(r, "muster.internal/check="+check); !slices.Equal(got, want) {
			return fmt.Errorf("the slots of %s are held by %v, want %v", check, got, want)
		}
		return nil
	})
}

// budgeted is a fleet whose check fails everywhere at once.
type budgeted struct {
	*rig.Rig
	check    string
	machines []*rig.Machine
	agents   map[*rig.Machine]*rig.Agent
}

func failTogether(r *rig.Rig, check, budget string, zones ...string) *budgeted {
	b := &budgeted{Rig: r, check: check, agents: map[*rig.Machine]*rig.Agent{}}
	broken := r.File("ok", "")
	for i, zone := range zones {
		m := r.Machine(fmt.Sprint(check, "-", i), fmt.Sprintf(`
labels: {zone: %q}
checks: [{name: %s, exec: [test, -e, %q, -o, -e, $DIR/ok], interval: 200ms, condition: Healthy, taint: "sick:NoSchedule", %s}]`, zone, check, broken, budget))
		b.machines, b.agents[m] = append(b.machines, m), m.Start()
	}
	rig.Must(r.T, os.Remove(broken))
	return b
}

// await returns when count Nodes are tainted, the other failing ones say that
// they wait, and the slots are those of the tainted.
func (b *budgeted) await(count int) (tainted, waiting []*rig.Machine) {
	b.T.Helper()
	b.Eventually(func() error {
		tainted, waiting = nil, nil
		var names []string
		for _, m := range b.machines {
			switch {
			case rig.Holds(m.Get(), "taint sick:NoSchedule", "condition Healthy=False") == nil:
				tainted, names = append(tainted, m), append(names, m.Name)
			case strings.HasSuffix(m.Condition("Healthy").Reason, "AwaitingBudget"):
				waiting = append(waiting, m)
			default:
				return fmt.Errorf("%s is neither tainted nor waiting", m.Name)
			}
		}
		if holders := slots(b.Rig, "muster.internal/check="+b.check); len(tainted) != count || !slices.Equal(holders, names) {
			return fmt.Errorf("%v are tainted and %v hold slots, want %d of each", names, holders, count)
		}
		return nil
	})
	return tainted, waiting
}

func (b *budgeted) forget(m *rig.Machine) {
	b.machines = slices.DeleteFunc(b.machines, func(other *rig.Machine) bool { return other == m })
}

func TestBudgetCapsTaintsAndEveryWayOutFreesASlot(t *testing.T) {
	b := failTogether(rig.Shared(t), "capped", "maxNodes: 2", "", "", "", "", "", "", "")
	tainted, waiting := b.await(2)
	b.agents[waiting[0]].AwaitMetric(1, "muster_budget_waiting")
	b.Muster("nodes", waiting[0].Name, tainted[0].Name).Expect(0, "capped(waiting)", "capped - capped.")

	waiting[0].Write("ok", "")
	waiting[0].Await("condition Healthy=True", "no taint sick:NoSchedule")
	b.forget(waiting[0])

	for _, leave := range []func(m *rig.Machine){
		func(m *rig.Machine) { m.Write("ok", "") },
		func(m *rig.Machine) { m.Configure("") },
		func(m *rig.Machine) { b.agents[m].Stop(); m.Delete() },
		func(m *rig.Machine) { b.agents[m].Stop(); m.Muster("cleanup", m.Name).Expect(0, "- slot capped.") },
	} {
		leave(tainted[0])
		b.forget(tainted[0])
		tainted, _ = b.await(2)
	}
}

func TestBudgetPerLabelCountsEachValue(t *testing.T) {
	b := failTogether(rig.Shared(t), "zoned", "maxNodes: 1, per: zone", "A_1", "A_1", "b", "b")
	tainted, _ := b.await(2)
	tainted[0].Has("label zone=A_1")
	tainted[1].Has("label zone=b")
}

func TestAPercentageIsOfTheNodesThatHaveTheCheckAndIsTenByDefault(t *testing.T) {
	r := rig.Shared(t)
	for i := range 4 {
		r.Machine(fmt.Sprint("bystander-", i), `checks: [{name: share, file: ok, hosts: [none], taint: "sick:NoSchedule", maxNodes: 50%}]`).Start()
	}
	failTogether(r, "share", "maxNodes: 50%", "", "", "", "").await(2)
	failTogether(r, "unsaid", "", "", "").await(1)
}

func TestCrashBetweenSlotAndTaintLeaksNothing(t *testing.T) {
	r := rig.Shared(t)
	// Each case kills the agent once the write that it names has landed.
	for name, write := range map[string]func(*http.Request) bool{
		"taken": func(r *http.Request) bool {
			return r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/muster/leases")
		},
		"lifted": func(r *http.Request) bool {
			return r.Method == http.MethodPatch && !strings.HasSuffix(r.URL.Path, "/status")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := r.For(t).Machine("crash-"+name, "checks:"+fileCheck(name, `taint: "sick:NoSchedule", maxNodes: 1`))
			m.Create()
			if name == "lifted" {
				m.Do("run", "--once").Expect(0)
				m.Write(name, "")
			}
			direct, landed := m.Credentials, make(chan struct{}, 1)
			m.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if !write(req) {
					next.ServeHTTP(w, req)
					return
				}
				reply := httptest.NewRecorder()
				if next.ServeHTTP(reply, req); reply.Code == http.StatusConflict {
					w.WriteHeader(reply.Code)
					return
				}
				landed <- struct{}{}
				<-req.Context().Done()
			})
			a := m.Spawn()
			<-landed
			a.Process.Stop(os.Kill)
			awaitSlots(m.Rig, name, m.Name)

			m.Write(name, "")
			m.Use(direct)
			m.Start()
			awaitSlots(m.Rig, name)
			m.Has("no taint sick:NoSchedule")
		})
	}
}

func TestATaintThatChangesPoolStaysAndIsCountedThere(t *testing.T) {
	r := rig.Shared(t)
	const config = `checks: [{name: moved, file: absent, interval: 100ms, condition: Healthy, taint: "sick:NoSchedule", maxNodes: 1, per: zone}]`
	mover, other := r.Machine("mover", config), r.Machine("stayer", config)
	mover.Create(rig.Set("label zone=a"))
	other.Create(rig.Set("label zone=c"))
	mover.Start()
	other.Start()
	awaitSlots(r, "moved", "mover", "stayer")
	mover.Await("taint sick:NoSchedule")

	end := mover.Always("taint sick:NoSchedule")
	mover.Edit(rig.Set("label zone=b"))
	awaitSlots(r, "moved,muster.internal/pool=b", "mover")
	awaitSlots(r, "moved,muster.internal/pool=a")
	// A slot that someone deletes is taken again.
	r.Kubectl("-n", "muster", "delete", "lease", "--wait=false", "-l", "muster.internal/holder=mover")
	awaitSlots(r, "moved", "mover", "stayer")

	mover.Edit(rig.Set("label zone=c"))
	awaitSlots(r, "moved,muster.internal/pool=c", "mover", "stayer")
	awaitSlots(r, "moved,muster.internal/pool=b")
	end()
}

func TestLoweredCapLiftsNothingAndAdmitsNobody(t *testing.T) {
	b := failTogether(rig.Shared(t), "lowered", "maxNodes: 2", "", "", "")
	tainted, waiting := b.await(2)
	end := tainted[1].Always("taint sick:NoSchedule")
	for _, m := range b.machines {
		m.Configure(`checks: [{name: lowered, file: ok, interval: 100ms, condition: Healthy, reason: Lowered, taint: "sick:NoSchedule", maxNodes: 1}]`)
		m.Await("no label zone") // which waits for the config to settle
	}
	b.await(2)
	tainted[0].Write("ok", "")
	awaitSlots(b.Rig, b.check, tainted[1].Name)
	// Starting again makes the waiter ask at once.
	b.agents[waiting[0]].Stop()
	waiting[0].Do("run", "--once").Expect(0)
	waiting[0].Has("no taint sick:NoSchedule")
	end()

	b.agents[tainted[1]].Stop()
	b.Muster("cleanup", tainted[1].Name, "--keep").Expect(0, "no longer count against budget lowered")
}

func TestChecksAndRulesShareANamedBudget(t *testing.T) {
	r := rig.Shared(t)
	const config = `
labels: {rack: r12}
budgets: {pooled: {maxNodes: 1, per: rack}}
rules: [{when: check-fan = false, taints: ["hot:NoSchedule"], budget: pooled}]
checks:
  - {name: fan, fileAbsent: /fan, interval: 50ms}
  - {name: %s, fileAbsent: /disk, interval: 50ms, taint: "disk:NoSchedule", budget: pooled}`
	first, second := r.Machine("pooled-1", fmt.Sprintf(config, "disk")), r.Machine("pooled-2", fmt.Sprintf(config, "disk"))
	first.Write("root/fan", "")
	first.Write("root/disk", "")
	first.Start()
	first.Await("taint hot:NoSchedule", "taint disk:NoSchedule")
	r.Muster("nodes", first.Name).Expect(0, "pooled.0(rack=r12)")

	second.Write("root/fan", "")
	second.Start().AwaitMetric(1, "muster_budget_taints_waiting", `budget="pooled"`)
	awaitOutput(r, "taint hot:NoSchedule: waiting for a slot Slot none is free; budget pooled allows 1 Node per rack", "why", second.Name)

	waits := second.Always("no taint hot:NoSchedule")
	first.Configure(fmt.Sprintf(config, "renamed"))
	first.Remove("root/fan")
	first.Await("no taint hot:NoSchedule", "taint disk:NoSchedule")
	awaitSlots(r, "pooled", first.Name)
	waits()

	first.Remove("root/disk")
	second.Await("taint hot:NoSchedule")
}

func TestADeletedOrRelabelledSlotIsRepaired(t *testing.T) {
	b := failTogether(rig.Shared(t), "tampered", "maxNodes: 1", "", "", "")
	tainted, waiting := b.await(1)
	ends := []func(){tainted[0].Always("taint sick:NoSchedule"), waiting[0].Always("no taint sick:NoSchedule"), waiting[1].Always("no taint sick:NoSchedule")}
	for _, tamper := range [][]string{{"delete", "lease", "tampered.0"}, {"label", "lease", "tampered.0", "muster.internal/pool-"}} {
		b.Kubectl(append(tamper, "--namespace=muster")...)
		b.Eventually(func() error {
			if got := slots(b.Rig, "muster.internal/check=tampered,muster.internal/pool="); !slices.Equal(got, []string{tainted[0].Name}) {
				return fmt.Errorf("the slot is held by %v", got)
			}
			return nil
		})
	}
	for _, end := range ends {
		end()
	}
}
