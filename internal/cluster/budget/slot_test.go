package budget

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/caps"
)

func TestShareRoundsDownToAtLeastOne(t *testing.T) {
	for _, c := range []struct {
		percent float64
		nodes   int
		want    int
	}{{5, 1000, 50}, {5, 39, 1}, {5, 40, 2}, {10, 1, 1}, {100, 7, 7}, {2.3, 3000, 69}} {
		if got := caps.Share(c.percent, c.nodes); got != c.want {
			t.Errorf("%v%% of %d is %d, want %d", c.percent, c.nodes, got, c.want)
		}
	}
}

// Agents of different versions share slots, so this must never change.
func TestStoredFormOfASlot(t *testing.T) {
	need := caps.Need{Group: caps.Group{Budget: "disk", Pool: "a"}, Node: "uid"}
	got := Holder{Node: "n1", Instance: "host"}.lease(need, need.Prefix()+"3", census{})
	want := metav1.ObjectMeta{
		Name: "disk.ca978112ca1b.3",
		Labels: map[string]string{
			"muster.internal/check": "disk", "muster.internal/pool": "a", "muster.internal/holder": "n1", "muster.internal/instance": "host",
		},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "n1", UID: "uid"}},
	}
	if diff := cmp.Diff(want, got.ObjectMeta); diff != "" || *got.Spec.HolderIdentity != "n1" {
		t.Errorf("held by %s (-want +got):\n%s", *got.Spec.HolderIdentity, diff)
	}
	if prefix := (caps.Need{Group: caps.Group{Budget: "disk"}}).Prefix(); prefix != "disk." {
		t.Errorf("with no pool a name starts %s", prefix)
	}
}

func TestRacingPicksNeverPassTheCap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		p := pool{need: caps.Need{Group: caps.Group{Budget: "disk"}, Count: 1 + random.IntN(8)}, taken: map[string]bool{}}
		for range random.IntN(p.need.Count) { // some are left from a higher cap
			p.taken["disk."+strconv.Itoa(random.IntN(12))] = true
		}
		picked := map[string]bool{}
		for range 100 {
			name := p.pick()
			index, _ := strconv.Atoi(strings.TrimPrefix(name, "disk."))
			if index >= p.need.Count || p.taken[name] {
				t.Fatalf("picked %s from %+v", name, p)
			}
			picked[name] = true
		}
		if len(picked) > p.room() {
			t.Fatalf("racers could take %v from %+v", picked, p)
		}
	}
}
