package budget

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/sleep"
)

var (
	everyone = caps.Group{Budget: "muster.rollout"}
	turn     = turns.Claim{Name: "muster.rollout.0", Role: turns.Slot, Edit: "e", Group: everyone, Lasts: time.Minute, Raced: true}
)

// A member is a running Board, whose caller wants the same after each view, unless it is blind.
type member struct {
	*Board
	client *client
	kill   context.CancelFunc
	blind  atomic.Bool
}

func join(t *testing.T, s *store, name string) *member {
	m := &member{client: &client{store: s, nodes: 200, requests: map[string]int{}}}
	changed := make(chan struct{}, 1)
	m.Board = NewBoard(m.client, m.client, kube.NewCrowd(m.client.CountNodes), Holder{Node: name}, func() { sleep.Wake(changed) })
	var ctx context.Context
	ctx, m.kill = context.WithCancel(klog.NewContext(t.Context(), klog.Logger{}))
	go m.Run(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			if !m.blind.Load() {
				want := m.latestWant()
				want.Saw = m.View().At
				m.Want(want)
			}
		}
	}()
	return m
}

// ask wants some claims, and watches them and the orders.
func (m *member) ask(claims ...turns.Claim) {
	want := turns.Want{Node: types.UID(m.holder.Node), Hold: claims, Saw: m.View().At, Spread: 2 * time.Second}
	for _, c := range claims {
		want.Watch = append(want.Watch, turns.OrdersName, c.Name)
		if c.Role == turns.Slot {
			want.Count = []caps.Group{everyone}
		}
	}
	m.Want(want)
	after(10 * time.Second)
}

func (m *member) holds(c turns.Claim) bool { return m.View().Claims[c.Name].Node == m.holder.Node }

func TestAWaiterWatchesItsOneSlotAndTakesItWhenItIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, waiter := join(t, s, "a"), join(t, s, "b")
		holder.ask(turn)
		waiter.ask(turn)
		after(time.Hour)
		equal(t, "who holds it", []bool{holder.holds(turn), waiter.holds(turn)}, []bool{true, false})
		equal(t, "the count that the holder shared", waiter.View().Counts[everyone], 200)
		equal(t, "the waiter's requests", waiter.client.sent(), map[string]int{"list": 1, "watch": 2})

		holder.ask()
		equal(t, "the waiter holds it", waiter.holds(turn), true)
		equal(t, "the waiter's requests", waiter.client.sent(), map[string]int{"list": 2, "watch": 2, "create": 1})
	})
}

func TestAListShowsOtherSlotsOnlyIfTheyAreOverdueOrStandIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		slot := func(number int) turns.Claim {
			c := turn
			c.Name = fmt.Sprint("muster.rollout.", number)
			return c
		}
		m := join(t, s, "a")
		m.ask()
		join(t, s, "b").ask(slot(1))
		join(t, s, "c").ask(slot(turns.Spare + 2))
		shown := func() []string {
			m.ask()
			m.Want(turns.Want{Node: "a", Watch: []string{turns.OrdersName}})
			synctest.Wait()
			return slices.Sorted(maps.Keys(m.View().Claims))
		}
		equal(t, "in their soaks", shown(), []string{"muster.rollout.100002"})
		after(turn.Lasts)
		equal(t, "once they are overdue", shown(), []string{"muster.rollout.1", "muster.rollout.100002"})
		equal(t, "halts", len(m.View().Halts(time.Now())), 2)
	})
}

func TestNoRaceIsRunOnAListThatTheCallerHasNotSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := join(t, newStore(), "a")
		m.blind.Store(true)
		m.ask(turn)
		after(time.Hour)
		equal(t, "requests", m.client.sent(), map[string]int{"list": 1, "count": 1, "watch": 1})
		m.blind.Store(false)
		m.ask(turn)
		equal(t, "it holds the slot", m.holds(turn), true)
	})
}

func TestALargeFleetHearsOfItsCanaryOverAMinuteAndDoesNotTakeItForDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		first := join(t, s, "canary")
		canary := turns.Claim{Name: turns.CanaryName("e"), Role: turns.Canary, Edit: "e", Lasts: 20 * time.Second, Raced: true}
		first.ask(turn, canary)
		var waiters []*member
		for i := range 60 {
			waiters = append(waiters, join(t, s, fmt.Sprint(i)))
			waiters[i].client.among(t, waiters[i].crowd, 5000)
			waiters[i].Want(turns.Want{Node: "uid", Watch: []string{canary.Name}})
		}
		after(15 * time.Second)
		first.ask(turns.Claim{Name: canary.Name, Role: turns.Canary, Edit: "e", Passed: true})
		heard := func() (count int) {
			for _, m := range waiters {
				equal(t, "halts", m.View().Halts(time.Now()), nil)
				if m.View().Claims[canary.Name].Passed {
					count++
				}
			}
			return count
		}
		after(20 * time.Second)
		if count := heard(); count == 0 || count == len(waiters) {
			t.Errorf("%d had heard after half a minute", count)
		}
		after(30 * time.Second)
		equal(t, "those that have heard", heard(), len(waiters))
	})
}

func TestAClaimIsSeenOnlyWithAllThatCameBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		holder, waiter, halter := join(t, s, "a"), join(t, s, "b"), join(t, s, "c")
		holder.ask(turn)
		waiter.ask(turn)
		halter.ask(turns.Claim{Name: turns.StopName("e", "c"), Role: turns.Stop, Edit: "e", Causes: []turns.Cause{turns.NotReady}})

		// The list that follows the create fails.
		waiter.client.set(func() {
			waiter.client.fault = func(context.Context) error {
				if len(s.holders()) == 2 && s.holders()[0] == "b" {
					return errors.New("connection reset")
				}
				return nil
			}
		})
		holder.ask()
		equal(t, "holders", s.holders(), []string{"b", "c"})
		equal(t, "it is told that it holds the slot", waiter.holds(turn), false)
		waiter.client.set(func() { waiter.client.fault = nil })
		after(time.Minute)
		equal(t, "it is told that it holds the slot", waiter.holds(turn), true)
		equal(t, "halts", len(waiter.View().Halts(time.Now())), 1)
	})
}

func TestAClaimThatIsNoLongerWantedLeavesTheViewAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := join(t, newStore(), "a")
		m.ask(turn)
		m.client.set(func() { m.client.fault = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() } })
		m.Want(turns.Want{Node: "a", Watch: []string{turns.OrdersName}})
		equal(t, "it is told that it holds the slot", m.holds(turn), false)
	})
}

func TestASlotIsKeptUntilTheHaltThatFollowsItCanBeSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		m := join(t, s, "a")
		m.ask(turn)
		m.ask(turns.Claim{Name: turns.StopName("e", "0"), Role: turns.Stop, Edit: "e", Causes: []turns.Cause{turns.TakenBack}, Raced: true})
		equal(t, "the most Leases at once, and now", []int{s.mostAtOnce(), len(s.holders())}, []int{2, 1})
	})
}

func TestWhatAnEarlierProcessOrALostReplyLeftIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		earlier := join(t, s, "a")
		earlier.ask(turn)
		earlier.kill()
		m := join(t, s, "a")
		m.ask()
		equal(t, "holders", s.holders(), nil)

		m.client.set(func() { m.client.lostReply = errors.New("connection reset") })
		m.ask(turn)
		equal(t, "it holds the slot all the same", m.holds(turn), true)
		m.ask()
		equal(t, "holders", s.holders(), nil)
	})
}

func TestAnOlderAgentsSlotIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		old := start(t, s, "a", caps.Need{Count: 1})
		old.need.Group = everyone
		old.want(true)
		m := join(t, s, "b")
		m.ask(turn)
		after(time.Hour)
		equal(t, "who has it", m.View().Claims[turn.Name].Node, "a")
		equal(t, "creates", m.client.sent()["create"], 0)
		old.want(false)
		after(10 * time.Second)
		equal(t, "it holds the slot", m.holds(turn), true)
	})
}

func TestOrdersArriveByWatchAndARefusalIsToldAndBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		m, refused := join(t, s, "a"), join(t, s, "b")
		m.ask(turn)
		if err := ChangeOrders(t.Context(), m.client, func(o *turns.Orders) { o.Pause = &orders.Order{By: "admin"} }); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		equal(t, "the pause", m.View().Orders.Pause, &orders.Order{By: "admin"})

		refused.client.set(func() {
			refused.client.fault = func(context.Context) error { return apierrors.NewForbidden(leaseResource, "", errors.New("no")) }
		})
		refused.ask(turn)
		after(time.Hour)
		equal(t, "it is told so", refused.View().Refused, true)
		if lists := refused.client.sent()["list"]; lists > 25 {
			t.Errorf("it tried %d times in an hour", lists)
		}
	})
}

// largeRollout returns a holder of the slot, and some of 5,000 Nodes that watch it.
func largeRollout(t *testing.T) (holder *member, others []*member) {
	s := newStore()
	holder = join(t, s, "holder")
	holder.ask(turn)
	for i := range 60 {
		others = append(others, join(t, s, fmt.Sprint(i)))
		others[i].client.among(t, others[i].crowd, 5000)
		others[i].Want(turns.Want{Node: "uid", Watch: []string{turn.Name}})
	}
	after(time.Second)
	return holder, others
}

func TestALargeFleetHearsOverAMinuteThatASlotIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder, others := largeRollout(t)
		behind := func() int {
			return len(slices.DeleteFunc(slices.Clone(others), func(m *member) bool { return len(m.View().Claims) == 0 }))
		}
		holder.ask()
		if count := behind(); count < len(others)/2 {
			t.Errorf("only %d had yet to hear after 10 s", count)
		}
		after(time.Minute)
		equal(t, "those that have yet to hear", behind(), 0)
	})
}

func TestALargeFleetWhoseWatchesAreRefusedListsOnlyNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, others := largeRollout(t)
		for _, m := range others {
			m.client.set(func() { m.client.refuses = "watch" })
			m.Want(turns.Want{Node: "uid", Watch: []string{turns.OrdersName}})
		}
		after(10 * time.Minute)
		lists := 0
		for _, m := range others {
			lists += m.client.sent()["list"]
		}
		if each := lists / len(others); each < 4 || each > 25 {
			t.Errorf("each listed %d times in ten minutes", each)
		}
	})
}

func TestNodesThatWaitGiveWayToABusyServerAndOneThatHaltsDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		var all []*member
		for i := range 60 {
			m := join(t, s, fmt.Sprint(i))
			m.client.among(t, m.crowd, 5000)
			m.crowd.Answered(kube.RequestTimeout)
			m.Want(turns.Want{Node: "uid", Watch: []string{turns.OrdersName}})
			all = append(all, m)
		}
		listed := func() int {
			return len(slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return m.View().At.IsZero() }))
		}
		all[0].ask(turns.Claim{Name: turns.StopName("e", "0"), Role: turns.Stop, Edit: "e", Causes: []turns.Cause{turns.NotReady}})
		equal(t, "holders", s.holders(), []string{"0"})
		if count := listed(); count > len(all)/3 {
			t.Errorf("%d had listed within 10 s", count)
		}
		after(5 * time.Minute)
		equal(t, "those that have listed", listed(), len(all))
	})
}

func TestAHolderGetsItsSlotFreedThroughABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		m := join(t, s, "a")
		m.ask(turn)
		m.client.among(t, m.crowd, 5000)
		m.client.set(func() { m.client.refuses = "list delete" })
		m.Want(turns.Want{Node: "a", Watch: []string{turns.OrdersName}, Fresh: true})
		after(5 * time.Minute)
		equal(t, "holders", s.holders(), []string{"a"})
		m.client.set(func() { m.client.refuses = "list" })
		m.crowd.Answered(kube.RequestTimeout)
		after(turns.Grace / 4)
		equal(t, "holders", s.holders(), nil)
	})
}
