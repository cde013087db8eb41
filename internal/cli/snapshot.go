package cli

import (
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/parse/textfile"
)

const maxSnapshot = 4 << 30

func newSnapshot() *cobra.Command {
	var f fleetFlags
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Write the fleet's Nodes and reports, to preview a config with no cluster",
		Long: `Write each Node and its agents' reports to standard output as JSON, for "muster
plan --snapshot". It has the Nodes' annotations, the machines' facts and what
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

// withSnapshot calls use with the picked hosts: those in the file at path or, if
// path is empty, in the cluster.
func (f *fleetFlags) withSnapshot(cmd *cobra.Command, path string, use func(fleet.Snapshot) error) error {
	if _, err := f.selection(nil); err != nil {
		return err
	}
	if path == "" {
		client, namespace, err := f.connect(cmd)
		if err != nil {
			return err
		}
		snapshot, err := fleet.TakeSnapshot(cmd.Context(), client, namespace, f.selector)
		if err != nil {
			return err
		}
		return use(snapshot)
	}
	selector, _ := labels.Parse(f.selector) // selection has checked it
	_, err := textfile.Stream(path, maxSnapshot, func(text io.Reader) error {
		snapshot, err := fleet.ReadSnapshot(text)
		if err != nil {
			return err
		}
		cmd.PrintErrf("The snapshot is %s old.\n", age(snapshot.Taken))
		return use(snapshot.Matching(selector))
	})
	return err
}
