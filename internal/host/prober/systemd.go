package prober

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/model/probe"
)

type systemdProber probe.Systemd

func (p systemdProber) Run(ctx context.Context, host Host) probe.Outcome {
	stdout, stderr := head{limit: 64 << 10}, head{limit: probe.MaxMessage}
	args := append([]string{"systemctl", "show", "--property=LoadState,ActiveState,SubState", "--"}, p.Units...)
	c := command{args: args, host: host, stdout: &stdout, stderr: &stderr}
	if err := c.run(ctx); err != nil {
		return probe.Outcome{State: probe.Unknown, Message: "ask systemd: " + cmp.Or(stderr.String(), err.Error())}
	}
	answers := strings.Split(stdout.String(), "\n\n")
	if len(answers) != len(p.Units) || !strings.Contains(answers[0], "ActiveState=") {
		return probe.Outcome{State: probe.Unknown, Message: "ask systemd: " + cmp.Or(stderr.String(), "it did not answer for each unit")}
	}
	var faults []string
	for i, answer := range answers {
		if fault := unitFault(answer); fault != "" {
			faults = append(faults, p.Units[i]+" "+fault)
		}
	}
	if len(faults) > 0 {
		return probe.Outcome{State: probe.Failing, Message: strings.Join(faults, "; ")}
	}
	return probe.Outcome{State: probe.Passing, Message: "active: " + strings.Join(p.Units, ", ")}
}

// unitFault says what is wrong with a unit that has these properties, if anything.
func unitFault(answer string) string {
	properties := map[string]string{}
	for line := range strings.SplitSeq(answer, "\n") {
		name, value, _ := strings.Cut(line, "=")
		properties[name] = value
	}
	switch state := properties["ActiveState"]; {
	case state == "active" || state == "reloading" || state == "refreshing":
		return ""
	case properties["LoadState"] == "not-found":
		return "is not installed"
	case state == properties["SubState"]:
		return "is " + state
	default:
		return fmt.Sprintf("is %s (%s)", state, properties["SubState"])
	}
}
