package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
		results := writer.TakeOut(cmd.Context(), p.nodes, f.order(cmd, p.client))
		if writer.Namespace, err = f.findNamespace(cmd, p.client); err == nil {
			err = writer.FreeSlots(cmd.Context(), results)
		}
		if err != nil {
			warn(cmd, "slots stay taken until the agents free them: "+err.Error())
		}
		return f.report(cmd, p, results)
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
		ctx, order, writer := cmd.Context(), f.order(cmd, p.client), f.writer(cmd, p)
		var reports fleet.Reports
		if order.Force = force; !force {
			if writer.Namespace, err = f.findNamespace(cmd, p.client); err != nil {
				return err
			}
			if reports, err = fleet.ReadReports(ctx, p.client, writer.Namespace, p.nodes); err != nil {
				return err
			}
		}
		results := writer.Return(ctx, p.nodes, order, reports)
		if !wait || f.dryRun {
			return f.report(cmd, p, results)
		}
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, never))
		defer cancel()
		writer.AwaitReturns(ctx, results, func(node, what string) { printLines(cmd.ErrOrStderr(), node+": ", what) })
		stillOut := func(r fleet.Result) bool { return r.Outcome == fleet.Returning || r.Outcome == fleet.NotReturned }
		return cmp.Or(f.report(cmd, p, results), noIf(slices.ContainsFunc(results, stillOut)))
	}
	return cmd
}
