package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

func newStatus() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Ask the running agent how things stand",
		Long:  `Show the running agent's mode, config, sources and checks, and the state of each key.`,
		Example: `  muster status
  kubectl -n muster exec ds/muster -- muster status -o json`,
		Args: cobra.NoArgs,
	}
	bindAddress(cmd, &address)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := agent.Ask(cmd.Context(), address)
		if err != nil {
			return err
		}
		if wantsJSON(cmd) {
			return printJSON(cmd, status)
		}
		for i, rows := range [][][]cell{overviewRows(status), sourceRows(status), checkRows(status), keyRows(status)} {
			if len(rows) == 1 {
				continue // a heading alone
			}
			if i > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			if err := printTable(cmd, rows); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func overviewRows(s agent.Status) (rows [][]cell) {
	add := func(name, text string, c color) {
		for line := range strings.Lines(text) {
			rows, name = append(rows, []cell{{text: name}, {strings.TrimSpace(line), c}}), ""
		}
	}
	add("Node", s.Node, plain)
	add("Instance", s.Instance, plain)
	add("Version", s.Version, plain)
	add("Mode", string(s.Mode), plain)
	add("Config", s.ConfigHash, plain)
	add("Inventory", s.InventoryHash, plain)
	if s.DryRun {
		add("Dry run", "nothing is written", yellow)
	}
	if s.Pause != nil {
		add("Paused", s.Pause.String(), yellow)
	}
	for _, line := range s.Rollout.Lines() {
		add("Rollout", line, yellow)
	}
	if !s.LastSuccess.IsZero() {
		add("Reconciled", s.LastSuccess.Format(time.RFC3339), plain)
	}
	if !s.CredentialExpires.IsZero() {
		add("Token expires", s.CredentialExpires.Format(time.RFC3339), plain)
	}
	add("Error", s.Error, red)
	add("Config error", s.ConfigError, red)
	add("Record error", s.RecordError, red)
	add("Warnings", strings.Join(s.Warnings, "\n"), yellow)
	return rows
}

func sourceRows(s agent.Status) [][]cell {
	rows := [][]cell{cells("SOURCE", "FACTS", "PROBLEM")}
	for _, source := range s.Sources {
		problems := strings.Join(append(source.Notes, source.Error), "; ")
		rows = append(rows, append(cells(source.Name, strconv.Itoa(source.Facts)), cell{strings.TrimSuffix(problems, "; "), yellow}))
	}
	return rows
}

func checkRows(s agent.Status) [][]cell {
	colors := map[check.State]color{check.Passing: green, check.Failing: red, check.Unknown: yellow}
	rows := [][]cell{cells("CHECK", "STATE", "GATE", "SLOT", "OUTPUT")}
	for _, c := range s.Checks {
		if c.Waiting {
			c.Slot = "waiting"
		}
		rows = append(rows, append([]cell{{text: c.Name}, {c.Describe(), colors[c.State]}}, cells(orDash(string(c.Gate)), orDash(c.Slot), c.Message)...))
	}
	return rows
}

func keyRows(s agent.Status) [][]cell {
	colors := map[plan.Op]color{plan.Held: yellow, plan.Conflict: red, plan.Refused: red, plan.Contested: red}
	rows := [][]cell{cells("KIND", "KEY", "STATE", "VALUE", "REASON")}
	for _, c := range s.Keys {
		rows = append(rows, []cell{{text: string(c.Kind)}, {text: c.Name}, {string(c.Op), colors[c.Op]}, {text: orDash(c.From)}, {text: c.Why}})
	}
	return rows
}
