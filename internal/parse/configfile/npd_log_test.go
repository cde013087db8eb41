package configfile

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

func loadMonitor(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "p.json", text)
	return load(t, header+"npdPlugins: p.json", config.Flags{Config: "m.yaml"})
}

func TestLogRulesBecomeChecks(t *testing.T) {
	c, err := loadMonitor(t, `{
	  "plugin": "kmsg", "logPath": "/ignored", "lookback": "5m", "delay": "1m", "source": "pumps",
	  "conditions": [{"type": "PumpBroken", "reason": "PumpFine", "message": "it pumps"}],
	  "rules": [
	    {"type": "temporary", "reason": "PumpSlow", "pattern": "slow", "patternGeneratedMessageSuffix": "oil it"},
	    {"type": "permanent", "condition": "PumpBroken", "reason": "PumpStopped", "pattern": "stopped.*"}]}`)
	must(t, err)
	spec := func(name, pattern, suffix string) check.Spec {
		return check.Spec{Name: name, FailureThreshold: 1, SuccessThreshold: 1, Probe: probe.Log{
			Source: probe.Source{Kind: probe.KernelLog}, Pattern: pattern, Suffix: suffix, Count: 1,
			Selection: probe.Selection{Buffer: 10, Lookback: 5 * time.Minute, Delay: time.Minute},
		}}
	}
	equal(t, []config.Check{
		{Spec: spec("pump-slow", "slow", "oil it"), Inverted: true, Reason: "PumpSlow", Event: true, Monitor: "pumps", ReadsLog: true},
		{
			Spec: spec("pump-stopped", "stopped.*", ""), Condition: "PumpBroken", Inverted: true, Reason: "PumpStopped",
			PassReason: "PumpFine", PassMessage: "it pumps", Monitor: "pumps", ReadsLog: true, Until: config.Until{Reboot: true},
			Repeat: config.Repeat{Count: 3, Within: 168 * time.Hour},
		},
	}, c.Checks)
}

const oneLogRule = `"rules": [{"type": "temporary", "reason": "A", "pattern": "a"}]`

func TestAMonitorsLog(t *testing.T) {
	const journald = `"plugin": "journald", "pluginConfig": {"source": "pumpd"}`
	for fields, want := range map[string]probe.Source{
		journald: {Kind: probe.Journal},
		journald + `, "logPath": "/var/log/journal/"`: {Kind: probe.Journal},
		journald + `, "logPath": "/srv/journal"`:      {Kind: probe.Journal, Path: "/srv/journal"},
		`"plugin": "filelog", "logPath": "/a.log", "skipList": ["x"], "pluginConfig": {"timestamp": "^.{5}", "timestampFormat": "15:04", "message": " (.*)"}`: {
			Kind: probe.LogFile, Path: "/a.log", Format: &probe.Format{Timestamp: "^.{5}", Layout: "15:04", Message: " (.*)", Skip: []string{"x"}},
		},
	} {
		c, err := loadMonitor(t, "{"+fields+", "+oneLogRule+"}")
		must(t, err)
		equal(t, want, c.Checks[0].Probe.(probe.Log).Source)
	}
}

func TestMistakesInALogMonitor(t *testing.T) {
	for fields, want := range map[string]string{
		`"plugin": "journald"`:                    "pluginConfig needs source",
		`"plugin": "filelog"`:                     "logPath needs the full path",
		`"plugin": "filelog", "logPath": "/a"`:    "pluginConfig needs timestamp",
		`"plugin": "kmsg", "lookback": "5"`:       "lookback and delay must be durations",
		`"plugin": "kmsg", "bufferSize": 1000000`: "bufferSize is 1000000",
		`"plugin": "kmsg", "bufferSize": "10"`:    "line 1: bufferSize cannot be a JSON string",
		`"plugin": "kmsg", "rules": [{"type": "temporary", "reason": "A", "pattern": "("}]`: "rule 1: pattern: missing closing )",
		`"plugin": "kmsg", "rules": [{"type": "temporary", "reason": "A", "pattern": ""}]`:  "rule 1: it needs a pattern",
	} {
		_, err := loadMonitor(t, "{"+oneLogRule+", "+fields+"}")
		wantErrors(t, err, "m.yaml:2: npdPlugins: p.json: "+want)
	}
}

func TestAHelperProgramsWarningHasACheckThatLoads(t *testing.T) {
	for command, want := range map[string]probe.Probe{
		`"/bin/log-counter", "args": ["--journald-source=pumpd", "--lookback", "20m", "--count=5", "--pattern=it's \\d+"]`: probe.Log{
			Source: probe.Source{Kind: probe.Journal}, Selection: probe.Selection{Identifier: "pumpd"}, Pattern: `it's \d+`, Count: 5, Within: 20 * time.Minute,
		},
		`"log-counter", "args": ["--journald-source=kernel", "--pattern=a", "--delay=5m", "--revert-pattern=b"]`: probe.Log{
			Source: probe.Source{Kind: probe.KernelLog}, Selection: probe.Selection{Delay: 5 * time.Minute}, Pattern: "a", UnlessAfter: "b", Count: 1,
		},
		`"log-counter", "args": ["--journald-source=kernel", "--pattern=a"]`: probe.Log{Source: probe.Source{Kind: probe.KernelLog}, Pattern: "a", Count: 1},
		`"/bin/health-checker", "args": ["--component=kubelet"]`:             probe.HTTP{URL: "http://127.0.0.1:10248/healthz"},
		`"/bin/health-checker", "args": ["--component=docker"]`:              probe.Exec{Command: []string{"docker", "ps"}, OnHost: true},
	} {
		c, err := loadMonitor(t, `{"plugin": "custom", "conditions": [{"type": "PumpBroken", "reason": "PumpFine"}],
			"rules": [{"type": "permanent", "condition": "PumpBroken", "reason": "PumpStopped", "path": `+command+`}]}`)
		must(t, err)
		warnings := strings.Join(c.Warnings, "\n")
		_, advice, found := strings.Cut(warnings, ": {name:")
		if !found {
			t.Fatalf("%s: no advice in %q", command, warnings)
		}
		advised := mustLoad(t, header+"checks: [{name:"+advice+"]", config.Flags{}).Checks[0]
		equal(t, want, advised.Probe)
		equal(t, "PumpFine PumpStopped", advised.Condition+" "+advised.Reason)
	}
}

func TestMonitorsMayBeNamedByAGlob(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, reason := range []string{"A", "B", "C"} {
		write(t, reason+".json", `{"plugin": "kmsg", "rules": [{"type": "temporary", "reason": "`+reason+`", "pattern": "x"}]}`)
	}
	write(t, "stats.json", `{"cpu": {}}`)
	c := mustLoad(t, header+"npdPlugins: [B.json, '*.json', '*.none']", config.Flags{Config: "m.yaml"})
	var names []string
	for _, check := range c.Checks {
		names = append(names, check.Name+" of "+check.Monitor)
	}
	equal(t, []string{"b of B.json", "a of A.json", "c of C.json"}, names)
	equal(t, []string{"m.yaml:2: npdPlugins: stats.json names no plugin, so it is not a monitor that can run as checks"}, c.Warnings)
}
