package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/sleep"
)

// Await asks the agent at address until the named checks, or all, have passed.
// With gates, an open gate is enough. onWait hears of each change in what is
// awaited. If ctx ends first, Await returns what it was still waiting for.
func Await(ctx context.Context, address string, names []string, gates bool, onWait func(string)) (waitingFor string, err error) {
	var told string
	for {
		if status, err := Ask(ctx, address); err == nil {
			if waitingFor, err = pending(status.Checks, names, gates); err != nil || waitingFor == "" {
				return "", err
			}
		} else if ctx.Err() == nil || waitingFor == "" {
			waitingFor = "the agent: " + err.Error()
		}
		if what, _, _ := strings.Cut(waitingFor, ":"); what != told {
			told = what
			onWait(waitingFor)
		}
		if !sleep.For(ctx, 200*time.Millisecond) {
			return waitingFor, nil
		}
	}
}

// pending describes the checks that are still awaited, or is empty.
func pending(checks []health.Status, names []string, gates bool) (string, error) {
	var known, awaited, outputs []string
	for _, c := range checks {
		if gates && c.Gate == "" && c.State != health.NotApplicable {
			continue
		}
		known = append(known, c.Name)
		if c.Passed(gates) || len(names) > 0 && !slices.Contains(names, c.Name) {
			continue
		}
		output, _, _ := strings.Cut(c.Message, "\n")
		awaited, outputs = append(awaited, c.Name), append(outputs, strings.TrimSuffix(string(c.State)+", "+output, ", "))
	}
	kind := "check"
	if gates {
		kind = "gate"
	}
	for _, name := range names {
		if len(known) == 0 {
			return "", fmt.Errorf("the agent has no %s %q to wait for", kind, name)
		} else if !slices.Contains(known, name) {
			return "", fmt.Errorf("the agent has no %s %q to wait for; %s", kind, name, suggest.Hint(name, known))
		}
	}
	if len(awaited) == 0 {
		return "", nil
	}
	return strings.Join(awaited, ", ") + ": " + strings.Join(outputs, "; "), nil
}
