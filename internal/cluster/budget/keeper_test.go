package budget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/sleep"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// after lets the bubble's clock run.
func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// An agent is a running Keeper with one need, which it has or has not.
type agent struct {
	*Keeper
	client *client
	need   caps.Need
	kill   context.CancelFunc
}

func start(t *testing.T, s *store, name string, need caps.Need) *agent {
	need.Budget, need.Node = "disk", types.UID(name)
	a := &agent{client: &client{store: s, nodes: 200, requests: map[string]int{}}, need: need}
	a.Keeper = NewKeeper(a.client, a.client, kube.NewCrowd(a.client.CountNodes), Holder{Node: name}, func() {})
	var ctx context.Context
	ctx, a.kill = context.WithCancel(klog.NewContext(t.Context(), klog.Logger{}))
	go a.Run(ctx)
	return a
}

func (a *agent) want(wanted bool) {
	needs := caps.Needs{Node: a.need.Node}
	if wanted {
		needs.List = []caps.Need{a.need}
	}
	a.Need(needs)
	synctest.Wait()
}

func (a *agent) answer() caps.Answer { return a.Grants().For(a.need).Answer }

func TestAWaiterMakesNoRequestUntilASlotIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, waiter := start(t, s, "a", caps.Need{Count: 1}), start(t, s, "b", caps.Need{Count: 1})
		waiter.want(false)
		holder.want(true)
		waiter.client.set(func() { clear(waiter.client.requests) })
		waiter.want(true)
		after(4 * time.Minute)
		equal(t, "answers", []caps.Answer{holder.answer(), waiter.answer()}, []caps.Answer{caps.Granted, caps.Full})
		equal(t, "the waiter's requests", waiter.client.sent(), map[string]int{"list": 1, "watch all": 1})

		holder.want(false)
		after(headStart + spread)
		equal(t, "holders", s.holders(), []string{"b"})
		equal(t, "the waiter's answer", waiter.answer(), caps.Granted)
	})
}

func TestAHolderTakesBackADeletedSlotBeforeAWaiterCan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, waiter := start(t, s, "a", caps.Need{Count: 1}), start(t, s, "b", caps.Need{Count: 1})
		holder.want(true)
		waiter.want(true)
		for range 20 {
			if err := waiter.client.Delete(t.Context(), "disk.0", metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			after(time.Minute)
			equal(t, "holders", s.holders(), []string{"a"})
		}
	})
}

func TestRequestsThatHangLeaveANeedPendingAndAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, newStore(), "a", caps.Need{Count: 1})
		a.client.set(func() {
			a.client.fault = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		})
		a.want(true)
		after(time.Minute)
		if grant := a.Grants().For(a.need); grant.Answer != caps.Pending || grant.Error == "" {
			t.Fatalf("the grant is %+v", grant)
		}
		a.client.set(func() { a.client.fault = nil })
		after(time.Minute)
		equal(t, "answer", a.answer(), caps.Granted)
	})
}

func TestASlotIsTakenFromAServerThatIsSlowToAnswerEachRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, newStore(), "a", caps.Need{Percent: 5})
		a.client.set(func() {
			a.client.fault = func(ctx context.Context) error { sleep.For(ctx, kube.RequestTimeout*9/10); return ctx.Err() }
		})
		a.want(true)
		after(3 * kube.RequestTimeout)
		equal(t, "answer", a.answer(), caps.Granted)
	})
}

func TestABusyServerIsAskedLessAndLessHoweverItsErrorsAreWorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, newStore(), "a", caps.Need{Count: 1})
		a.want(false)
		a.client.set(func() {
			a.client.fault = func(context.Context) error { return apierrors.NewTooManyRequests(time.Now().String(), 1) }
		})
		a.want(true)
		after(10 * time.Minute)
		if lists := a.client.sent()["list"]; lists > 18 {
			t.Errorf("it tried %d times in 10 minutes", lists)
		}
		a.client.set(func() { a.client.fault = nil })
		after(2 * time.Minute)
		equal(t, "answer", a.answer(), caps.Granted)
	})
}

func TestRefusalsBackOffAndAnOldSlotIsFreedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		earlier := start(t, s, "a", caps.Need{Count: 1})
		earlier.want(true)
		earlier.kill()

		a := start(t, s, "a", caps.Need{Count: 1})
		a.client.set(func() {
			a.client.fault = func(context.Context) error { return apierrors.NewForbidden(leaseResource, "", errors.New("no")) }
		})
		a.want(false)
		after(time.Hour)
		if lists := a.client.sent()["list"]; lists < 10 || lists > 25 {
			t.Errorf("it tried %d times in an hour", lists)
		}
		a.client.set(func() { a.client.fault = nil })
		after(10 * time.Minute)
		equal(t, "holders", s.holders(), nil)
	})
}

func TestASlotWhoseReplyWasLostDoesNotLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		a := start(t, s, "a", caps.Need{Count: 5})
		a.client.set(func() { a.client.lostReply = errors.New("connection reset") })
		a.want(true)
		equal(t, "holders", s.holders(), []string{"a"})
		a.want(false)
		after(2 * lateReply)
		equal(t, "holders", s.holders(), nil)
	})
}

func TestSlotsAreKeptWhileATaintMayStandOnThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		a := start(t, s, "a", caps.Need{Count: 1})
		a.want(true)
		a.Need(caps.Needs{Node: a.need.Node, KeepOthers: true})
		equal(t, "the answer to a need that has gone", a.answer(), caps.Pending)
		after(time.Hour)
		equal(t, "holders", s.holders(), []string{"a"})

		a.Need(caps.Needs{Node: "a new Node of that name", KeepOthers: true})
		synctest.Wait()
		equal(t, "holders", s.holders(), nil)
	})
}

func TestAFleetThatFailsTogetherIsNotCountedByEachOfItsNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, counts := newStore(), 0
		for i := range 200 {
			a := start(t, s, fmt.Sprint("n", i), caps.Need{Percent: 5})
			a.want(true)
			counts += a.client.sent()["count"]
		}
		equal(t, "slots", len(s.holders()), 10)
		equal(t, "counts", counts, 1)
	})
}

func TestInAHugeClusterAWaiterWatchesOneSlotAndLooksForTheOthersNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		var holders []*agent
		for i := range 3 {
			holders = append(holders, start(t, s, fmt.Sprint("holder", i), caps.Need{Count: 3}))
			holders[i].want(true)
		}
		for i, holder := range holders {
			waiter := start(t, s, fmt.Sprint("waiter", i), caps.Need{Count: 3})
			waiter.client.among(t, waiter.crowd, 5000)
			waiter.want(true)
			equal(t, "its watches that see every report", waiter.client.sent()["watch all"], 0)
			holder.want(false)
			after(10 * time.Minute)
			equal(t, "answer", waiter.answer(), caps.Granted)
		}
	})
}

func TestOnlyANodeWithNoSlotGivesWayToABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		var agents []*agent
		for i := range 60 {
			agents = append(agents, start(t, s, fmt.Sprint(i), caps.Need{Count: 60}))
			agents[i].client.among(t, agents[i].crowd, 5000)
		}
		wantAfterASlowAnswer := func(wanted bool) {
			for _, a := range agents {
				a.crowd.Answered(kube.RequestTimeout)
				a.want(wanted)
			}
		}
		wantAfterASlowAnswer(true)
		after(10 * time.Second)
		if taken := len(s.holders()); taken > len(agents)/3 {
			t.Errorf("%d slots were taken within 10 s", taken)
		}
		after(5 * time.Minute)
		equal(t, "slots", len(s.holders()), len(agents))
		wantAfterASlowAnswer(false)
		equal(t, "holders", s.holders(), nil)
	})
}

func TestAWaiterSoonNoticesThatItsGroupHasGrown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, waiter := start(t, s, "a", caps.Need{Percent: 10}), start(t, s, "b", caps.Need{Percent: 10})
		holder.want(true)
		waiter.client.set(func() { waiter.client.group = 19 })
		waiter.want(true)
		equal(t, "answer", waiter.answer(), caps.Full)
		waiter.client.set(func() { waiter.client.group = 20 })
		after(10 * time.Second)
		equal(t, "answer", waiter.answer(), caps.Granted)
	})
}

func TestATaintThatIsCarriedTakesASlotOverTheCapAndCountsAgainstTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, carrier, waiter := start(t, s, "a", caps.Need{Count: 1}), start(t, s, "b", caps.Need{Count: 1}), start(t, s, "c", caps.Need{Count: 1})
		holder.want(true)
		carrier.Need(caps.Needs{Node: carrier.need.Node, List: []caps.Need{carrier.need}, Carried: []caps.Need{carrier.need}})
		synctest.Wait()
		waiter.want(true)
		holder.want(false)
		after(time.Hour)
		equal(t, "holders", s.holders(), []string{"b"})
	})
}

func TestTheCapHoldsAndNoSlotLeaksThroughCrashesAndLostReplies(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			const most = 3
			s, random := newStore(), rand.New(rand.NewPCG(seed, 0))
			agents := make([]*agent, 8)
			for i := range agents {
				agents[i] = start(t, s, fmt.Sprint("n", i), caps.Need{Count: most})
			}
			for range 300 {
				i := random.IntN(len(agents))
				switch a := agents[i]; random.IntN(6) {
				case 0:
					a.kill()
					agents[i] = start(t, s, fmt.Sprint("n", i), caps.Need{Count: most})
				case 1:
					a.client.set(func() { a.client.lostReply = errors.New("connection reset") })
				}
				agents[i].want(random.IntN(3) > 0)
				after(time.Duration(random.IntN(5000)) * time.Millisecond)
				for _, a := range agents {
					if a.answer() == caps.Granted && !slices.Contains(s.holders(), a.holder.Node) {
						t.Fatalf("seed %d: %s is granted a slot that it does not hold", seed, a.holder.Node)
					}
				}
			}
			for _, a := range agents {
				a.want(false)
			}
			after(2 * lateReply)
			equal(t, "the most slots at once", s.mostAtOnce(), most)
			equal(t, "holders", s.holders(), nil)
		})
	}
}
