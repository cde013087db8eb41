package configfile

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

const npdPlugin = `{
  "plugin": "custom",
  "source": "time-monitor",
  "metricsReporting": true,
  "pluginConfig": {"invoke_interval": "1m", "max_output_length": 40, "concurrency": 3, "skip_initial_status": true},
  "conditions": [{"type": "NTPProblem", "reason": "NTPIsUp", "message": "time is kept"}],
  "rules": [
    {"type": "permanent", "condition": "NTPProblem", "reason": "NTPIsDown", "path": "./ntp.sh", "args": ["-q"], "timeout": "2s"},
    {"type": "temporary", "reason": "NTPIsDown", "path": "/bin/ntp.sh", "invoke_interval": "10s"}
  ]
}`

func TestPluginRulesBecomeChecks(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "ntp.json", npdPlugin)
	write(t, "bare.json", `{"plugin": "custom", "rules": [{"type": "temporary", "reason": "Disk2Full", "path": "/d"}]}`)
	spec := func(name string, interval, timeout int, output int, temporary bool, command ...string) check.Spec {
		return check.Spec{
			Name: name, Probe: probe.Plugin{Command: command, MaxOutput: output, Temporary: temporary},
			Interval: time.Duration(interval) * time.Second, Timeout: time.Duration(timeout) * time.Second, FailureThreshold: 1, SuccessThreshold: 1,
		}
	}
	equal(t, []config.Check{
		{
			Spec:      spec("ntp-is-down", 60, 2, 40, false, "./ntp.sh", "-q"),
			Condition: "NTPProblem", Inverted: true, Reason: "NTPIsDown", PassReason: "NTPIsUp", PassMessage: "time is kept", Monitor: "time-monitor",
		},
		{Spec: spec("ntp-is-down-2", 10, 5, 40, true, "/bin/ntp.sh"), Monitor: "time-monitor", Inverted: true, Reason: "NTPIsDown", Event: true},
		{Spec: spec("disk2-full", 30, 5, 80, true, "/d"), Monitor: "bare.json", Inverted: true, Reason: "Disk2Full", Event: true},
	}, mustLoad(t, header+"npdPlugins: [ntp.json, bare.json]", config.Flags{Config: "m.yaml"}).Checks)
}

func TestEachErrorInAPluginNamesBothFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	const at = "m.yaml:2: npdPlugins: p.json: "
	for text, want := range map[string][]string{
		"":        {at + "line 1: "},
		"{\n\n,}": {at + "line 3: "},
		"{\"plugin\": \"custom\",\n\"rules\": [{\"args\": 1}]}": {at + "line 2: "},
		`{"plugin": "stats"}`: {at + `plugin is "stats"`},
		`{"plugin": "custom", "conditions": [{"type": "Ready"}], "rules": [
			{"type": "temporary", "reason": "A"},
			{"type": "temporary", "reason": "A", "path": "/a", "timeout": "5"},
			{"type": "often", "reason": "A", "path": "/a"},
			{"type": "permanent", "reason": "A", "path": "/a", "condition": "B"},
			{"type": "permanent", "reason": "A", "path": "/a", "condition": "Ready"}]}`: {
			at + "rule 1: it needs a path", at + "rule 2: …durations", at + "rule 3: …not permanent or temporary",
			at + "rule 4: …not among", at + "rule 5: …the kubelet's",
		},
	} {
		write(t, "p.json", text)
		_, err := load(t, header+"npdPlugins: p.json", config.Flags{Config: "m.yaml"})
		wantErrors(t, err, want...)
	}
}

func TestAPluginAndACheckCannotShareACondition(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "p.json", npdPlugin)
	_, err := load(t, header+"npdPlugins: p.json\nchecks: [{name: a, file: /a, condition: NTPProblem}]", config.Flags{Config: "m.yaml"})
	wantErrors(t, err, "m.yaml:2: …cannot share it")
}

func TestACheckWithNoProbeGetsTheErrorThatHelps(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "p.json", npdPlugin)
	write(t, "broken.json", "{")
	for field, want := range map[string]string{
		"npdPlugins: p.json":      "m.yaml:3: …a rule from npdPlugins: ntp-is-down, ntp-is-down-2",
		"npdPlugins: broken.json": "m.yaml:2: npdPlugins: broken.json",
		"npdPlugins: gone.json":   "m.yaml:2: …no such file",
		"include: gone.yaml":      "m.yaml:2: …no such file",
	} {
		_, err := load(t, header+field+"\nchecks: [{name: ntp-down, taint: 'a:NoSchedule'}]", config.Flags{Config: "m.yaml"})
		wantErrors(t, err, want)
	}
}

func TestAReasonNamesItsCheck(t *testing.T) {
	for reason, want := range map[string]string{
		"NTPIsDown": "ntp-is-down", "IsAGPU": "is-agpu", "DiskIO": "disk-io", "Not An_Answer!": "not-an-answer", "IsItUp": "is-it-up",
	} {
		equal(t, want, kebab(reason))
	}
}
