package configfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

// helperAdvice is for a plugin that calls one of the programs that come with
// node-problem-detector. It gives the check that does the same without it.
func helperAdvice(c config.Check) string {
	plugin, ok := c.Probe.(probe.Plugin)
	if !ok {
		return ""
	}
	program, flags := filepath.Base(plugin.Command[0]), helperFlags(plugin.Command[1:])
	var fields, caveat string
	switch program {
	case "log-counter":
		fields = logCounterCheck(flags)
	case "health-checker":
		fields, caveat = healthCheckerCheck(flags)
	default:
		return ""
	}
	// An ordinary condition is True for health, so it is named after the healthy reason.
	if isReason(c.PassReason) && isReason(c.Reason) {
		fields += fmt.Sprintf(", condition: %s, reason: %s", c.PassReason, c.Reason)
	}
	return fmt.Sprintf("%s runs node-problem-detector's %s, which muster does not include; this check does the job%s: {name: %s, %s}",
		c.Reason, program, caveat, c.Name, fields)
}

// helperFlags reads --name=value and --name value.
func helperFlags(args []string) map[string]string {
	flags := map[string]string{}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		flags[name] = value
	}
	return flags
}

func logCounterCheck(flags map[string]string) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	fields := fmt.Sprintf("pattern: %s, count: %s", quote(flags["pattern"]), cmp.Or(flags["count"], "1"))
	if lookback := flags["lookback"]; lookback != "" {
		fields += ", within: " + lookback
	}
	if delay, _ := time.ParseDuration(flags["delay"]); delay > 0 {
		fields += ", delay: " + flags["delay"]
	}
	if revert := flags["revert-pattern"]; revert != "" {
		fields += ", unlessAfter: " + quote(revert)
	}
	if source := flags["journald-source"]; source != "kernel" {
		return fmt.Sprintf("journal: {identifier: %s, %s}", quote(source), fields)
	}
	return "kernelLog: {" + fields + "}"
}

func healthCheckerCheck(flags map[string]string) (fields, caveat string) {
	if flags["enable-repair"] != "false" {
		caveat = ", but restarts nothing"
	}
	switch flags["component"] {
	case "kube-proxy":
		return "http: 'http://127.0.0.1:10256/healthz'", caveat
	case "cri":
		return "exec: [crictl, pods, --latest], onHost: true, timeout: 10s", caveat
	case "docker":
		return "exec: [docker, ps], onHost: true, timeout: 10s", caveat
	}
	return "http: 'http://127.0.0.1:10248/healthz'", caveat
}
