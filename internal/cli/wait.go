package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/suggest"
)

func newWait() *cobra.Command {
	var (
		address string
		timeout time.Duration
		gates   bool
	)
	cmd := &cobra.Command{
		Use:   "wait [CHECK...]",
		Short: "Block until checks pass",
		Long: `Block until the named checks, or all, pass in the running agent. It needs no API
server and no Node, and waits for the agent to start. It exits 2 on a timeout.`,
		Example: `  muster wait storage dns --timeout 5m
  muster wait --gates`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	bindAddress(cmd, &address)
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	cmd.Flags().BoolVar(&gates, "gates", false, "wait only for gates to open; a check that has failed since does not count")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if timeout < 0 {
			return fmt.Errorf("--timeout: %v is negative", timeout)
		}
		if err := checkAddress(address); err != nil {
			return err
		}
		ctx := cmd.Context()
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		var waitingFor, told string
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; {
			if status, err := agent.Ask(ctx, address); err == nil {
				if waitingFor, err = pending(status.Checks, names, gates); err != nil || waitingFor == "" {
					return err
				}
			} else if ctx.Err() == nil || waitingFor == "" {
				waitingFor = "the agent: " + err.Error()
			}
			if what, _, _ := strings.Cut(waitingFor, ":"); what != told {
				told = what
				printLines(cmd.ErrOrStderr(), "waiting for ", waitingFor)
			}
			select {
			case <-ctx.Done():
			case <-tick:
			}
		}
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		printLines(cmd.ErrOrStderr(), "timed out waiting for ", waitingFor)
		return errNo
	}
	return cmd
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
