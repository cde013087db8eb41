package edits

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/test/sim"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestStatusSaysWhoHaltsWhoWaitsAndHowTheTrialGoes(t *testing.T) {
	f := sim.New(t, 6, "labels: {a: 1}", func(i int, m *sim.Machine) {
		if i < 3 {
			m.Fail("disk")
		}
	})
	f.Configure("labels: {a: 2}\nchecks: [{name: disk, file: /a, condition: Disk}]")
	f.Run(time.Hour)
	snapshot := fleet.Snapshot{Taken: f.Now, Hosts: func(visit func(fleet.Host)) error {
		for i, m := range f.Machines {
			r := &report.Stored{Renewed: f.Now, Report: report.Report{Rollout: m.Decision.Rollout, Checks: m.Decision.Checks}}
			host := fleet.Host{Node: m.Node, Reports: []*report.Stored{r}}
			switch i {
			case 4:
				r.Renewed = f.Now.Add(-time.Hour)
			case 5:
				host.Reports = nil
			}
			visit(host)
		}
		return nil
	}}

	status, err := Summarize(snapshot, "", f.View())
	if err != nil {
		t.Fatal(err)
	}
	e := status.Edits[0]
	equal(t, "Nodes with each edit", []int{e.Landed, status.Edits[1].Landed}, []int{1, 5})
	equal(t, "the halt", e.Halts[0].What(), "n0 fails check disk since it took the edit")
	equal(t, "who waits, and who has no agent running", [][]string{e.Waiting, e.Stale}, [][]string{{"n1", "n2", "n3", "n5"}, {"n4"}})
	equal(t, "reasons", []rollout.Reason{e.Reasons[0].For, e.Reasons[1].For}, []rollout.Reason{rollout.Halted, rollout.Access})
	equal(t, "the trial", *e.Trials[0], Trial{Check: "disk", Failing: []string{"n1", "n2"}, Unknown: []string{}, Passing: 1})
	equal(t, "the worst change", fmt.Sprint(e.Changes[0].Name, e.Changes[0].Nodes), "a[n1 n2 n3]")

	status, _ = Summarize(snapshot, "another-install", f.View())
	equal(t, "Nodes that wait, less one that is no part of the install", status.Waits(), 3)
}

func TestAWaiverCoversACheckEverywhereAndANodeOnlyForItself(t *testing.T) {
	now := time.Unix(1e9, 0).UTC()
	given := turns.Orders{Waivers: waive([]turns.Waiver{{Edit: "old", Cause: "disk", Until: now}}, []turns.Halt{
		{Edit: "e", Node: "n1", Cause: "disk"}, {Edit: "e", Node: "n2", Cause: "disk"}, {Edit: "e", Node: "n3", Cause: turns.Silent},
		{Edit: turns.HostEdit, Node: "n1", Cause: "disk"},
	}, now)}
	equal(t, "waivers", len(given.Waivers), 3)
	equal(t, "on the Node that was silent", given.Waived("e", "n3", now), []turns.Cause{"disk", turns.NotReady})
	equal(t, "on another, two days later", given.Waived("e", "n9", now.Add(48*time.Hour)), []turns.Cause{"disk"})
	equal(t, "for a host's edit two days later", given.Waived(turns.HostEdit, "n1", now.Add(48*time.Hour)), nil)
}

func TestAnApprovalIsTheLatestWhateverTheClockSaysAndOldOnesMakeRoom(t *testing.T) {
	now := time.Unix(1e9, 0).UTC()
	all := []turns.Approval{{By: "expired", At: now.Add(-2 * ordersLast)}, {By: "large", At: now, Waits: make([]string, maxApprovedWaits-100)}}
	all = withApproval(all, turns.Approval{By: "behind", At: now.Add(-time.Hour)})
	equal(t, "approvals", []string{all[0].By, all[1].By}, []string{"large", "behind"})
	equal(t, "it is the latest", all[1].At.After(now), true)
	all = withApproval(all, turns.Approval{By: "larger", At: now, Waits: make([]string, 200)})
	equal(t, "approvals", []string{all[0].By, all[1].By}, []string{"behind", "larger"})
}
