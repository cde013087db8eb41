package cli

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/sorting"
)

type nodesFlags struct {
	fleetFlags
	overview      fleet.Overview
	failing       string
	problems, sum bool
}

func newNodes() *cobra.Command {
	var f nodesFlags
	cmd := &cobra.Command{
		Use:   "nodes [NODE...]",
		Short: "List Nodes with their taints, failing checks, gates, slots and agents",
		Long: `List Nodes, the worst first, with who reports Ready, their taints, failing checks,
closed gates and budget slots, and how their agents are. An agent is stale when it
has not reported for 11 minutes. -o wide adds its version, hashes and last report.`,
		Example: `  muster nodes --problems
  muster nodes --sum --by topology.kubernetes.io/zone
  muster nodes --failing disk -o wide`,
		RunE: f.run,
	}
	f.bindSnapshot(cmd)
	cmd.ValidArgsFunction = f.completeNodes
	flags := cmd.Flags()
	flags.StringVar(&f.overview.AttributePrefix, "attribute-prefix", config.DefaultAttributePrefix, "the `prefix` of attribute labels")
	flags.StringVar(&f.failing, "failing", "", "list only the Nodes where this `check` is failing")
	flags.BoolVar(&f.problems, "problems", false, "list only what needs a person")
	flags.BoolVar(&f.sum, "sum", false, "count the Nodes in each state")
	bindBy(cmd, &f.overview.By, "with --sum, count by this `label`")
	bindOutput(cmd, "wide")
	return cmd
}

func (f *nodesFlags) run(cmd *cobra.Command, names []string) error {
	if f.overview.By != "" && !f.sum {
		return errors.New("--by needs --sum")
	}
	if cmd.Flags().Changed("failing") {
		f.overview.Failing = &f.failing
	}
	summaries, unread, err := fromSnapshot(cmd, &f.fleetFlags, names, func(s fleet.Snapshot) ([]fleet.Summary, error) { return s.Summarize(f.overview) })
	if err != nil {
		return err
	}
	for _, s := range summaries {
		for _, problem := range append(s.Ignored, s.RecordError) {
			printLines(cmd.ErrOrStderr(), "warning: "+s.Name+": ", problem)
		}
	}
	// With no reports, a short list of problems would read as good news.
	reported := slices.ContainsFunc(summaries, func(s fleet.Summary) bool { return len(s.Agents) > 0 })
	if (f.problems || f.sum) && len(summaries) > 0 && !reported {
		warn(cmd, "no agent has reported on these Nodes, so this is only what the Nodes themselves say")
	}
	return errors.Join(f.print(cmd, summaries), unread)
}

func (f *nodesFlags) print(cmd *cobra.Command, all []fleet.Summary) error {
	const screenful = 20
	troubled := slices.DeleteFunc(slices.Clone(all), func(s fleet.Summary) bool { return len(s.Problems) == 0 })
	sorting.Sort(troubled, fleet.Summary.Compare)
	shown := all
	if f.problems {
		shown = troubled
	}
	var rows [][]cell
	switch {
	case wantsJSON(cmd) && f.sum:
		return printJSON(cmd, fleet.Sum(shown))
	case wantsJSON(cmd):
		return printJSON(cmd, shown)
	case len(all) == 0:
		cmd.PrintErrln("No Node matches.")
		return nil
	case len(shown) == 0:
		cmd.PrintErrf("Nothing needs a person, on %s.\n", countNodes(len(all)))
		return nil
	case f.sum:
		return printTable(cmd, totalRows(fleet.Sum(shown), f.overview.By))
	case outputFormat(cmd) == "wide":
		return printTable(cmd, nodeRows(shown, true))
	case f.problems:
		rows = problemRows(shown)
	default:
		rows = nodeRows(shown, false)
	}
	err := printTable(cmd, fitTable(rows, screenWidth(cmd)))
	if !f.problems && len(rows) > screenful && len(troubled) > 0 { // they have scrolled away
		cmd.PrintErrf("Problems on %d of %s; `muster nodes --problems` lists them.\n", len(troubled), countNodes(len(all)))
	}
	return err
}

func totalRows(totals []fleet.Total, by string) [][]cell {
	rows := [][]cell{cells(strings.ToUpper(path.Base(by)), "NODES", "READY", "FAILING", "HELD", "UNKNOWN", "WAITING", "OUT", "STALE", "PROBLEMS")}
	for _, t := range totals {
		row := cells(orDash(t.Group))
		for _, count := range []int{t.Nodes, t.Ready, t.Failing, t.Held, t.Unknown, t.Waiting, t.Out, t.Stale, t.Problems} {
			row = append(row, cell{text: strconv.Itoa(count)})
		}
		rows = append(rows, row)
	}
	if by == "" {
		return [][]cell{rows[0][1:], rows[1][1:]}
	}
	return rows
}

func problemRows(summaries []fleet.Summary) [][]cell {
	type line struct {
		node string
		fleet.Problem
	}
	var lines []line
	for _, s := range summaries {
		for _, p := range s.Problems {
			lines = append(lines, line{s.Name, p})
		}
	}
	sorting.Sort(lines, func(a, b line) int { return cmp.Or(a.Compare(b.Problem), strings.Compare(a.node, b.node)) })
	var rows [][]cell
	for _, l := range lines {
		rows = append(rows, []cell{{text: l.node}, {strings.TrimSpace(l.Kind + " " + l.Check), red}, {text: l.Detail}})
	}
	return append([][]cell{cells("NODE", "PROBLEM", "DETAIL")}, mergeAlike(rows, 2)...)
}

func nodeRows(summaries []fleet.Summary, wide bool) [][]cell {
	sorting.Sort(summaries, fleet.Summary.Compare)
	rows := [][]cell{cells("NAME", "HOSTNAME", "READY", "BY", "OS", "TAINTS", "FAILING", "GATES", "SLOTS", "AGENT")}
	if wide {
		rows[0] = append(rows[0], cells("VERSION", "CONFIG", "INVENTORY", "REPORTED", "ATTRIBUTES")...)
	}
	for _, s := range summaries {
		ready := cell{s.Ready, red}
		if s.Ready == string(corev1.ConditionTrue) {
			ready.color = green
		}
		held := column(s.FullSlots, budget.Slot.String)
		if s.FullSlots == nil {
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
	var names []string
	for _, name := range s.Failing {
		_, ordered := s.Silences[name]
		switch {
		case s.Silenced(name):
			name += "(silenced)"
		case ordered:
			name += "(silenced-on-resume)"
		case slices.Contains(s.Waiting, name):
			name += "(waiting)"
		}
		names = append(names, name)
	}
	note := func(checks []string, state string) {
		for _, name := range checks {
			if !slices.Contains(s.Failing, name) {
				names = append(names, name+"("+state+")")
			}
		}
	}
	note(s.Held, "held")
	note(s.Unknown, "unknown")
	if len(s.Failing) == 0 {
		return listCell(names, yellow)
	}
	return listCell(names, red)
}

func agentCell(s fleet.Summary) cell {
	var states []string
	if s.Out != nil {
		states = append(states, "out")
	}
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
