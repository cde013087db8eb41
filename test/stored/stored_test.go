// Package stored_test opens what each release left in a cluster.
//
// A folder of testdata has a config, and the Node, the Leases and the snapshot
// that the release of that name made from it on a real API server. The host's
// root is respelt as /host. Add a folder at each release, and edit none.
package stored_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

// A release is the commit that names a folder of testdata.
type release string

const (
	first  release = "b81e1a6" // which had no memo, orders, report or snapshot
	second release = "3818227"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (r release) read(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", string(r), name))
	must(t, err)
	return text
}

func (r release) node(t *testing.T) (node *corev1.Node) {
	must(t, json.Unmarshal(r.read(t, "node.json"), &node))
	return node
}

// leases answers lists from a release's Leases.
type leases struct {
	budget.Leases
	all coordinationv1.LeaseList
}

func (r release) leases(t *testing.T) (l leases) {
	must(t, json.Unmarshal(r.read(t, "leases.json"), &l.all))
	return l
}

func (l leases) List(_ context.Context, opts metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	selector, err := labels.Parse(opts.LabelSelector)
	left := func(lease coordinationv1.Lease) bool { return !selector.Matches(labels.Set(lease.Labels)) }
	return &coordinationv1.LeaseList{Items: slices.DeleteFunc(slices.Clone(l.all.Items), left)}, err
}

// world is today's agent a minute after the release's stopped, with no result yet.
func (r release) world(t *testing.T) rules.World {
	c, err := configfile.Load(hostfs.OS, config.Flags{Config: filepath.Join("testdata", string(r), "config.yaml")})
	must(t, err)
	node := r.node(t)
	host := facts.Source{Name: "host-boot_id", Facts: map[string]facts.Fact{"host-boot_id": {Value: "boot-1"}}}
	return rules.World{
		Config: c, Node: node, Now: node.CreationTimestamp.Add(time.Minute), Unlimited: true,
		Facts: facts.Set{host.Name: host}, Results: map[string]check.Result{},
	}
}

// keeps fails unless opened, written as JSON, still has every value of stored.
func keeps(t *testing.T, stored []byte, opened any) {
	t.Helper()
	text, err := json.Marshal(opened)
	must(t, err)
	have := leaves(t, text)
	for path, want := range leaves(t, stored) {
		if have[path] != want {
			t.Errorf("%s was stored as %v, and opens as %v", path, want, have[path])
		}
	}
}

func leaves(t *testing.T, text []byte) map[string]any {
	all := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, field := range value {
				walk(path+"."+name, field)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			all[path] = value
		}
	}
	var root any
	must(t, json.Unmarshal(text, &root))
	walk("", root)
	return all
}

func TestRecords(t *testing.T) {
	for _, r := range []release{first, second} {
		node, again := r.node(t), &corev1.Node{}
		record, err := plan.ReadRecord(node, "")
		must(t, err)
		record.Store(again, "")
		name := plan.RecordAnnotation("")
		keeps(t, []byte(node.Annotations[name]), json.RawMessage(again.Annotations[name]))
	}
}

func TestMemo(t *testing.T) {
	w := second.world(t)
	for _, name := range []string{"xid", "array", "heat", "quiet"} {
		w.Results[name] = check.Result{State: check.Passing} // the lines are behind the reader
	}
	d := rules.Decide(w)

	// The rollout's part is of one config and one version of the agent.
	var memo map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(plan.ReadMemo(w.Node, "")), &memo))
	delete(memo, "rollout")
	stored, err := json.Marshal(memo)
	must(t, err)
	keeps(t, stored, json.RawMessage(d.Desired.Memo))

	failing := map[string]string{}
	for _, s := range d.Checks {
		if s.State == check.Failing {
			failing[s.Name] = s.Message
		}
	}
	equal(t, map[string]string{"xid": "Xid 79", "array": "rebuild failed", "heat": "too hot", "quiet": "fan stopped"}, failing)
}

func TestAnUpgradeChangesNoTaint(t *testing.T) {
	for _, r := range []release{first, second} {
		w := r.world(t)
		delete(w.Node.Annotations, orders.PauseAnnotation)
		p := plan.Compute(w.Node, rules.Decide(w).Desired, w.Now)
		equal(t, w.Node.Spec.Taints, p.Apply(p.Changes).Spec.Taints)
	}
}

func TestOrders(t *testing.T) {
	node := second.node(t)
	given := orders.Read(node, node.CreationTimestamp.Time)
	equal(t, nil, given.Malformed)
	keeps(t, []byte(node.Annotations["muster.internal/pause"]), given.Pause)
	keeps(t, []byte(node.Annotations["silence.muster.internal/quiet"]), given.Silences["quiet"])
	keeps(t, []byte(node.Annotations["clear.muster.internal/mended"]), given.Clears["mended"])
}

func TestSlots(t *testing.T) {
	for r, want := range map[release][]string{
		first:  {"disk.82f3e9c695dc.1 of disk"},
		second: {"disk.82f3e9c695dc.0 of disk", "health.0 of health", "muster.rollout.0 of muster.rollout"},
	} {
		slots, err := budget.List(t.Context(), r.leases(t), r.node(t).Name)
		must(t, err)
		var got []string
		for _, slot := range slots {
			got = append(got, slot.Name+" of "+slot.Budget)
		}
		equal(t, want, got)
	}
}

func TestReport(t *testing.T) {
	l, w := second.leases(t), second.world(t)
	lease := &l.all.Items[len(l.all.Items)-1]
	stored, err := report.Parse(lease)
	must(t, err)
	keeps(t, []byte(lease.Annotations["muster.internal/report"]), stored.Report)
	set, err := stored.Facts.Set()
	must(t, err)
	equal(t, "4", set.Value("cpu-count"))
	for i, c := range w.Config.Checks {
		equal(t, stored.Checks[i].Probe, c.ProbeID)
	}
}

func TestSnapshot(t *testing.T) {
	stored := second.read(t, "snapshot.json")
	snapshot, err := fleet.ReadSnapshot(bytes.NewReader(stored))
	must(t, err)
	var again bytes.Buffer
	must(t, snapshot.Write(&again))
	keeps(t, stored, json.RawMessage(again.Bytes()))
}
