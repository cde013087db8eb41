package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/parse/configfile"
)

func newCleanup() *cobra.Command {
	var f writeFlags
	var cleanup fleet.Cleanup
	cmd := &cobra.Command{
		Use:   "cleanup NODE...",
		Short: "Remove what muster owns, and nothing else",
		Long: `Remove the keys that muster owns, its ownership record, its budget slots and its report.
Stop the agent first: a running one puts its keys back, and cleanup then fails.`,
		Example: `  muster cleanup n1 --dry-run
  muster cleanup --all --instance host
  muster cleanup -l rack=r12 --keep`,
	}
	f.bind(cmd)
	bindInstance(cmd, &cleanup.Instance)
	f.bindNamespace(cmd)
	cmd.Flags().BoolVar(&cleanup.Keep, "keep", false, "leave the keys, and only give up owning them")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := configfile.ValidateInstance(cleanup.Instance); err != nil {
			return fmt.Errorf("--instance: %w", err)
		}
		p, err := f.pick(cmd, names)
		if err != nil {
			return err
		}
		writer := f.writer(cmd, p)
		if writer.Namespace, err = f.findNamespace(cmd, p.client); err != nil {
			return err
		}
		return f.report(cmd, p, writer.Clean(cmd.Context(), p.nodes, cleanup))
	}
	return cmd
}
