package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/test/rig"
)

const configHeader = "apiVersion: muster.internal/v1\n"

// awaitReports waits until the Nodes that a selector picks have so many fresh
// reports, from which a config can be seen to change nothing.
func awaitReports(r *rig.Rig, selector, config string, count int) {
	r.T.Helper()
	awaitOutput(r, fmt.Sprintf(`"previewed": %d,`, count), "plan", "--config", config, "-l", selector, "-o", "json")
	awaitOutput(r, `"groups": []`, "plan", "--config", config, "-l", selector, "-o", "json")
}

func TestPreviewShowsWhatTheAgentsThenDo(t *testing.T) {
	r := rig.Shared(t)
	inventory := r.File("racks.csv", "host,rack\nseer-0,r1\nseer-1,r1\nseer-2,r2\n")
	base := `
inventory: ` + inventory + `
checks: [{name: seer, file: absent, interval: 50ms, condition: Healthy, taint: "sick:NoSchedule", maxNodes: 1}]
labels: {fleet: seer, rack: "${inventory-rack}"`
	var machines []*rig.Machine
	for i := range 3 {
		m := r.Machine(fmt.Sprint("seer-", i), base+", old: x}")
		if i > 0 { // and the first is standalone
			m.Create(rig.Set("label legacy/gone=1"))
			m.KeepAlive(m.Name)
		}
		m.Write("root/proc/sys/kernel/osrelease", fmt.Sprintf("6.%d.0\n", 9+i))
		m.Start("--node-labels", fmt.Sprint("flagged=", i))
		machines = append(machines, m)
	}
	awaitReports(r, "fleet=seer", machines[0].Path("config.yaml"), 3)
	r.Muster("plan", "--config", machines[0].Path("config.yaml"), "-l", "fleet=seer").Expect(0, "0 of 3 Nodes would change.")
	r.Node("seer-agentless").Create(rig.Set("label fleet=seer"))

	next := base + `, kernel: "${kernel-version.full}"}
takeOver: [legacy/*]
rules:
  - {when: "kernel-version.full >= 6.10.0", taints: ["new:NoExecute"]}
  - {when: kernel-config.NO_HZ, labels: {tickless: "true"}}`
	file := r.File("next.yaml", configHeader+next)
	out := r.Muster("plan", "--config", file, "-l", "fleet=seer").Expect(2,
		"NODES SUCH AS CHANGE 2 seer-1,seer-2 + taint new:NoExecute", "3 seer-0,seer-1,seer-2 - label old x", "+ label kernel 6.9.0 as on seer-0",
		"? label tickless cannot tell", "! label legacy/gone orphaned",
		"3 of 3 Nodes would change.", "Only on `muster rollout approve`: 2 Nodes", "In turn: 1 Node (seer-0)", "Turns at a time: 1 of 3 Nodes",
		"with no fresh report: 1 Node (seer-agentless)")
	if out.Has("flagged") || out.Has("sick") {
		t.Errorf("a flag's label or a waiting taint is put down to the new config:\n%s", out.Stdout)
	}
	live := decode[preview.Result](t, r.Muster("plan", "--config", file, "-l", "fleet=seer", "-o", "json").Expect(2))

	snapshot := r.File("fleet.json", r.Muster("snapshot", "-l", "fleet=seer").Expect(0).Stdout)
	offline := func(more ...string) rig.Output {
		return r.Muster(append([]string{"plan", "--kubeconfig", os.DevNull, "--config", file, "--snapshot", snapshot}, more...)...)
	}
	stored := decode[preview.Result](t, offline("-o", "json").Expect(2))
	stored.Taken = live.Taken
	equal(t, "the snapshot's preview", stored, live)
	offline("--max-changed", "100%").Expect(2, "a NoExecute taint that no budget caps may reach seer-1, seer-2")
	offline("--max-changed", "1", "-l", "flagged=0").Expect(0, "1 of 1 Node would change")
	offline("--max-changed", "0", "-l", "flagged=0").Expect(2, "1 Node may be harmed")
	file = r.File("harmless.yaml", configHeader+base+", old: x, added: x}\nrollout: {maxNodes: 100%}")
	offline("--max-changed", "0", "-l", "flagged").Expect(0, "At once: 3 Nodes")
	offline("--max-changed", "0").Expect(2, "1 Node may be harmed, or have no fresh report")
	text, err := os.ReadFile(snapshot)
	rig.Must(t, err)
	snapshot = r.File("old.json", regexp.MustCompile(`"taken":"\d{4}`).ReplaceAllString(string(text), `"taken":"2020`))
	offline("--max-changed", "100%").Expect(2, "may be a week at most")

	for _, m := range machines {
		m.Configure(next)
	}
	machines[0].Await("label kernel=6.9.0", "no label old", "no taint new:NoExecute")
	machines[2].Await("label kernel=6.11.0", "no label old", "taint new:NoExecute", "label flagged=2")
}

func TestPreviewNeverTakesSilenceForNoChange(t *testing.T) {
	m := rig.Shared(t).Machine("mute", "labels: {fleet: mute}")
	a := m.Start("--node-taints", "flag:NoExecute")
	awaitReports(m.Rig, "fleet=mute", m.Path("config.yaml"), 1)
	try := func(config string) rig.Output {
		return m.Muster("plan", "-l", "fleet=mute", "--config", m.File("next.yaml", configHeader+"labels: {fleet: mute}\n"+config))
	}
	for config, want := range map[string]string{
		"checks: [{name: new, file: /, taint: 'a:NoSchedule'}]":                                    "? check new cannot tell check new is undecided: its probe has not run there",
		"featureFiles: /etc/features.d":                                                            "? source feature cannot tell",
		"publish: [kernel-config.*]":                                                               "? source kernel-config cannot tell",
		"inventory: /elsewhere/cmdb.csv\nrules: [{when: inventory-old, taints: ['a:NoSchedule']}]": "cannot be read here",
	} {
		try(config).Expect(0, want, "No change is known of, but there may be some.")
	}
	try("lables: {}").Expect(1, "lables")
	m.Muster("plan", "--all").Expect(1, "give the --config")
	m.Muster("plan", "--all", "--config", m.Path("config.yaml"), "--node-labels", "a=b").Expect(1, "each agent's own flags")
	m.Muster("plan", "--config", m.Path("config.yaml"), "--snapshot", m.Path("config.yaml")).Expect(1, "not what `muster snapshot` writes")

	m.Muster("pause", m.Name).Expect(0)
	try("annotations: {a: b}").Expect(2, "+ annotation a b", "changing only on resume: 1 Node (mute)")
	a.Stop()
	ageReport(m)
	try("").Expect(1, "none has a fresh report")
}

func TestAnAgentThatMayNotReportSaysSoOnceAndWorksOn(t *testing.T) {
	m := rig.Shared(t).Machine("unreporting", "labels: {a: b}")
	a := m.Start("--namespace", "kube-public")
	a.AwaitLog("Cannot write this agent's report")
	m.Configure("labels: {a: c}")
	m.Await("label a=c")
	equal(t, "times that it was said", strings.Count(a.Log(), "Cannot write this agent's report"), 1)
}

func TestDryRunWritesNothing(t *testing.T) {
	m := rig.Shared(t).Machine("shadow", "labels: {a: b}\nchecks:"+fileCheck("shadow", `condition: Healthy, taint: "disk:NoSchedule", maxNodes: 1`))
	var writes atomic.Int32
	m.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	m.Do("run", "--dry-run", "--once").Expect(0, "Would write: + label a b")
	m.Create()
	a := m.Start("--dry-run")
	a.AwaitLog("Would write: + taint  disk:NoSchedule")
	a.AwaitMetric(3, "muster_keys_pending")
	m.Muster("status", "--address", a.Address).Expect(0, "Dry run", "shadow failing")
	a.Stop()
	equal(t, "writes", writes.Load(), 0)
}
