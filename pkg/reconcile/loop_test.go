package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/reconcile"
	"github.com/muster/muster/pkg/register"
)

func TestDriftIsRepairedAtOnceInOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.run(t, wantRack("r1", "memo"))
		s.state()
		s.edit(func(node *corev1.Node) { delete(node.Labels, "rack") })
		if node, requests := s.state(); node.Labels["rack"] != "r1" || requests != 1 {
			t.Errorf("after %d requests the labels are %v", requests, node.Labels)
		}
	})
}

func TestFailingWritesBackOffHoweverMuchChanges(t *testing.T) {
	for name, failure := range map[string]error{
		"404": apierrors.NewNotFound(corev1.Resource("nodes"), "n1"),
		"409": conflict,
		"403": apierrors.NewForbidden(corev1.Resource("nodes"), "n1", errors.New("no")),
		"429": apierrors.NewTooManyRequests("busy", 2),
		"500": apierrors.NewInternalError(errors.New("a webhook is down")),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.intercept(func(func() error) error { return failure })
				p := s.run(t, wantRack("r1", ""))
				for i := range 600 {
					p.answer(wantRack(fmt.Sprint("r", i), ""), nil)
					s.edit(func(*corev1.Node) {})
					time.Sleep(100 * time.Millisecond)
				}
				pass, _ := p.last()
				if _, requests := s.state(); requests > 45 || !errors.Is(pass.Err, failure) {
					t.Errorf("%d requests in a minute, and the last pass has %v", requests, pass.Err)
				}
				s.intercept(nil)
				time.Sleep(10 * time.Second)
				if node, _ := s.state(); node.Labels["rack"] != "r599" {
					t.Errorf("10 s after writes work again, the labels are %v", node.Labels)
				}
			})
		})
	}
}

func TestARefusedWriteWaitsAsLongAsTheProgramSaysAndIsThenOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.retryAfter = time.Minute
		s.intercept(func(func() error) error { return apierrors.NewTooManyRequests("busy", 1) })
		s.run(t, wantRack("r1", ""))
		s.intercept(nil)
		s.state()
		time.Sleep(59 * time.Second)
		if _, requests := s.state(); requests != 0 {
			t.Errorf("%d requests came early", requests)
		}
		time.Sleep(time.Second)
		if node, requests := s.state(); node.Labels["rack"] != "r1" || requests != 1 {
			t.Errorf("after %d requests the labels are %v", requests, node.Labels)
		}
	})
}

func TestAnAbsentServerIsAskedNoMoreOftenThanTheProgramSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.retryAfter, s.listErr = time.Minute, &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
		s.run(t, wantRack("r1", ""))
		time.Sleep(150 * time.Second)
		s.Lock()
		defer s.Unlock()
		if s.lists != 3 {
			t.Errorf("%d lists in two and a half minutes", s.lists)
		}
	})
}

func TestABusyServerIsAskedLessOftenThanAnAbsentOne(t *testing.T) {
	failed := func(err error) error { return &url.Error{Op: "Get", Err: err} }
	for name, c := range map[string]struct {
		failure error
		every   time.Duration // at the most
	}{
		"refused connection": {failed(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), 3 * time.Second},
		"no route":           {failed(&net.OpError{Op: "dial", Err: context.DeadlineExceeded}), 3 * time.Second},
		"hung up":            {failed(io.EOF), 3 * time.Second},
		"no answer":          {failed(context.DeadlineExceeded), 30 * time.Second},
		"403":                {apierrors.NewForbidden(corev1.Resource("nodes"), "n1", errors.New("no")), 30 * time.Second},
		"429":                {apierrors.NewTooManyRequests("busy", 0), 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const outage = 10 * time.Minute
				s := newServer()
				s.listErr = c.failure
				s.run(t, wantRack("r1", ""))
				time.Sleep(outage)
				s.Lock()
				if most := 2 * int(outage/c.every); s.lists > most {
					t.Errorf("%d lists, want at most %d", s.lists, most)
				}
				s.listErr = nil
				s.Unlock()
				time.Sleep(c.every)
				if node, _ := s.state(); node.Labels["rack"] != "r1" {
					t.Errorf("%v after the server is back, the labels are %v", c.every, node.Labels)
				}
			})
		})
	}
}

func TestLostRacesAreRetriedWithinThePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, races := newServer(), 5
		s.intercept(func(apply func() error) error {
			if races--; races >= 0 {
				s.store(s.node.DeepCopy())
			}
			return apply()
		})
		p := s.run(t, wantRack("r1", ""))
		time.Sleep(20 * time.Millisecond)
		node, _ := s.state()
		failed := func(pass reconcile.Pass) bool { return pass.Err != nil }
		if node.Labels["rack"] != "r1" || slices.ContainsFunc(p.passes, failed) {
			t.Errorf("the labels are %v after the passes %v", node.Labels, p.passes)
		}
	})
}

func TestAgentsWithOneInstanceBackOffAndSayWhy(t *testing.T) {
	gate := map[string]plan.CheckNote{"up": {Gate: plan.GateOpen}}
	for name, both := range map[string][2]plan.Desired{
		"a note": {{Checks: gate}, {}},
		"memos":  {wantRack("r1", "one"), wantRack("r1", "two")},
		"a key":  {wantRack("r1", ""), {}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				programs := []*program{s.run(t, both[0]), s.run(t, both[1])}
				time.Sleep(2 * time.Minute)
				if _, requests := s.state(); requests > 60 {
					t.Errorf("%d requests in the first 2 minutes", requests)
				}
				time.Sleep(3 * time.Minute)
				if _, requests := s.state(); requests > 30 {
					t.Errorf("%d requests in the next 3 minutes", requests)
				}
				blamesInstance := func(c plan.Change) bool {
					return c.Op == plan.Contested && c.Name == plan.RecordAnnotation("") && strings.Contains(c.Why, "same --instance")
				}
				if !slices.ContainsFunc(programs, func(p *program) bool {
					pass, _ := p.last()
					return slices.ContainsFunc(pass.Plan.Skipped, blamesInstance)
				}) {
					t.Error("neither says that the record is contested")
				}

				// Once they agree, the contest ends by itself.
				programs[1].answer(both[0], nil)
				time.Sleep(time.Minute)
				for _, p := range programs {
					if pass, _ := p.last(); len(pass.Plan.Skipped) > 0 {
						t.Errorf("still skipped: %v", pass.Plan.Skipped)
					}
				}
			})
		})
	}
}

func TestKeysStillLandWhileTheRecordIsContested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		p := s.run(t, plan.Desired{Memo: "memo"})
		for range 20 {
			s.edit(func(node *corev1.Node) { node.Annotations = nil })
		}
		if pass, _ := p.last(); len(pass.Plan.Skipped) != 1 {
			t.Fatalf("skipped: %v", pass.Plan.Skipped)
		}
		p.answer(wantRack("r1", "memo"), nil)
		if node, _ := s.state(); node.Labels["rack"] != "r1" {
			t.Errorf("labels: %v", node.Labels)
		}
	})
}

func TestOwnChangesOfTheRecordAreNoContest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		p := s.run(t, plan.Desired{})
		for i := range 20 {
			p.answer(plan.Desired{Memo: fmt.Sprint(i)}, nil)
		}
		if node, requests := s.state(); plan.ReadMemo(node, "") != "19" || requests != 20 {
			t.Errorf("after %d requests the annotations are %v", requests, node.Annotations)
		}
	})
}

func TestFailingSourceHoldsEverythingAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, failure := newServer(), errors.New("the inventory is down")
		p := s.run(t, wantRack("r1", "memo"))
		s.state()
		p.answer(plan.Desired{}, failure)
		time.Sleep(time.Minute)
		pass, _ := p.last()
		if _, requests := s.state(); requests > 0 || !errors.Is(pass.Err, failure) || len(p.passes) > 25 {
			t.Errorf("%d requests in %d passes, the last with %v", requests, len(p.passes), pass.Err)
		}

		p.with(func() { p.desired, p.err = wantRack("r2", ""), nil })
		time.Sleep(8 * time.Second)
		if node, _ := s.state(); node.Labels["rack"] != "r2" {
			t.Errorf("not retried: %v", node.Labels)
		}
		p.answer(plan.Desired{}, failure)
		p.answer(wantRack("r3", ""), nil)
		if node, _ := s.state(); node.Labels["rack"] != "r3" {
			t.Errorf("a new answer waited for the back-off: %v", node.Labels)
		}
	})
}

func TestClosedChangedIsOneLastChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newServer().run(t, plan.Desired{})
		close(p.changed)
		time.Sleep(time.Minute) // a loop that spun would stop the clock
		if p.last(); len(p.passes) != 2 {
			t.Errorf("%d passes", len(p.passes))
		}
	})
}

func TestInstanceIsValidatedAndWins(t *testing.T) {
	as := func(instance string) func(context.Context, *corev1.Node) (plan.Desired, error) {
		return func(context.Context, *corev1.Node) (plan.Desired, error) {
			return plan.Desired{Instance: instance, Memo: "m"}, nil
		}
	}
	s := newServer()
	for name, opts := range map[string]reconcile.Options{
		"in Options": {Instance: "a/b", Source: as("")},
		"no source":  {},
	} {
		if reconcile.New(s, opts).Run(t.Context()) == nil || reconcile.New(s, opts).Once(t.Context()).Err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if reconcile.New(s, reconcile.Options{Source: as("a/b")}).Once(t.Context()).Err == nil || len(s.node.Annotations) > 0 {
		t.Errorf("an invalid instance in Desired was accepted: %v", s.node.Annotations)
	}
	pass := reconcile.New(s, reconcile.Options{Instance: "mine", Source: as("other")}).Once(t.Context())
	if pass.Err != nil || plan.ReadMemo(s.node, "mine") != "m" {
		t.Errorf("error %v, annotations %v", pass.Err, s.node.Annotations)
	}
}

func TestPlanLeavesTheRegistrarAlone(t *testing.T) {
	registrar := register.New(nil, nil, register.Machine{Name: "n1"})
	node := newServer().node
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	p, err := reconcile.New(nil, reconcile.Options{
		Registrar: registrar, Source: func(context.Context, *corev1.Node) (plan.Desired, error) { return plan.Desired{}, nil },
	}).Plan(t.Context(), node)
	if err != nil || len(p.Changes) > 0 || !registrar.Standalone() {
		t.Errorf("error %v, plan %v, standalone %v", err, p, registrar.Standalone())
	}
}
