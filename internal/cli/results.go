package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func bindDryRun(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "have the server check each write, and store none")
}

// report prints what happened to each Node, and returns the command's error.
func report(cmd *cobra.Command, results []fleet.Result, unresolved error, dryRun, asJSON bool) (err error) {
	colors := map[fleet.Outcome]color{fleet.Failed: red, fleet.Restored: red, fleet.Differs: red, fleet.NotReturned: red}
	errs, differs := []error{unresolved}, false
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
		if dryRun {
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
	if asJSON {
		err = printJSON(cmd, results)
	} else {
		err = printTable(cmd, rows)
	}
	if err := errors.Join(append(errs, err)...); err != nil || !differs {
		return err
	}
	return errNo
}
