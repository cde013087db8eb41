package e2e_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/test/rig"
)

const outTaint = "taint muster.internal/out:NoSchedule"

// burnIn counts its runs, and waits for a file with the status to exit with.
const burnIn = `
  - {name: burn-in, run: onReturn, exec: [sh, -c, 'echo >>$DIR/runs; until [ -e $DIR/status ]; do sleep 0.05; done; echo 8 cards; exit $(cat $DIR/status)']}`

func awaitRuns(m *rig.Machine, want int) {
	m.T.Helper()
	m.Eventually(func() error {
		if runs, _ := os.ReadFile(m.Path("runs")); len(runs) != want {
			return os.ErrNotExist
		}
		return nil
	})
}

func TestARepeatIsHeldUntilItsNodeEarnsItsWayBack(t *testing.T) {
	const sick = "taint sick:NoSchedule"
	m := rig.Shared(t).Machine("lemon", "checks:"+fileCheck("lemon", `condition: Healthy, taint: "sick:NoSchedule", maxNodes: 1, repeat: {count: 2}`)+burnIn)
	m.Write("lemon", "")
	a := m.Start()
	m.Muster("return", m.Name, "--wait").Expect(0, "unchanged it is not out")
	for range 2 {
		m.Remove("lemon")
		m.Await(sick, "condition Healthy=False")
		m.Write("lemon", "")
		m.Await("condition Healthy=True")
	}
	m.Has(sick)
	awaitSlots(m.Rig, "lemon", m.Name)
	awaitOutput(m.Rig, "check lemon is held: it has had 2 faults", "why", m.Name).Expect(0, "when `muster return lemon` passes")
	m.Muster("nodes", "--problems", m.Name).Expect(0, "held")
	m.Muster("clear", m.Name, "--check", "lemon").Expect(0, "only `muster return lemon` ends")
	m.Muster("history", m.Name).Expect(0, "recovered, held")
	var tolls []fleet.Toll
	rig.Must(t, json.Unmarshal([]byte(m.Muster("history", m.Name, "--by", "check", "-o", "json").Expect(0).Stdout), &tolls))
	if len(tolls) != 1 || tolls[0].Group != "lemon" || tolls[0].Faults != 2 {
		t.Errorf("history by check: %+v", tolls)
	}

	// The host is down for its repair.
	a.Stop()
	m.Muster("out", m.Name, "absent", "--reason", "new card").Expect(1, "lemon out", "- slot lemon.0", `"absent"`)
	awaitSlots(m.Rig, "lemon")
	a = m.Start()
	stays := m.Always(outTaint, sick)
	m.Muster("pause", m.Name).Expect(0)
	m.Muster("return", m.Name).Expect(1, "its agent is paused")
	m.Muster("resume", m.Name).Expect(0)

	m.Muster("return", m.Name).Expect(0, "returning")
	awaitRuns(m, 1)
	m.Muster("return", m.Name, "--wait", "--timeout", "1s").Expect(2, "returning")
	m.Do("plan").Expect(0)
	a.Stop()
	m.Start()
	awaitRuns(m, 2)
	m.Write("status", "1")
	m.Await("no annotation muster.internal/return")
	m.Muster("why", m.Name).Expect(0, "the last one failed: check burn-in failed: 8 cards", "taken out by admin", "new card")
	m.Muster("return", m.Name, "--wait").Expect(2, "not returned check burn-in failed")
	stays()

	m.Write("status", "0")
	m.Muster("return", m.Name, "--wait").Expect(0, "lemon returned")
	m.Has("no "+outTaint, "no "+sick, "no annotation muster.internal/out", "no annotation muster.internal/return")
	awaitRuns(m, 4)
}

func TestFaultsAreBackOnANodeThatIsMadeAgain(t *testing.T) {
	m := rig.Shared(t).Machine("remade", "checks:"+
		fileCheck("kept", `until: cleared, taint: "kept:NoSchedule", maxNodes: 100%`)+fileCheck("mended", "until: cleared, condition: Mended"))
	a := m.Start()
	m.Await("taint kept:NoSchedule", "condition Mended=False")
	m.Write("kept", "")
	m.Write("mended", "")
	a.AwaitMetric(4, "muster_check_transitions_total")
	m.Muster("clear", m.Name, "--check", "mended").Expect(0)
	m.Await("condition Mended=True")
	m.Muster("out", m.Name, "--reason", "new \x1b[2J rack").Expect(0)
	if event := m.AwaitEvents("TakenOut", 1)[0]; strings.Contains(event.Message, "\x1b") {
		t.Errorf("the reason is in the Event as it was: %q", event.Message)
	}

	m.Delete()
	m.Await("taint kept:NoSchedule", "condition Mended=True", outTaint, "annotation muster.internal/out")
	m.Muster("history", m.Name).Expect(0, "open", "cleared by admin")

	a.Stop()
	m.Muster("cleanup", m.Name).Expect(0, "it is out")
	m.Has(outTaint, "no taint kept:NoSchedule")
	m.Muster("return", m.Name).Expect(1, "has not reported lately")
	m.Muster("return", m.Name, "--force").Expect(0, "returned")
	m.Has("no "+outTaint, "no annotation muster.internal/out", "no annotation muster.internal/return")
}
