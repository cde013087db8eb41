package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/kube"
)

// clusterFlags find a cluster as kubectl does.
type clusterFlags struct{ kubeconfig, context, namespace string }

func (f *clusterFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, else ~/.kube/config)")
	cmd.Flags().StringVar(&f.context, "context", "", "the `name` of the kubeconfig's context")
}

func (f *clusterFlags) config() (*rest.Config, error) {
	config, err := kube.AdminConfig(f.kubeconfig, f.context)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "muster/" + buildVersion()
	return config, kube.LogIn(config)
}

func (f *clusterFlags) client() (*kube.Client, error) {
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

// fleetFlags pick Nodes in a cluster.
type fleetFlags struct {
	clusterFlags
	selector string
	// snapshot is a file to read in place of the cluster.
	snapshot string
	// onlyNodes is set for a command that needs no report, and so no install.
	onlyNodes bool
	// A command that writes must be told "all" in so many words.
	writes, all bool
}

func (f *fleetFlags) bind(cmd *cobra.Command) {
	f.clusterFlags.bind(cmd)
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "pick Nodes by label `selector`")
	if f.writes {
		cmd.Flags().BoolVar(&f.all, "all", false, "pick every Node")
	}
	cmd.ValidArgsFunction = f.completeNodes
}

func (f *fleetFlags) selection(names []string) (fleet.Selection, error) {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return fleet.Selection{}, fmt.Errorf("--selector: %w", err)
	}
	ways := 0
	for _, given := range []bool{len(names) > 0, !selector.Empty(), f.all} {
		if given {
			ways++
		}
	}
	switch {
	case ways > 1:
		err = errors.New("pick Nodes in one way: by name, with -l or with --all")
	case ways == 0 && f.writes:
		err = errors.New("name a Node, or give -l or --all")
	}
	return fleet.Selection{Names: names, Selector: f.selector}, err
}

// bindBy adds --by, which takes a label's key.
func bindBy(cmd *cobra.Command, key *string, usage string) {
	cmd.Flags().Func("by", usage, setIfValid(key, content.IsLabelKey, "a label's key"))
}

// setIfValid returns the setter of a flag whose value must have no flaws.
func setIfValid(value *string, flaws func(string) []string, what string) func(string) error {
	return func(text string) error {
		if len(flaws(text)) > 0 {
			return errors.New("it is not " + what)
		}
		*value = text
		return nil
	}
}

// picked is the Nodes that a command works on.
type picked struct {
	client *kube.Client
	nodes  []*corev1.Node
	// unresolved is about names that gave no Node. It does not stop the others.
	unresolved error
}

func (f *fleetFlags) pick(cmd *cobra.Command, names []string) (p picked, err error) {
	selection, err := f.selection(names)
	if err != nil {
		return p, err
	}
	if p.client, err = f.client(); err != nil {
		return p, err
	}
	if p.nodes, p.unresolved = fleet.Select(cmd.Context(), p.client, selection); len(p.nodes) > 0 {
		return p, nil
	}
	if p.unresolved == nil && f.writes {
		return p, errors.New("no Node matches")
	}
	return p, p.unresolved
}
