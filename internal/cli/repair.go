package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func newOut() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "out NODE... --reason TEXT",
		Short: "Take Nodes out of service, for repair",
		Long: `Taint Nodes with muster.internal/out:NoSchedule until "muster return". It needs no
agent, and evicts nothing. A Node that is out counts against no cap and raises no alert.`,
		Example: `  muster out gpu-07 --reason "ticket 4711"`,
	}
	f := bindOrder(cmd)
	f.bindReason(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if strings.TrimSpace(f.reason) == "" {
			return errors.New("give a --reason, for whoever finds the Node next")
		}
		p, err := f.pickForOrder(cmd, names)
		if err != nil {
			return err
		}
		writer := f.writer(cmd, p)
		results := writer.TakeOut(cmd.Context(), p.nodes, f.order(cmd, p))
		namespace, err := f.findNamespace(cmd, p.client)
		if err == nil {
			err = writer.FreeSlots(cmd.Context(), namespace, results)
		}
		if err != nil {
			warn(cmd, "slots stay taken until the agents free them: "+err.Error())
		}
		return report(cmd, results, p.unresolved, f.dryRun, f.output.json())
	}
	return cmd
}

func newReturn() *cobra.Command {
	var (
		wait, force bool
		timeout     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "return NODE...",
		Short: "Put Nodes back in service, if they pass their checks",
		Long: `End each Node's untils, and have its agent run the "run: onReturn" checks. If those
and all the others pass, it lifts "muster out" and the taints held for repeats.`,
		Example: `  muster return gpu-07 --wait --timeout 2h`,
	}
	f := bindOrder(cmd)
	cmd.Flags().BoolVar(&wait, "wait", false, "show progress until the end, and exit 2 unless every Node passed")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long; the return goes on (default: never)")
	cmd.Flags().BoolVar(&force, "force", false, "lift the taints now, with no proof")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if timeout < 0 || timeout > 0 && !wait {
			return errors.New("--timeout needs --wait, and cannot be negative")
		}
		p, err := f.pickForOrder(cmd, names)
		if err != nil {
			return err
		}
		ctx, order := cmd.Context(), f.order(cmd, p)
		watch := fleet.ReturnWatch{Writer: f.writer(cmd, p), OnProgress: func(node, what string) { printLines(cmd.ErrOrStderr(), node+": ", what) }}
		var reports fleet.Reports
		if order.Force = force; !force {
			if watch.Namespace, err = f.findNamespace(cmd, p.client); err != nil {
				return err
			}
			if reports, err = fleet.ReadReports(ctx, p.client, watch.Namespace, p.nodes); err != nil {
				return err
			}
		}
		results := watch.Return(ctx, p.nodes, order, reports)
		if !wait || f.dryRun {
			return report(cmd, results, p.unresolved, f.dryRun, f.output.json())
		}
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		watch.Await(ctx, results)
		if err := report(cmd, results, p.unresolved, false, f.output.json()); err != nil {
			return err
		}
		for _, r := range results {
			if r.Outcome == fleet.Returning || r.Outcome == fleet.NotReturned {
				return errNo
			}
		}
		return nil
	}
	return cmd
}
