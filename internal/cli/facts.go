package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/pkg/plan"
)

func newFacts() *cobra.Command {
	var (
		f       nodeFlags
		cluster fleetFlags
	)
	cmd := &cobra.Command{
		Use:   "facts [NAME...]",
		Short: "Show this machine's facts, or count a fleet's",
		Long: `Show the facts that rules can use, and what a value becomes in a label where
that differs. With a config it adds the inventory row, attributes and feature files.
With --all, -l or --snapshot it counts the Nodes that have each value. NAME may be a glob.`,
		Example: `  muster facts
  muster facts --config muster.yaml -o json
  muster facts --all kernel-version.full`,
	}
	f.bindSources(cmd)
	cluster.bindSnapshot(cmd)
	cmd.Flags().BoolVar(&cluster.all, "all", false, "count every Node's facts")
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if cluster.all || cmd.Flags().Changed("selector") || cmd.Flags().Changed("snapshot") {
			if flag := firstChanged(cmd, "config", "hostname-override", "host-root", "attributes", "attribute-prefix"); flag != "" {
				return fmt.Errorf("--%s is for this machine's facts; a fleet's are as its agents report them", flag)
			}
			return cluster.countFacts(cmd, names)
		}
		if len(names) > 0 || firstChanged(cmd, "kubeconfig", "context", "namespace") != "" {
			return errors.New("NAME and the cluster's flags are for a fleet's facts; give --all, -l or --snapshot")
		}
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
		return cmp.Or(show(cmd, values, printFacts), snapshot.Invalid())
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

// countFacts is `facts` for a fleet.
func (f *fleetFlags) countFacts(cmd *cobra.Command, names []string) error {
	for _, name := range names {
		if err := fleet.CheckReported(name); err != nil {
			return err
		}
	}
	spreads, unread, err := fromSnapshot(cmd, f, nil, func(s fleet.Snapshot) ([]fleet.Spread, error) { return s.Facts(names) })
	if err := cmp.Or(unread, err); err != nil {
		return err
	}
	rows := [][]cell{cells("FACT", "VALUE", "NODES", "SUCH AS")}
	for _, spread := range spreads {
		rows = append(rows, spreadRows(spread, len(names) > 0)...)
	}
	return showTable(cmd, spreads, fitTable(rows, screenWidth(cmd)))
}

// spreadRows has only the commonest values, unless the fact was asked for by name.
func spreadRows(s fleet.Spread, named bool) (rows [][]cell) {
	const most = 5
	values := s.Values
	if !named && len(values) > most {
		values = values[:most-1]
	}
	for _, v := range values {
		rows = append(rows, cells(s.Fact, orNone(v.Value), strconv.Itoa(v.Count), strings.Join(v.Examples, ",")))
	}
	if rest := s.Values[len(values):]; len(rest) > 0 {
		nodes := 0
		for _, v := range rest {
			nodes += v.Count
		}
		rows = append(rows, cells(s.Fact, fmt.Sprintf("(%d more values)", len(rest)), strconv.Itoa(nodes), ""))
	}
	if s.Unknown > 0 && (named || len(values) > 1) {
		rows = append(rows, []cell{{text: s.Fact}, {"(unknown)", yellow}, {text: strconv.Itoa(s.Unknown)}, {}})
	}
	return rows
}
