package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func newOutliers() *cobra.Command {
	var (
		f  fleetFlags
		by labelFlag
	)
	cmd := &cobra.Command{
		Use:   "outliers",
		Short: "Find machines that differ from their likes",
		Long: `Group machines by model and instance type, and name each whose facts differ from
most of its group's. It writes nothing, and exits 2 if there are any.`,
		Example: `  muster outliers -l pool=gpu
  muster outliers --by example.com/sku`,
		Args: cobra.NoArgs,
	}
	snapshot := f.bindSnapshot(cmd)
	cmd.Flags().Var(&by, "by", "group by this label instead")
	output := bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var result fleet.Comparison
		err := f.withSnapshot(cmd, *snapshot, func(s fleet.Snapshot) (err error) {
			result, err = s.Outliers(string(by))
			return err
		})
		if err != nil {
			return err
		}
		if output.json() {
			err = printJSON(cmd, result)
		} else {
			err = printComparison(cmd, result)
		}
		if err == nil && len(result.Outliers) > 0 {
			return errNo
		}
		return err
	}
	return cmd
}

func printComparison(cmd *cobra.Command, c fleet.Comparison) error {
	var rows [][]cell
	differing := map[string]bool{}
	for _, o := range c.Outliers {
		differing[o.Node] = true
		rows = append(rows, []cell{{text: o.Node}, {text: o.Fact}, {orNone(o.Value), red}, {text: fmt.Sprintf("(%d others: %s)", o.Others, orNone(o.Usual))}})
	}
	if err := printTable(cmd, mergeAlike(rows, 4)); err != nil {
		return err
	}
	for _, s := range c.Splits {
		state := "is split"
		if s.Upgrade {
			state = "is mid-upgrade"
		}
		var sides []string
		for _, v := range s.Values {
			side := fmt.Sprintf("%d have %s", v.Count, orNone(v.Value))
			if len(v.Examples) == v.Count {
				side += " (" + strings.Join(v.Examples, ", ") + ")"
			}
			sides = append(sides, side)
		}
		printLines(cmd.OutOrStdout(), "", fmt.Sprintf("%s: %s %s: %s.", s.Group, s.Fact, state, strings.Join(sides, ", ")))
	}
	cmd.PrintErrf("Outliers: %d of %s.", len(differing), countNodes(c.Compared))
	if c.Alone+c.Unreported > 0 {
		cmd.PrintErrf(" Not compared: %d with too few likes, %d with no report.", c.Alone, c.Unreported)
	}
	cmd.PrintErrln()
	return nil
}

func orNone(value string) string { return cmp.Or(value, "none") }
