package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/edits"
	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/internal/sleep"
)

func newRollout() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rollout",
		Short:   "See and steer how edits reach the Nodes",
		Example: "  muster rollout status",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRolloutStatus(), newRolloutPause(), newRolloutResume(), newRolloutApprove())
	return cmd
}

func newRolloutStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show which Nodes have each edit, and what the rest wait for",
		Long:    "Show which Nodes have each edit, and what the rest wait for. Exits 2 while any waits.",
		Example: "  muster rollout status --wait --timeout 1h",
		Args:    cobra.NoArgs,
	}
	var f fleetFlags
	f.bind(cmd)
	f.bindNamespace(cmd)
	bindOutput(cmd)
	wait := cmd.Flags().Bool("wait", false, "wait until no Node waits")
	timeout := cmd.Flags().Duration("timeout", 0, "with --wait, give up after this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := f.selection(nil); err != nil {
			return err
		}
		in, err := f.connect(cmd)
		if err != nil {
			return err
		}
		status, err := in.Status(cmd.Context(), f.selector)
		if err == nil && *wait {
			status, err = awaitRollout(cmd, in, f.selector, status, *timeout)
		}
		if err != nil {
			return err
		}
		return cmp.Or(show(cmd, status, printRollout), noIf(status.Waits() > 0))
	}
	return cmd
}

// awaitRollout says on stderr how it goes. It reads a large fleet less often.
func awaitRollout(cmd *cobra.Command, in edits.Install, selector string, status *edits.Status, timeout time.Duration) (*edits.Status, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(timeout, never))
	defer cancel()
	var (
		said string
		took time.Duration
	)
	for status.Waits() > 0 {
		if line := progressOf(status); line != said {
			said = line
			printLines(cmd.ErrOrStderr(), "", line)
		}
		if !sleep.For(ctx, max(500*time.Millisecond, 10*took)) {
			break
		}
		began := time.Now()
		next, err := in.Status(cmd.Context(), selector)
		if err != nil {
			return nil, err
		}
		status, took = next, time.Since(began)
	}
	return status, nil
}

func progressOf(status *edits.Status) string {
	var lines []string
	for _, e := range status.Edits {
		if len(e.Halts) > 0 {
			lines = append(lines, fmt.Sprintf("%s is halted: %s", rollout.EditName(e.ID), e.Halts[0]))
		} else if len(e.Waiting) > 0 {
			lines = append(lines, fmt.Sprintf("%s waits on %s, for %s", rollout.EditName(e.ID), countNodes(len(e.Waiting)), e.Reasons[0].For))
		}
	}
	return strings.Join(lines, "\n")
}

func printRollout(cmd *cobra.Command, status *edits.Status) error {
	out := cmd.OutOrStdout()
	if status.Pause != nil {
		printLines(out, "", "Paused "+status.Pause.String()+"; `muster rollout resume` ends that.")
	}
	if len(status.Edits) == 0 {
		fmt.Fprintln(out, "No Node has an edit, or waits with one.")
		return nil
	}
	rows := [][]cell{cells("EDIT", "LANDED", "SOAKING", "WAITING", "STATE")}
	for _, e := range status.Edits {
		row := cells(orDash(e.ID), strconv.Itoa(e.Landed), strconv.Itoa(len(e.Soaking)), strconv.Itoa(len(e.Waiting)))
		if e.ID == turns.HostEdit {
			row[1].text = "-"
		}
		rows = append(rows, append(row, stateOfEdit(e)))
	}
	if err := printTable(cmd, rows); err != nil {
		return err
	}
	for _, e := range status.Edits {
		if len(e.Halts)+len(e.Waiting)+len(e.Stale) > 0 {
			if err := printEdit(cmd, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func stateOfEdit(e *edits.Edit) cell {
	switch {
	case len(e.Halts) > 0:
		return cell{"halted", red}
	case len(e.Waiting) > 0 && e.Reasons[0].For != rollout.ItsTurn:
		return cell{"awaiting-" + string(e.Reasons[0].For), yellow}
	case len(e.Waiting)+len(e.Soaking) > 0:
		return cell{text: "rolling"}
	}
	return cell{text: "landed"}
}

func printEdit(cmd *cobra.Command, e *edits.Edit) error {
	const haltsShown, changesShown = 3, 20
	out := cmd.OutOrStdout()
	name := rollout.EditName(e.ID)
	fmt.Fprintln(out)
	printLines(out, "", strings.ToUpper(name[:1])+name[1:])
	for _, halt := range e.Halts[:min(len(e.Halts), haltsShown)] {
		printLines(out, "  ", "Halted: "+halt.String())
	}
	if more := len(e.Halts) - haltsShown; more > 0 {
		fmt.Fprintf(out, "  Halted for %d more causes; -o json has them all\n", more)
	}
	for _, r := range e.Reasons {
		printLines(out, "  ", fmt.Sprintf("Waiting on %s: %s", fleet.SomeNames(r.Nodes), r.Message))
	}
	if len(e.Stale) > 0 {
		printLines(out, "  ", "Not counted, with no agent running: "+fleet.SomeNames(e.Stale))
	}
	for _, t := range e.Trials {
		printLines(out, "  ", describeTrial(t))
	}
	if len(e.Changes) == 0 {
		return nil
	}
	fmt.Fprintln(out)
	if err := printGroups(cmd, e.Changes[:min(len(e.Changes), changesShown)]); err != nil {
		return err
	}
	if more := len(e.Changes) - changesShown; more > 0 {
		fmt.Fprintf(out, "and %d more changes\n", more)
	}
	return nil
}

func describeTrial(t *edits.Trial) string {
	text := fmt.Sprintf("On trial: check %s fails on %s", t.Check, countNodes(len(t.Failing)))
	if len(t.Failing) > 0 {
		text += " (" + fleet.SomeNames(t.Failing) + ")"
	}
	text += fmt.Sprintf(", passes on %d", t.Passing)
	if len(t.Unknown) > 0 {
		text += fmt.Sprintf(", is unknown on %d", len(t.Unknown))
	}
	if t.Undecided > 0 {
		text += fmt.Sprintf(", is undecided on %d", t.Undecided)
	}
	if output, _, _ := strings.Cut(t.Output, "\n"); output != "" {
		text += ": " + output
	}
	return text
}

func newRolloutPause() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause",
		Short:   "Stop all turns, also on Nodes that join later",
		Long:    "Stop all turns, also on Nodes that join later. Checks, harmless edits and reverts go on.",
		Example: `  muster rollout pause --reason "r7 looks wrong"`,
		Args:    cobra.NoArgs,
	}
	var f orderFlags
	f.clusterFlags.bind(cmd)
	f.bindNamespace(cmd)
	f.bindReason(cmd)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.checkReason(); err != nil {
			return err
		}
		in, err := f.connect(cmd)
		if err != nil {
			return err
		}
		order := f.order(cmd, in.Client)
		if err := in.Pause(cmd.Context(), order); err != nil {
			return err
		}
		if wantsJSON(cmd) {
			return printJSON(cmd, order)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Paused: no Node takes a turn until `muster rollout resume`.")
		return nil
	}
	return cmd
}

func newRolloutResume() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume",
		Short:   "Go on after a pause or a halt",
		Long:    "Go on after a pause or a halt. A check that halted an edit no longer halts it on any Node.",
		Example: "  muster rollout resume",
		Args:    cobra.NoArgs,
	}
	var f clusterFlags
	f.bind(cmd)
	f.bindNamespace(cmd)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := f.connect(cmd)
		if err != nil {
			return err
		}
		resumed, err := in.Resume(cmd.Context())
		switch {
		case err != nil:
			return err
		case wantsJSON(cmd):
			return printJSON(cmd, resumed)
		case resumed.Pause != nil:
			fmt.Fprintln(cmd.OutOrStdout(), "The pause has ended.")
		case len(resumed.Halts) == 0:
			fmt.Fprintln(cmd.OutOrStdout(), "Nothing was paused or halted.")
		}
		for _, halt := range resumed.Halts {
			printLines(cmd.OutOrStdout(), "", fmt.Sprintf("Resumed %s, although %s.", rollout.EditName(halt.Edit), halt.What()))
		}
		return nil
	}
	return cmd
}

func newRolloutApprove() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approve [NODE...]",
		Short:   "Approve the edits that Nodes are waiting with",
		Long:    "Approve the edits that these Nodes, or all, are waiting with, and no later one. Exits 2 if none waits.",
		Example: "  muster rollout approve\n  muster rollout approve gpu-07 --now",
	}
	var f fleetFlags
	f.bind(cmd)
	f.bindNamespace(cmd)
	bindOutput(cmd)
	now := cmd.Flags().Bool("now", false, "land them at once, with no turns, trials or soaks")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		p, err := f.pick(cmd, names)
		if err = cmp.Or(err, p.unresolved); err != nil {
			return err
		}
		in := edits.Install{Client: p.client}
		if in.Namespace, err = f.findNamespace(cmd, p.client); err != nil {
			return err
		}
		order := new(orderFlags).order(cmd, p.client)
		approval := turns.Approval{By: order.By, At: order.At, Now: *now}
		approved, err := in.Approve(cmd.Context(), p.nodes, len(names) == 0 && strings.TrimSpace(f.selector) == "", approval)
		switch {
		case err != nil:
		case wantsJSON(cmd):
			err = printJSON(cmd, approved)
		case len(approved) == 0:
			fmt.Fprintln(cmd.OutOrStdout(), "No edit is waiting, so nothing was approved.")
		default:
			for _, a := range approved {
				printLines(cmd.OutOrStdout(), "", fmt.Sprintf("Approved %s on %s.", rollout.EditName(a.Edit), fleet.SomeNames(a.Nodes)))
			}
		}
		return cmp.Or(err, noIf(len(approved) == 0))
	}
	return cmd
}
