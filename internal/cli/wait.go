package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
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
		ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(timeout, never))
		defer cancel()
		waitingFor, err := agent.Await(ctx, address, names, gates, func(what string) { printLines(cmd.ErrOrStderr(), "waiting for ", what) })
		if err != nil || waitingFor == "" {
			return err
		}
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		printLines(cmd.ErrOrStderr(), "timed out waiting for ", waitingFor)
		return errNo
	}
	return cmd
}
