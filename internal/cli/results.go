package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func bindDryRun(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "have the server check each write, and store none")
}

// writeFlags belong to the commands that change Nodes.
type writeFlags struct {
	fleetFlags
	dryRun bool
}

func (f *writeFlags) bind(cmd *cobra.Command) {
	f.writes = true
	f.fleetFlags.bind(cmd)
	bindDryRun(cmd, &f.dryRun)
	bindOutput(cmd)
}

func (f *writeFlags) writer(cmd *cobra.Command, p picked) fleet.Writer {
	return fleet.Writer{Client: p.client, DryRun: f.dryRun, OnDone: progress(cmd, len(p.nodes))}
}

// report prints what happened to each Node, and returns the command's error.
func (f *writeFlags) report(cmd *cobra.Command, p picked, results []fleet.Result) error {
	colors := map[fleet.Outcome]color{fleet.Failed: red, fleet.Restored: red, fleet.Differs: red, fleet.NotReturned: red}
	errs, differs := []error{p.unresolved}, false
	rows := [][]cell{cells("NODE", "RESULT", "CHANGES")}
	for _, r := range results {
		var lines []string
		for _, c := range r.Changes {
			lines = append(lines, c.String())
		}
		for _, slot := range r.Slots {
			lines = append(lines, "- slot  "+slot)
		}
		if r.Why != "" {
			lines = append(lines, r.Why)
		}
		row := []cell{{text: r.Node}, {string(r.Outcome), colors[r.Outcome]}}
		if f.dryRun {
			row[1].text += " (dry run)"
		}
		if len(lines) == 0 {
			rows = append(rows, row)
		}
		for _, line := range lines {
			rows, row = append(rows, append(row, cell{text: line})), cells("", "")
		}
		for _, warning := range r.Warnings {
			warn(cmd, r.Node+": "+warning)
		}
		if differs = differs || r.Outcome == fleet.Differs; r.Error != "" {
			errs = append(errs, fmt.Errorf("%s: %s", r.Node, r.Error))
		}
	}
	errs = append(errs, showTable(cmd, results, rows))
	return cmp.Or(errors.Join(errs...), noIf(differs))
}
