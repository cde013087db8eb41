package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

func newPlan() *cobra.Command {
	var (
		node    nodeFlags
		cluster previewFlags
		offline bool
	)
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what run would change, and why",
		Long: `Show what run would change, and why. It runs each probe once, writes nothing,
and takes every budget to have room. It exits 2 if there are changes.

With --all, -l or --snapshot it previews --config on a fleet, from the agents'
reports and with each agent's own flags. It then runs no probe.

Signs: + add, ~ change, - remove, = already so, ? held, ! not written.`,
		Example: `  muster plan --config muster.yaml
  muster plan --config muster.yaml --all
  muster plan --config muster.yaml --snapshot fleet.json --max-changed 5%
  muster plan --offline --config muster.yaml --hostname-override gpu-07 -o json`,
		Args: cobra.NoArgs,
	}
	node.bind(cmd)
	cluster.bind(cmd)
	cmd.Flags().BoolVar(&offline, "offline", false, "plan for a new Node, with no cluster")
	bindOutput(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cluster.asked(cmd) {
			return cluster.run(cmd, &node)
		}
		opts, err := node.open(cmd.Context(), cmd)
		if err != nil {
			return err
		}
		if !offline {
			if opts.Cluster, err = cluster.config(); err != nil {
				return fmt.Errorf("%w; or plan with --offline", err)
			}
		}
		a, err := agent.New(opts)
		if err != nil {
			return err
		}
		p, existing, err := a.Plan(cmd.Context())
		if err != nil {
			return err
		}
		snapshot := opts.Sources.Snapshot()
		warnOfSources(cmd, snapshot)
		warn(cmd, nameWarning(opts))
		if !offline && isAnotherMachine(opts.Name, existing, snapshot.Facts) {
			warn(cmd, fmt.Sprintf("these are this machine's facts and probes, and %[1]s is another; to preview it on its own, run `muster plan -l %[2]s=%[1]s`", opts.Name, corev1.LabelHostname))
		}
		var atCreation []plan.Change
		if existing == nil {
			atCreation = agent.CreateTaints(snapshot.Config)
		}
		if present := plan.Instances(p.Apply(nil)); len(present) > 0 && !slices.Contains(present, node.Instance) {
			warn(cmd, fmt.Sprintf("this Node's keys are another instance's; to plan as that agent, give --instance=%q", present[0]))
		}
		if err := printPlan(cmd, p, atCreation, existing == nil); err != nil {
			return err
		}
		return cmp.Or(snapshot.Invalid(), noIf(len(p.Changes) > 0))
	}
	return cmd
}

// isAnotherMachine goes by the machine ID, and by the name where there is none to compare.
func isAnotherMachine(name string, node *corev1.Node, local facts.Set) bool {
	if id := local.Value("host-machine_id"); id != "" && node != nil && node.Status.NodeInfo.MachineID != "" {
		return id != node.Status.NodeInfo.MachineID
	}
	own, _ := register.NodeName("")
	return name != own
}

func printPlan(cmd *cobra.Command, p *plan.Plan, atCreation []plan.Change, creates bool) error {
	if p.Problem != nil {
		warn(cmd, p.Problem.Error())
	}
	node := p.Apply(p.Changes)
	if wantsJSON(cmd) {
		node.TypeMeta, node.ManagedFields = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, nil
		return printJSON(cmd, struct {
			Node    *corev1.Node  `json:"node"`
			Creates bool          `json:"creates"`
			Changes []plan.Change `json:"changes"`
			Skipped []plan.Change `json:"skipped"`
		}{node, creates, append([]plan.Change{}, p.Changes...), append([]plan.Change{}, p.Skipped...)})
	}
	for _, c := range slices.Concat(p.Changes, atCreation, p.Skipped) {
		fmt.Fprintln(cmd.OutOrStdout(), c)
	}
	switch {
	case creates:
		cmd.PrintErrf("Node %s would be created.\n", node.Name)
	case len(p.Changes) == 0:
		cmd.PrintErrf("Node %s needs no change.\n", node.Name)
	default:
		cmd.PrintErrf("Node %s would be changed.\n", node.Name)
	}
	return nil
}
