package orders_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/orders"
)

var now = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func read(annotations map[string]string) orders.Orders {
	return orders.Read(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}, now)
}

func TestOrdersHoldUntilTheirTime(t *testing.T) {
	endless := orders.Order{By: "admin", At: now, Reason: `a "quoted" reason`}
	hour, over := orders.Order{At: now, Until: now.Add(time.Hour)}, orders.Order{At: now.Add(-time.Hour), Until: now}
	got := read(map[string]string{
		orders.PauseAnnotation:           endless.Encode(),
		orders.SilenceAnnotation("disk"): hour.Encode(),
		orders.SilenceAnnotation("raid"): over.Encode(),
		orders.ClearAnnotation("gpu"):    endless.Encode(),
		"example.com/other":              "not an order",
	})
	want := orders.Orders{
		Pause: &endless, Silences: map[string]orders.Order{"disk": hour}, Clears: map[string]orders.Order{"gpu": endless},
		Expired: []string{"silence.muster.internal/raid"}, NextEnd: hour.Until,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

var malformed = map[string]string{
	"true": "not a JSON object", "": "not a JSON object", "null": `no "at"`, "{}": `no "at"`,
	`{"at":"yesterday"}`: "times like", `{"at":"2030-01-31T11:00:00Z","till":"2030-01-31T13:00:00Z"}`: "till",
}

func TestAMalformedOrderIsNamedAndDoesNothing(t *testing.T) {
	for text, want := range malformed {
		got := read(map[string]string{orders.PauseAnnotation: text, orders.SilenceAnnotation("disk"): text})
		if got.Pause != nil || len(got.Silences) > 0 || len(got.Malformed) != 2 || !strings.Contains(got.Malformed[0], want) {
			t.Errorf("%q gives %+v, want %q", text, got, want)
		}
	}
	if got := read(map[string]string{orders.SilenceAnnotation("disk"): orders.Order{At: now}.Encode()}); len(got.Malformed) != 1 {
		t.Errorf("a silence with no end gives %+v", got)
	}
}

func FuzzAnnotation(f *testing.F) {
	for text := range malformed {
		f.Add(text)
	}
	f.Add(orders.Order{By: "admin", At: now, Until: now.Add(time.Hour)}.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		got := read(map[string]string{orders.SilenceAnnotation("disk"): text})
		if outcomes := len(got.Silences) + len(got.Malformed) + len(got.Expired); outcomes != 1 {
			t.Errorf("%q gives %+v", text, got)
		}
		if order, ok := got.Silences["disk"]; ok && !order.Until.After(now) {
			t.Errorf("%q is in force, and ends at %v", text, order.Until)
		}
	})
}
