package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/model/config"
)

func newNodes() *cobra.Command {
	var (
		f               fleetFlags
		prefix, failing string
	)
	cmd := &cobra.Command{
		Use:   "nodes [NODE...]",
		Short: "List Nodes with their taints, failing checks, gates, slots and agents",
		Long: `List Nodes with who reports Ready, their taints, failing checks, closed gates and
budget slots, and how their agents are. An agent is stale when it has not
reported for 11 minutes. -o wide adds its version, hashes and last report.`,
		Example: `  muster nodes
  muster nodes --failing disk
  muster nodes -l topology.kubernetes.io/zone=a -o wide`,
	}
	f.bind(cmd)
	f.bindNamespace(cmd)
	cmd.Flags().StringVar(&prefix, "attribute-prefix", config.DefaultAttributePrefix, "the `prefix` of attribute labels")
	cmd.Flags().StringVar(&failing, "failing", "", "list only the Nodes where this `check` is failing")
	output := bindOutput(cmd, "wide")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		p, err := f.pick(cmd, names)
		if err != nil {
			return err
		}
		namespace, err := f.findNamespace(cmd, p.client)
		if err != nil {
			return err
		}
		slots, slotsErr := fleet.Slots(cmd.Context(), p.client, namespace)
		reports, reportsErr := fleet.ReadReports(cmd.Context(), p.client, namespace, p.nodes)
		filtered := cmd.Flags().Changed("failing")
		summaries := []fleet.Summary{}
		for _, node := range p.nodes {
			s := fleet.Summarize(node, slots, reports, prefix, time.Now())
			for _, problem := range append(s.Ignored, s.RecordError) {
				printLines(cmd.ErrOrStderr(), "warning: "+node.Name+": ", problem)
			}
			if !filtered || slices.Contains(s.Failing, failing) {
				summaries = append(summaries, s)
			}
		}
		// A misspelt name must not read as good news.
		if err := reports.KnownCheck(p.nodes, failing); err != nil && filtered && len(summaries) == 0 {
			return fmt.Errorf("--failing: %w", err)
		}
		switch {
		case output.json():
			err = printJSON(cmd, summaries)
		case len(summaries) == 0:
			cmd.PrintErrln("No Node matches.")
		default:
			err = printTable(cmd, nodeRows(summaries, slots, output.value == "wide"))
		}
		return errors.Join(err, p.unresolved, cmp.Or(slotsErr, reportsErr))
	}
	return cmd
}

func nodeRows(summaries []fleet.Summary, slots map[string][]budget.Slot, wide bool) [][]cell {
	rows := [][]cell{cells("NAME", "HOSTNAME", "READY", "BY", "OS", "TAINTS", "FAILING", "GATES", "SLOTS", "AGENT")}
	if wide {
		rows[0] = append(rows[0], cells("VERSION", "CONFIG", "INVENTORY", "REPORTED", "ATTRIBUTES")...)
	}
	for _, s := range summaries {
		ready := cell{s.Ready, red}
		if s.Ready == string(corev1.ConditionTrue) {
			ready.color = green
		}
		held := column(slots[s.Name], budget.Slot.String)
		if slots == nil {
			held.text = "?"
		}
		row := []cell{
			{text: s.Name}, {text: s.Hostname}, ready, {text: orDash(s.Reporter)}, {text: orDash(s.OS)},
			listCell(s.Taints, plain), failingCell(s), listCell(s.ClosedGates, yellow), held, agentCell(s),
		}
		if wide {
			row = append(row,
				column(s.Agents, func(a fleet.Agent) string { return a.Version }),
				column(s.Agents, func(a fleet.Agent) string { return a.ConfigHash }),
				column(s.Agents, func(a fleet.Agent) string { return orDash(a.InventoryHash) }),
				column(s.Agents, func(a fleet.Agent) string { return age(a.Reported) }),
				column(slices.Sorted(maps.Keys(s.Attributes)), func(name string) string { return name + "=" + s.Attributes[name] }))
		}
		rows = append(rows, row)
	}
	return rows
}

// column lists one text for each item in a cell.
func column[T any](items []T, text func(T) string) cell {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return listCell(texts, plain)
}

func failingCell(s fleet.Summary) cell {
	failing := slices.Clone(s.Failing)
	for i, name := range failing {
		if _, silenced := s.Silences[name]; silenced {
			failing[i] += "(silenced)"
		} else if slices.Contains(s.Waiting, name) {
			failing[i] += "(waiting)"
		}
	}
	return listCell(failing, red)
}

func agentCell(s fleet.Summary) cell {
	var states []string
	if s.Pause != nil {
		states = append(states, "paused")
	}
	for _, a := range s.Agents {
		if state := a.State(); state != "ok" {
			states = append(states, state)
		}
	}
	if len(states) == 0 && len(s.Agents) > 0 {
		return cell{text: "ok"}
	}
	return listCell(states, yellow)
}
