package cli

import (
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
)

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
		hosts, err := f.readFleet(cmd)
		if err != nil {
			return err
		}
		return hosts.Write(cmd.OutOrStdout())
	}
	return cmd
}

// readFleet lists the picked Nodes and the reports side by side.
func (f *fleetFlags) readFleet(cmd *cobra.Command) (preview.Fleet, error) {
	selection, err := f.selection(nil)
	if err != nil {
		return preview.Fleet{}, err
	}
	client, namespace, err := f.connect(cmd)
	if err != nil {
		return preview.Fleet{}, err
	}
	var (
		nodes   []*corev1.Node
		reports fleet.Reports
	)
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() (err error) {
		nodes, err = fleet.Select(ctx, client, selection)
		return err
	})
	group.Go(func() (err error) {
		reports, err = fleet.ReadReports(ctx, client, namespace, nil)
		return err
	})
	return preview.Fleet{Taken: time.Now(), Hosts: func(yield func(preview.Host, error) bool) {
		for _, node := range nodes {
			if !yield(preview.Host{Node: node, Reports: reports.Of(node)}, nil) {
				return
			}
		}
	}}, group.Wait()
}
