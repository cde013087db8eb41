package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func newOutliers() *cobra.Command {
	var f fleetFlags
	var by string
	cmd := &cobra.Command{
		Use:   "outliers",
		Short: "Find machines that differ from their likes",
		Long: `Group machines by model and instance type, and name each whose facts differ from
most of its group's. It writes nothing, and exits 2 if there are any.`,
		Example: `  muster outliers -l pool=gpu
  muster outliers --by example.com/sku`,
		Args: cobra.NoArgs,
	}
	f.bindSnapshot(cmd)
	bindBy(cmd, &by, "group by this `label` instead")
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result, unread, err := fromSnapshot(cmd, &f, nil, func(s fleet.Snapshot) (fleet.Comparison, error) { return s.Outliers(by) })
		if err := cmp.Or(unread, err); err != nil {
			return err
		}
		return cmp.Or(show(cmd, result, printComparison), noIf(len(result.Outliers) > 0))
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
