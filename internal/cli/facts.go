package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/pkg/plan"
)

func newFacts() *cobra.Command {
	var f nodeFlags
	cmd := &cobra.Command{
		Use:   "facts",
		Short: "Show this machine's facts",
		Long: `Show the facts that rules can use, and what a value becomes in a label where
that differs. With a config it adds the inventory row, attributes and feature files.`,
		Example: `  muster facts
  muster facts --config muster.yaml -o json`,
		Args: cobra.NoArgs,
	}
	f.bindSources(cmd)
	output := bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts, err := f.open(cmd.Context(), cmd)
		if err != nil {
			return err
		}
		opts.Sources.ReadAll(cmd.Context())
		snapshot := opts.Sources.Snapshot()
		warnOfSources(cmd, snapshot)
		values := map[string]string{}
		for _, source := range snapshot.Facts {
			for name := range source.Facts {
				values[name] = snapshot.Facts.Value(name)
			}
		}
		if output.json() {
			err = printJSON(cmd, values)
		} else {
			err = printFacts(cmd, values)
		}
		if err != nil {
			return err
		}
		return snapshot.Invalid()
	}
	return cmd
}

func printFacts(cmd *cobra.Command, values map[string]string) error {
	rows := [][]cell{cells("FACT", "VALUE", "IN A LABEL")}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		row := cells(name, values[name])
		if safe := plan.LabelSafe(values[name]); safe != values[name] {
			row = append(row, cell{text: "→ " + safe})
		}
		rows = append(rows, row)
	}
	return printTable(cmd, rows)
}
