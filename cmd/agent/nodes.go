package main

import (
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/fleet"
)

func newNodes() *cobra.Command {
	var (
		f                 fleetFlags
		namespace, prefix string
	)
	cmd := &cobra.Command{
		Use:   "nodes [NODE...]",
		Short: "List Nodes with their taints, failing checks, gates and slots",
		Long:  `List Nodes with who reports Ready, and their taints, failing checks, closed gates and budget slots.`,
		Example: `  muster nodes
  muster nodes -l topology.kubernetes.io/zone=a -o wide`,
	}
	f.bind(cmd)
	bindNamespace(cmd, &namespace)
	cmd.Flags().StringVar(&prefix, "attribute-prefix", config.DefaultAttributePrefix, "the `prefix` of attribute labels")
	output := bindOutput(cmd, "wide")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		p, err := f.pick(cmd, names)
		if err != nil {
			return err
		}
		slots, slotsErr := fleet.Slots(cmd.Context(), p.client, namespace)
		summaries := make([]fleet.Summary, len(p.nodes))
		for i, node := range p.nodes {
			if summaries[i] = fleet.Summarize(node, slots, prefix); summaries[i].RecordError != "" {
				warn(cmd, node.Name+": "+summaries[i].RecordError)
			}
		}
		switch {
		case output.json():
			err = printJSON(cmd, summaries)
		case len(summaries) == 0:
			cmd.PrintErrln("No Node matches.")
		default:
			err = printTable(cmd, nodeRows(summaries, output.value == "wide"))
		}
		return errors.Join(err, p.unresolved, slotsErr)
	}
	return cmd
}

func nodeRows(summaries []fleet.Summary, wide bool) [][]cell {
	rows := [][]cell{cells("NAME", "HOSTNAME", "READY", "BY", "OS", "TAINTS", "FAILING", "GATES", "SLOTS", "ATTRIBUTES")}
	for _, s := range summaries {
		ready := cell{s.Ready, red}
		if s.Ready == string(corev1.ConditionTrue) {
			ready.color = green
		}
		failing, slots := slices.Clone(s.Failing), listCell(s.Slots, plain)
		for i, name := range failing {
			if slices.Contains(s.Waiting, name) {
				failing[i] += "(waiting)"
			}
		}
		if s.Slots == nil {
			slots.text = "?"
		}
		var attributes []string
		for _, name := range slices.Sorted(maps.Keys(s.Attributes)) {
			attributes = append(attributes, name+"="+s.Attributes[name])
		}
		rows = append(rows, []cell{
			{text: s.Name}, {text: s.Hostname}, ready, {text: orDash(s.Reporter)}, {text: orDash(s.OS)},
			listCell(s.Taints, plain), listCell(failing, red), listCell(s.ClosedGates, yellow), slots, listCell(attributes, plain),
		})
	}
	for i, row := range rows {
		if !wide {
			rows[i] = row[:len(row)-1]
		}
	}
	return rows
}
