package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/enroll"
)

func newRetire() *cobra.Command {
	var f hostsFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "retire NODE...",
		Short: "Remove a host for good",
		Long: `Revoke a host's credentials, wait until they have stopped working, and delete its
Node with its budget slots and reports. Its agent may still be running. If the
host has a kubelet, drain the Node first.`,
		Example: `  muster retire db-07 --dry-run
  muster retire web-01 web-02`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.bind(cmd)
	bindDryRun(cmd, &dryRun)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var hosts []string
		for _, arg := range args {
			host, err := parseHost(arg)
			if err != nil {
				return err
			}
			hosts = append(hosts, host)
		}
		slices.Sort(hosts)
		admin, err := f.admin(cmd)
		if err != nil {
			return err
		}
		return printRetired(cmd, admin.Retire(cmd.Context(), slices.Compact(hosts), dryRun), dryRun)
	}
	return cmd
}

func printRetired(cmd *cobra.Command, results []enroll.Retired, dryRun bool) error {
	var errs []error
	rows := [][]cell{cells("HOST", "RESULT", "REMOVED")}
	for _, r := range results {
		var removed []string
		if r.Revoked {
			removed = append(removed, "credentials")
		}
		if r.NodeDeleted {
			removed = append(removed, "Node")
		}
		for _, slot := range r.Slots {
			removed = append(removed, "slot "+slot)
		}
		result := cell{text: "retired"}
		switch {
		case r.Error != "":
			result = cell{"failed", red}
			errs = append(errs, fmt.Errorf("%s: %s", r.Host, r.Error))
		case len(removed) == 0:
			result = cell{"not found", yellow}
		case dryRun:
			result.text += " (dry run)"
		}
		if r.Warning != "" {
			warn(cmd, r.Host+": "+r.Warning)
		}
		rows = append(rows, []cell{{text: r.Host}, result, {text: orDash(strings.Join(removed, ", "))}})
	}
	return errors.Join(append(errs, showTable(cmd, results, rows))...)
}
