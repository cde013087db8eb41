package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/rig"
)

func TestBuiltInProbesLookAtTheHost(t *testing.T) {
	m := rig.Shared(t).Machine("built-in", `
inventory: hosts.csv
checks:
  - {name: data, mount: {path: /data, writable: true}, interval: 30ms, condition: Data}
  - {name: reboot, fileAbsent: /run/reboot-required, interval: 30ms, condition: Current}
  - {name: cert, certificate: /etc/host.crt, interval: 30ms, condition: Certificate}
  - {name: cpus, expect: "cpu-count = ${inventory-cpus}", condition: CPUs, taint: "cpus:NoSchedule"}`)
	mounts := func(options string) {
		m.Write("root/proc/1/mountinfo", "2 1 8:2 / /data rw - ext4 /dev/sda2 "+options+"\n")
	}
	mounts("rw")
	m.Write("root/run/other", "")
	m.Write("root/etc/host.crt", string(m.Credentials.CAData))
	m.Write("hosts.csv", "host,cpus\nbuilt-in,4\n")
	m.Start()
	m.Await("condition Data=True", "condition Current=True", "condition Certificate=True", "condition CPUs=True")

	mounts("ro")
	m.Write("root/run/reboot-required", "")
	m.Write("root/etc/host.crt", "")
	m.Write("hosts.csv", "host,cpus\nbuilt-in,8\n")
	m.Await("condition Data=False", "condition Current=False", "condition Certificate=False", "condition CPUs=False", "taint cpus:NoSchedule")

	end := m.Always("taint cpus:NoSchedule")
	m.Remove("root/proc/1")
	m.Remove("hosts.csv")
	m.Await("condition Data=Unknown", "condition CPUs=Unknown")
	end()
}

func TestTemporaryPluginPostsAnEventForAnyExitButZero(t *testing.T) {
	m := rig.Shared(t).Machine("temporary", "npdPlugins: [pump.json]")
	m.Write("pump.json", fmt.Sprintf(`{"plugin": "custom", "pluginConfig": {"invoke_interval": "1h", "timeout": "1m", "max_output_length": 8}, "rules": [
		{"type": "temporary", "reason": "Zero", "path": %[1]q, "args": ["0"]},
		{"type": "temporary", "reason": "One", "path": %[1]q, "args": ["1"]},
		{"type": "temporary", "reason": "Two", "path": %[1]q, "args": ["2"]}]}`, m.Path("pump.sh")))
	m.Write("pump.sh", "#!/bin/sh\necho the pump is slow\nexit $1\n")
	a := startDecided(m)
	for _, reason := range []string{"One", "Two"} {
		equal(t, "the message", m.AwaitEvents(reason, 1)[0].Message, "the pump")
		a.AwaitMetric(1, "problem_counter", fmt.Sprintf("reason=%q", reason))
	}
	m.AwaitEvents("Zero", 0)
}

func TestLogStormDelaysNoOtherCheckAndNoHeartbeat(t *testing.T) {
	m := rig.Shared(t).Machine("storm", `
checks:
  - {name: storm, logFile: {path: /etc/storm.log, pattern: broken}, notifyOnly: true}
  - {name: quiet, logFile: {path: /etc/quiet.log, pattern: broken}, condition: Quiet}`+fileCheck("disk", "condition: Disk"))
	m.Write("disk", "")
	m.Write("root/etc/quiet.log", "")
	// A pipe takes a storm as fast as it is read, and fills no disk.
	rig.Must(t, syscall.Mkfifo(m.Path("root/etc/storm.log"), 0o600))
	a := startDecided(m)
	m.Await("condition Quiet=True", "condition Disk=True")

	pipe, err := os.OpenFile(m.Path("root/etc/storm.log"), os.O_RDWR, 0)
	rig.Must(t, err)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer pipe.Close()
	writer.Go(func() {
		storm := strings.Repeat("broken \x00\xff\x1b[2J\n", 1<<16) + strings.Repeat("endless ", 1<<17)
		for {
			if _, err := pipe.WriteString(storm); err != nil {
				return
			}
		}
	})
	a.AwaitRise("muster_check_log_lost_total", `check="storm"`)
	m.Remove("disk")
	appendLine(m, "/etc/quiet.log", "broken")
	m.Await("condition Quiet=False", "condition Disk=False")
	a.AwaitRise("muster_lease_renewals_total", `result="success"`)
	a.AwaitRise("muster_check_matches_total", `check="storm"`)
	equal(t, "failed heartbeats", a.Metric("muster_lease_renewals_total", `result="error"`), 0)
}

func TestACheckLeaksNeitherItsURLNorItsCommand(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
		http.Error(w, r.URL.String(), http.StatusNotFound)
	}))
	defer server.Close()
	checks := fmt.Sprintf(`checks:
  - {name: page, http: "http://a:SECRET@%[1]s/page?token=SECRET", interval: 30ms, condition: Page, taint: "page:NoSchedule", maxNodes: 100%%}
  - {name: drop, http: "http://SECRET@%[1]s/drop?token=SECRET", interval: 30ms, condition: Drop}
  - {name: exits, exec: [sh, -c, "exit 1", SECRET], interval: 30ms, condition: Exits}
  - {name: absent, exec: [no-such-program, SECRET], interval: 30ms, condition: Absent}
  - {name: smi, nvidiaSmi: {command: [no-such-program, SECRET]}, interval: 30ms, condition: Smi}`, server.Listener.Addr())
	m := rig.Shared(t).Machine("discreet", checks)
	m.Env = []string{"TOKEN=SECRET"}
	a := m.Start()
	m.Await("condition Page=False", "condition Drop=False", "condition Exits=False", "condition Absent=Unknown", "condition Smi=Unknown")
	m.Configure(checks + "\n  - {name: broken, exec: curl -u SECRET localhost}")
	m.AwaitEvents("ConfigInvalid", 1)

	events, err := m.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + m.Name})
	rig.Must(t, err)
	_, metrics := a.Get("/metrics")
	for place, text := range map[string]string{
		"the Node": fmt.Sprint(m.Get()), "an Event": fmt.Sprint(events), "the log": a.Log(), "a metric": metrics,
		"the status": fmt.Sprint(m.Muster("status", "--address", a.Address, "-o", "json")),
		"the report": fmt.Sprint(m.Muster("why", m.Name, "-o", "json")),
	} {
		if strings.Contains(text, "SECRET") || !strings.Contains(text, "page") {
			t.Errorf("%s has the secret, or lacks the check:\n%s", place, text)
		}
	}
}
