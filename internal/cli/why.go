package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/parse/textfile"
)

func newWhy() *cobra.Command {
	var f fleetFlags
	cmd := &cobra.Command{
		Use:   "why NODE [KEY]",
		Short: "Explain a Node's taints, failing checks and unwritten keys",
		Long: `Explain each taint, failing check and unwritten key: who set it, since when, what
the probe printed, its slot, and what would end it. KEY picks one taint, label,
condition or check.`,
		Example: `  muster why gpu-07
  muster why gpu-07 example.com/gpu -o json`,
		Args: cobra.RangeArgs(1, 2),
	}
	f.clusterFlags.bind(cmd)
	cmd.ValidArgsFunction = f.completeNodes
	f.bindNamespace(cmd)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key := strings.Join(args[1:], "")
		explanation, _, err := fromSnapshot(cmd, &f, args[:1], func(s fleet.Snapshot) (fleet.Explanation, error) { return s.Explain(key) })
		if err != nil {
			return err
		}
		warn(cmd, explanation.Warnings...)
		if key != "" && len(explanation.Findings) == 0 {
			return fmt.Errorf("%s has no key or check %q; %s", explanation.Node, key, suggest.Hint(key, explanation.Names))
		}
		return show(cmd, explanation, printExplanation)
	}
	return cmd
}

func printExplanation(cmd *cobra.Command, e fleet.Explanation) error {
	out := cmd.OutOrStdout()
	field := func(name, text string) {
		for line := range strings.Lines(text) {
			fmt.Fprintf(out, "  %-8s%s\n", name, textfile.Printable(strings.TrimSpace(line)))
			name = ""
		}
	}
	fmt.Fprintln(out, "Node", e.Node)
	for _, a := range e.Agents {
		field("Agent", strings.TrimSpace(fmt.Sprintf("%s %s, config %s, reported %s ago", a.Instance, a.Version, a.ConfigHash, age(a.Reported))))
		field("Error", a.Error)
		field("Config", a.ConfigError)
		field("Rollout", strings.Join(a.Rollout.Lines(), "\n"))
	}
	if e.Pause != nil {
		field("Paused", e.Pause.String()+"\nno key changes until then, or `muster resume "+e.Node+"`")
	}
	field("Return", e.Return)
	for _, f := range e.Findings {
		heading := f.Kind + " " + f.Name
		if f.Value != "" {
			heading += " = " + f.Value
		}
		fmt.Fprintf(out, "\n%s\n", textfile.Printable(fmt.Sprintf("%.300s: %s", heading, f.State)))
		field("Set by", f.SetBy)
		if !f.Since.IsZero() {
			field("Since", fmt.Sprintf("%s, %s ago", f.Since.Format(time.RFC3339), age(f.Since)))
		}
		field("Why", f.Why)
		field("Output", f.Output)
		field("Slot", f.Slot)
		field("Ends", f.Ends)
	}
	if len(e.Findings) == 0 {
		fmt.Fprintln(out, "\nIt has no taint, no failing check and no unwritten key.")
	}
	return nil
}

// age takes a time in the future, by another machine's clock, for now.
func age(t time.Time) string { return duration.HumanDuration(max(time.Since(t), 0)) }
