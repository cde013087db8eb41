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
		return f.withSnapshot(cmd, "", func(snapshot fleet.Snapshot) error { return snapshot.Write(cmd.OutOrStdout()) })
	}
	return cmd
}

// bindSnapshot is bind for a command that reads a whole fleet, from a cluster or a file.
func (f *fleetFlags) bindSnapshot(cmd *cobra.Command) (path *string) {
	f.bind(cmd)
	f.bindNamespace(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return cmd.Flags().String("snapshot", "", "read a `file` from muster snapshot, in place of a cluster")
}

// withSnapshot calls use with the picked hosts: those in the file at path or, if
// path is empty, in the cluster.
func (f *fleetFlags) withSnapshot(cmd *cobra.Command, path string, use func(fleet.Snapshot) error) error {
	return f.withPartialSnapshot(cmd, path, nil, func(snapshot fleet.Snapshot) error {
		if snapshot.Unread != nil {
			return snapshot.Unread
		}
		return use(snapshot)
	})
}

// withPartialSnapshot takes names too, and leaves [fleet.Snapshot.Unread] to use.
func (f *fleetFlags) withPartialSnapshot(cmd *cobra.Command, path string, names []string, use func(fleet.Snapshot) error) error {
	picked, err := f.selection(names)
	if err != nil {
		return err
	}
	if path == "" {
		if cmd.Flags().Changed("snapshot") { // an unset variable must not mean the cluster
			return errors.New("--snapshot: the file's name is empty")
		}
		client, namespace, err := f.connect(cmd)
		if err != nil {
			return err
		}
		snapshot, err := fleet.TakeSnapshot(cmd.Context(), client, namespace, picked)
		if err != nil {
			return err
		}
		return use(snapshot)
	}
	err = textfile.Stream(hostfs.OS, path, maxSnapshot, func(text io.Reader, _ int64) error {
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
	return err
}
