package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

// previewFlags turn plan from this machine to a fleet.
type previewFlags struct {
	fleetFlags
	snapshot   string
	maxChanged threshold
}

func (f *previewFlags) bind(cmd *cobra.Command) {
	f.fleetFlags.bind(cmd)
	cmd.ValidArgsFunction = nil
	cmd.Flags().BoolVar(&f.all, "all", false, "preview every Node from its agent's report")
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "preview the Nodes in a `file` from muster snapshot, with no cluster")
	cmd.Flags().Var(&f.maxChanged, "max-changed", "in a preview, exit 2 only if more Nodes than this would change")
	f.bindNamespace(cmd)
}

func (f *previewFlags) asked(cmd *cobra.Command) bool {
	return f.all || slices.ContainsFunc([]string{"selector", "snapshot", "max-changed"}, cmd.Flags().Changed)
}

// A threshold is a number of Nodes, or a percentage of them.
type threshold struct {
	value   float64
	percent bool
}

func (t *threshold) Type() string { return "N|N%" }

func (t *threshold) String() string {
	if t.percent {
		return fmt.Sprintf("%g%%", t.value)
	}
	return fmt.Sprintf("%g", t.value)
}

func (t *threshold) Set(text string) (err error) {
	text, t.percent = strings.CutSuffix(strings.TrimSpace(text), "%")
	t.value, err = strconv.ParseFloat(strings.TrimSpace(text), 64)
	if valid := t.value >= 0 && (t.percent && t.value <= 100 || !t.percent && math.Mod(t.value, 1) == 0); err != nil || !valid {
		return errors.New("it is a whole number of Nodes, or a percentage up to 100%")
	}
	return nil
}

func (t *threshold) exceeded(r *preview.Result) bool {
	if t.percent {
		return float64(len(r.Changed))*100 > t.value*float64(r.Previewed)
	}
	return float64(len(r.Changed)) > t.value
}

func (f *previewFlags) run(cmd *cobra.Command, node *nodeFlags, asJSON bool) error {
	if err := errors.Join(f.checkFlags(cmd), node.chooseConfig(cmd)); err != nil {
		return err
	}
	c, err := configfile.Load(hostfs.OS, config.Flags{Config: node.Config, Instance: node.Instance, AttributePrefix: config.DefaultAttributePrefix})
	if err != nil {
		return err
	}
	// A flaw in the inventory fails the command, but only after showing what it would do.
	v := validation{File: node.Config, Warnings: c.Warnings}
	table, err := v.inventory(c)
	if err != nil {
		v.Warnings = append(v.Warnings, unreadable(facts.Inventory, err))
	}
	warn(cmd, strings.Join(v.Warnings, "\n"))

	result, err := f.preview(cmd, preview.Proposal{Config: c, Path: node.Config, Inventory: table, Instance: node.Instance})
	switch {
	case err != nil:
		return err
	case result.Previewed == 0:
		return fmt.Errorf("nothing can be previewed: of %s picked, none has a fresh report; see `muster nodes -o wide` and --instance", countNodes(len(result.Unreported)))
	case asJSON:
		err = printJSON(cmd, result)
	default:
		err = printPreview(cmd, result, c.Rollout)
	}
	if len(result.Refusing) > 0 {
		v.fail(fmt.Errorf("the agents on %s would refuse this config", someNames(result.Refusing)))
	}
	if len(v.Errors) > 0 {
		return errors.Join(err, errors.New(strings.Join(v.Errors, "\n")))
	}
	if err == nil && f.maxChanged.exceeded(result) {
		return errNo
	}
	return err
}

func (f *previewFlags) checkFlags(cmd *cobra.Command) (err error) {
	applicable := []string{"config", "instance", "all", "selector", "snapshot", "max-changed", "namespace", "kubeconfig", "context", "output"}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains(applicable, flag.Name) {
			err = errors.Join(err, fmt.Errorf("--%s is for this machine's plan; a preview of a fleet uses each agent's own flags", flag.Name))
		}
	})
	if !cmd.Flags().Changed("config") {
		err = errors.Join(err, errors.New("give the --config to preview"))
	}
	if !f.all && f.selector == "" && f.snapshot == "" {
		err = errors.Join(err, errors.New("pick the Nodes to preview with --all, -l or --snapshot"))
	}
	return err
}

func (f *previewFlags) preview(cmd *cobra.Command, proposal preview.Proposal) (result *preview.Result, err error) {
	err = f.withSnapshot(cmd, f.snapshot, func(snapshot fleet.Snapshot) error {
		result, err = proposal.Run(snapshot)
		return err
	})
	return result, err
}

func printPreview(cmd *cobra.Command, r *preview.Result, rollout *config.Rollout) error {
	rows := [][]cell{cells("NODES", "SUCH AS", "CHANGE")}
	for _, g := range r.Groups {
		rows = append(rows, cells(strconv.Itoa(len(g.Nodes)), strings.Join(g.Nodes[:min(len(g.Nodes), 3)], ","), describeGroup(g)))
	}
	if len(r.Groups) > 0 {
		if err := printTable(cmd, append(rows, nil)); err != nil {
			return err
		}
	}
	say := func(names []string, format string) {
		if len(names) > 0 {
			printLines(cmd.OutOrStdout(), "", fmt.Sprintf(format, countNodes(len(names)), someNames(names)))
		}
	}
	switch summary := fmt.Sprintf("%d of %s would change", len(r.Changed), countNodes(r.Previewed)); {
	case len(r.Changed) == 0 && len(r.Uncertain)+len(r.Unreported) > 0:
		fmt.Fprintln(cmd.OutOrStdout(), "No change is known of, but there may be some.")
	case len(r.Changed) == 0:
		fmt.Fprintln(cmd.OutOrStdout(), summary+".")
	case rollout == nil:
		fmt.Fprintln(cmd.OutOrStdout(), summary+", all at once: the config has no rollout.")
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "%s. The rollout lets harm reach %s at a time.\n", summary, rollout.Cap())
	}
	say(r.Paused, "Paused, so changing only on resume: %s (%s).")
	say(r.Uncertain, "Cannot tell for some keys: %s (%s).")
	say(r.Unreported, "Cannot tell at all, with no fresh report: %s (%s).")
	return nil
}

func describeGroup(g preview.Group) string {
	if g.Varies || g.Op == plan.Held && len(g.Nodes) > 1 {
		g.Why = "as on " + g.Nodes[0] + ": " + g.Why
	}
	switch g.Op {
	case plan.Held:
		return fmt.Sprintf("? %s  %s  cannot tell  %s", g.Kind, g.Name, g.Why)
	case preview.Orphaned:
		return fmt.Sprintf("! %s  %s  orphaned  %s", g.Kind, g.Name, g.Why)
	case plan.Claim:
		g.Why = "taken over; " + g.Why
	}
	return g.String()
}

func countNodes(n int) string {
	if n == 1 {
		return "1 Node"
	}
	return fmt.Sprintf("%d Nodes", n)
}
