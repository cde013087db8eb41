package report_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
)

// oneLease stores one report, and counts the tries to write it.
type oneLease struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	writes  int
	refusal error
}

func (o *oneLease) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "")
}

func (o *oneLease) Create(_ context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes++
	o.lease = lease
	return lease.DeepCopy(), o.refusal
}

func (o *oneLease) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return o.Create(ctx, lease, metav1.CreateOptions{})
}

// offerFor offers a check's status every second, and returns the writes that followed.
func offerFor(t *testing.T, leases *oneLease, d time.Duration, status func(second int) health.Status) int {
	w := report.NewWriter(leases, kube.NewCrowd(func(context.Context) (int, error) { return 1, nil }))
	go w.Run(klog.NewContext(t.Context(), klog.Logger{}))
	subject := report.Subject{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: "uid"}}, Config: &config.Config{}, Facts: facts.Set{}}
	for second := range int(d.Seconds()) {
		subject.Report.Checks = []health.Status{status(second)}
		w.Offer(subject)
		time.Sleep(time.Second)
	}
	synctest.Wait()
	return leases.writes
}

func flapping(second int) health.Status {
	return health.Status{Name: "a", State: check.Failing, Since: time.Unix(int64(second), 0)}
}

func TestWritesArePaced(t *testing.T) {
	forbidden := apierrors.NewForbidden(coordinationv1.Resource("leases"), "", errors.New("no"))
	for name, c := range map[string]struct {
		refusal     error
		status      func(int) health.Status
		least, most int
	}{
		"new output waits for a renewal":   {nil, func(s int) health.Status { return health.Status{Message: strings.Repeat("x", s%9)} }, 3, 3},
		"changes are gathered":             {nil, flapping, 108, 120},
		"a refusal is tried less and less": {forbidden, flapping, 6, 9},
		"and so is a busy server":          {apierrors.NewTooManyRequests("busy", 1), flapping, 9, 16},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := offerFor(t, &oneLease{refusal: c.refusal}, 12*time.Minute, c.status); got < c.least || got > c.most {
				t.Errorf("%s: %d writes in 12 minutes, want %d to %d", name, got, c.least, c.most)
			}
		})
	}
}

func TestAReportReadsBackAndGoesStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leases := &oneLease{}
		offerFor(t, leases, 2*time.Second, func(int) health.Status { return health.Status{Name: "disk"} })
		stored, err := report.Parse(leases.lease)
		if err != nil || stored.Node != "n1" || stored.NodeUID != "uid" || stored.Checks[0].Name != "disk" {
			t.Fatalf("it reads back as %+v, %v", stored, err)
		}
		if stored.Stale(time.Now().Add(2*report.RenewEvery)) || !stored.Stale(time.Now().Add(report.StaleAfter)) {
			t.Error("it must be stale after two missed renewals, and not after one")
		}
		leases.lease.Spec.HolderIdentity = new("n2")
		if _, err := report.Parse(leases.lease); err == nil {
			t.Error("one Node's report is taken for another's")
		}
	})
}

func TestTheLongestNodeNamesHaveReportsOfTheirOwn(t *testing.T) {
	long := strings.Repeat("a.", 126)
	first, second := report.Name(long+"a", "host"), report.Name(long+"b", "host")
	if problems := validation.IsDNS1123Subdomain(first); first == second || len(problems) > 0 {
		t.Errorf("the names are %s and %s: %v", first, second, problems)
	}
}
