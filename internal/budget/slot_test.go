package budget

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestShareRoundsDownToAtLeastOne(t *testing.T) {
	for _, c := range []struct {
		percent float64
		nodes   int64
		want    int
	}{{5, 1000, 50}, {5, 39, 1}, {5, 40, 2}, {10, 1, 1}, {100, 7, 7}, {2.3, 3000, 69}} {
		if got := share(c.percent, c.nodes); got != c.want {
			t.Errorf("%v%% of %d is %d, want %d", c.percent, c.nodes, got, c.want)
		}
	}
}

// Agents of different versions share slots, so this must never change.
func TestStoredFormOfASlot(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: "uid"}}
	got := Request{Check: "disk", Pool: "a"}.lease(3, node, "host")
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
	if name := (Request{Check: "disk"}).lease(0, node, "").Name; name != "disk.0" {
		t.Errorf("with no pool the name is %s", name)
	}
}

func TestRacingPicksNeverPassTheCap(t *testing.T) {
	random, request := rand.New(rand.NewPCG(1, 1)), Request{Check: "disk"}
	for range 200 {
		p := pool{size: 1 + random.IntN(8), taken: map[string]bool{}}
		for range random.IntN(p.size) { // some are left from a higher cap
			p.taken[request.prefix()+strconv.Itoa(random.IntN(12))] = true
		}
		picked := map[int]bool{}
		for range 100 {
			index := p.pick(request)
			if picked[index] = true; index >= p.size || p.taken[request.prefix()+strconv.Itoa(index)] {
				t.Fatalf("picked %d from %+v", index, p)
			}
		}
		if len(picked) > p.room() {
			t.Fatalf("racers could take %v from %+v", picked, p)
		}
	}
}
