package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func newTaint() *cobra.Command {
	return newEdit(fleet.ParseTaints, "key=value:Effect", &cobra.Command{
		Use:   "taint NODE... SPEC...",
		Short: "Add and remove taints, without losing anyone else's",
		Long: `Add and remove taints in kubectl's grammar: key=value:Effect or key:Effect adds,
and key:Effect- or key- removes. Concurrent calls never lose a taint.`,
		Example: `  muster taint n1 n2 dedicated=db:NoSchedule
  muster taint -l rack=r12 maintenance-
  muster taint --all --verify maintenance-`,
	})
}

func newLabel() *cobra.Command {
	return newEdit(fleet.ParseLabels, "key=value", &cobra.Command{
		Use:   "label NODE... SPEC...",
		Short: "Set and remove labels",
		Long:  `Set and remove labels in kubectl's grammar: key=value sets, and key- removes.`,
		Example: `  muster label n1 n2 tier=gold
  muster label -l rack=r12 --overwrite tier=silver old-`,
	})
}

func newEdit(parse func([]string) (fleet.Edit, error), form string, cmd *cobra.Command) *cobra.Command {
	var f writeFlags
	var overwrite, verify bool
	f.bind(cmd)
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "allow changing a value")
	cmd.Flags().BoolVar(&verify, "verify", false, "write nothing, and exit 2 unless every Node already matches")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// No Node's name looks like this.
		first := slices.IndexFunc(args, func(arg string) bool { return strings.ContainsAny(arg, "=:") || strings.HasSuffix(arg, "-") })
		if first < 0 {
			return fmt.Errorf("no %s is given: write %s to set one, or key- to remove one", cmd.Name(), form)
		}
		edit, err := parse(args[first:])
		if err != nil {
			return err
		}
		names := args[:first]
		// kubectl's habit. A Node of that very name is node/node.
		if len(names) > 0 && (names[0] == "node" || names[0] == "nodes") {
			names = names[1:]
		}
		p, err := f.pick(cmd, names)
		if err != nil {
			return err
		}
		if verify {
			f.dryRun = false // there is no write to try
			return f.report(cmd, p, edit.Verify(p.nodes))
		}
		return f.report(cmd, p, f.writer(cmd, p).Edit(cmd.Context(), p.nodes, edit, overwrite))
	}
	return cmd
}
