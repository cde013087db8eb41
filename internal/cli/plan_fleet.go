package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/internal/admin/validate"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
)

// previewFlags turn plan from this machine to a fleet.
type previewFlags struct {
	fleetFlags
	maxChanged threshold
}

func (f *previewFlags) bind(cmd *cobra.Command) {
	f.fleetFlags.bind(cmd)
	cmd.ValidArgsFunction = nil
	cmd.Flags().BoolVar(&f.all, "all", false, "preview every Node from its agent's report")
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "preview the Nodes in a `file` from muster snapshot, with no cluster")
	cmd.Flags().Var(&f.maxChanged, "max-changed", "in a preview, exit 2 only if more Nodes than this may be harmed")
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

// excess says why a preview is over the threshold, or returns "".
func (t *threshold) excess(r *preview.Result) string {
	counted, allowed := len(r.AtRisk)+len(r.Unreported), t.value
	if t.percent {
		allowed = t.value * float64(r.Previewed+len(r.Unreported)) / 100
	}
	switch {
	case len(r.Evicting) > 0:
		return "a NoExecute taint that no budget caps may reach " + fleet.SomeNames(r.Evicting)
	case time.Since(r.Taken) > preview.OldAfter:
		return "the snapshot is " + age(r.Taken) + " old, and may be a week at most"
	case float64(counted) > allowed:
		return countNodes(counted) + " may be harmed, or have no fresh report"
	}
	return ""
}

func (f *previewFlags) run(cmd *cobra.Command, node *nodeFlags) error {
	if err := errors.Join(f.checkFlags(cmd), node.chooseConfig(cmd)); err != nil {
		return err
	}
	c, err := configfile.Load(hostfs.OS, config.Flags{Config: node.Config, Instance: node.Instance, AttributePrefix: config.DefaultAttributePrefix})
	if err != nil {
		return err
	}
	// A flaw in the inventory fails the command, but only after showing what it would do.
	v := validate.Result{File: node.Config, Warnings: c.Warnings}
	table, err := v.Inventory(c)
	if err != nil {
		v.Warnings = append(v.Warnings, validate.Unreadable(facts.Inventory, err))
	}
	warn(cmd, v.Warnings...)

	proposal := preview.Proposal{Config: c, Path: node.Config, Inventory: table, Instance: node.Instance}
	result, unread, err := fromSnapshot(cmd, &f.fleetFlags, nil, proposal.Run)
	switch err := cmp.Or(unread, err); {
	case err != nil:
		return err
	case result.Previewed == 0:
		return fmt.Errorf("nothing can be previewed: of %s picked, none has a fresh report; see `muster nodes -o wide` and --instance", countNodes(len(result.Unreported)))
	}
	err = show(cmd, result, printPreview)
	if len(result.Refusing) > 0 {
		v.Fail(fmt.Errorf("the agents on %s would refuse this config", fleet.SomeNames(result.Refusing)))
	}
	if err := errors.Join(err, v.Err()); err != nil {
		return err
	}
	return f.verdict(cmd, result)
}

func (f *previewFlags) verdict(cmd *cobra.Command, r *preview.Result) error {
	if !cmd.Flags().Changed("max-changed") {
		return noIf(len(r.Changed)+len(r.InTurn)+len(r.OnApproval) > 0)
	}
	if excess := f.maxChanged.excess(r); excess != "" {
		printLines(cmd.ErrOrStderr(), "", fmt.Sprintf("Over --max-changed %s: %s.", &f.maxChanged, excess))
		return errNo
	}
	return nil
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

func printGroups(cmd *cobra.Command, groups []preview.Group) error {
	rows := [][]cell{cells("NODES", "SUCH AS", "CHANGE")}
	for _, g := range groups {
		rows = append(rows, cells(strconv.Itoa(len(g.Nodes)), strings.Join(g.Nodes[:min(len(g.Nodes), 3)], ","), describeGroup(g)))
	}
	return printTable(cmd, rows)
}

func printPreview(cmd *cobra.Command, r *preview.Result) error {
	out := cmd.OutOrStdout()
	if len(r.Groups) > 0 {
		if err := printGroups(cmd, r.Groups); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	if len(r.Changed) == 0 && len(r.Uncertain)+len(r.Unreported) > 0 {
		fmt.Fprintln(out, "No change is known of, but there may be some.")
	} else {
		fmt.Fprintf(out, "%d of %s would change.\n", len(r.Changed), countNodes(r.Previewed))
	}
	say := func(label string, names []string) {
		if len(names) > 0 {
			printLines(out, "", fmt.Sprintf("%s: %s (%s).", label, countNodes(len(names)), fleet.SomeNames(names)))
		}
	}
	say("Only on `muster rollout approve`", r.OnApproval)
	say("In turn", r.InTurn)
	say("At once if the checks on trial pass, else in turn", r.OnTrial)
	say("At once", r.AtOnce)
	say("Paused, so changing only on resume", r.Paused)
	say("Cannot tell for some keys", r.Uncertain)
	say("Cannot tell at all, with no fresh report", r.Unreported)
	if len(r.Groups) > 0 {
		printCaps(cmd, r.Caps)
	}
	return nil
}

// printCaps gives budgets that come to the same one line.
func printCaps(cmd *cobra.Command, all []preview.Cap) {
	var amounts []string
	names := map[string][]string{}
	for _, c := range all {
		amount := fmt.Sprintf("%d of %s (%s)", c.Allows, countNodes(c.Of), c.Cap())
		if c.Name == config.RolloutBudget {
			printLines(cmd.OutOrStdout(), "", "Turns at a time: "+amount+".")
			continue
		}
		if names[amount] == nil {
			amounts = append(amounts, amount)
		}
		names[amount] = append(names[amount], c.Name)
	}
	for _, amount := range amounts {
		printLines(cmd.OutOrStdout(), "", fmt.Sprintf("Cap on %s: %s.", strings.Join(names[amount], ", "), amount))
	}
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
	case preview.Loosened:
		return fmt.Sprintf("~ %s  %s  loosened", g.Kind, g.Name)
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
