package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/parse/textfile"
)

const maxSnapshot = 4 << 30

func newSnapshot() *cobra.Command {
	var f fleetFlags
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Write the fleet's Nodes and reports, to use with no cluster",
		Long: `Write each Node and its agents' reports to standard output as JSON, for
--snapshot. It has the Nodes' annotations, the machines' facts and what
their probes printed, so keep it as you would keep those.`,
		Example: `  muster snapshot >fleet.json
  muster plan --config muster.yaml --snapshot fleet.json --max-changed 5%`,
		Args: cobra.NoArgs,
	}
	f.bind(cmd)
	f.bindNamespace(cmd)
	bindChoice(cmd, "output", "o", "the output's format", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return f.withSnapshot(cmd, nil, func(snapshot fleet.Snapshot) error {
			if snapshot.Unread != nil {
				return snapshot.Unread
			}
			return snapshot.Write(cmd.OutOrStdout())
		})
	}
	return cmd
}

// bindSnapshot is bind for a command that reads a whole fleet, from a cluster or a file.
func (f *fleetFlags) bindSnapshot(cmd *cobra.Command) {
	f.bind(cmd)
	f.bindNamespace(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "read a `file` from muster snapshot, in place of a cluster")
}

// fromSnapshot returns what compute makes of the picked hosts, and their [fleet.Snapshot.Unread].
func fromSnapshot[T any](cmd *cobra.Command, f *fleetFlags, names []string, compute func(fleet.Snapshot) (T, error)) (result T, unread, err error) {
	err = f.withSnapshot(cmd, names, func(snapshot fleet.Snapshot) (err error) {
		unread = snapshot.Unread
		result, err = compute(snapshot)
		return err
	})
	return result, unread, err
}

// withSnapshot calls use with the picked hosts, from --snapshot or else from the
// cluster. It leaves [fleet.Snapshot.Unread] to use.
func (f *fleetFlags) withSnapshot(cmd *cobra.Command, names []string, use func(fleet.Snapshot) error) error {
	picked, err := f.selection(names)
	if err != nil {
		return err
	}
	if f.snapshot == "" {
		if cmd.Flags().Changed("snapshot") { // an unset variable must not mean the cluster
			return errors.New("--snapshot: the file's name is empty")
		}
		client, err := f.client()
		namespace := ""
		if err == nil && !f.onlyNodes {
			namespace, err = f.findNamespace(cmd, client)
		}
		if err != nil {
			return err
		}
		snapshot, err := fleet.TakeSnapshot(cmd.Context(), client, namespace, picked)
		if err != nil {
			return err
		}
		return use(snapshot)
	}
	return textfile.Stream(hostfs.OS, f.snapshot, maxSnapshot, func(text io.Reader, _ int64) error {
		snapshot, err := fleet.ReadSnapshot(text)
		if err == nil {
			snapshot, err = snapshot.Matching(picked)
		}
		if err != nil {
			return err
		}
		cmd.PrintErrf("The snapshot is %s old.\n", age(snapshot.Taken))
		return use(snapshot)
	})
}
