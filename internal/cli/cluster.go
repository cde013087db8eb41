package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/admin/edits"
	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/credential"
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

func setNamespace(name *string) func(string) error {
	return setIfValid(name, content.IsDNS1123Label, "a namespace's name")
}

// bindNamespace adds -n, for a command that reads an install's reports or slots.
func (f *clusterFlags) bindNamespace(cmd *cobra.Command) {
	cmd.Flags().FuncP("namespace", "n", "the install's `namespace` (default: find it)", setNamespace(&f.namespace))
}

// connect returns a client, and the install's namespace.
func (f *clusterFlags) connect(cmd *cobra.Command) (in edits.Install, err error) {
	if in.Client, err = f.client(); err == nil {
		in.Namespace, err = f.findNamespace(cmd, in.Client)
	}
	return in, err
}

// findNamespace returns the install's namespace: that of -n, or else the one that is found.
func (f *clusterFlags) findNamespace(cmd *cobra.Command, client *kube.Client) (string, error) {
	found, err := f.search(client).Find(cmd.Context())
	warnIfAssumed(cmd, found)
	return found.Namespace, err
}

func warnIfAssumed(cmd *cobra.Command, found install.Install) {
	if found.Assumed {
		warn(cmd, "these credentials cannot find the install; if it is not in the namespace "+found.Namespace+", give -n")
	}
}

func (f *clusterFlags) search(client *kube.Client) install.Search {
	enrolledIn := credential.InstallOf(cmp.Or(f.kubeconfig, os.Getenv("KUBECONFIG")))
	return install.Search{Client: client, Namespace: cmp.Or(f.namespace, enrolledIn), Own: kube.OwnNamespace(f.kubeconfig, f.context)}
}

// readReports returns the install's reports of the picked Nodes.
func (f *clusterFlags) readReports(cmd *cobra.Command, p picked) (fleet.Reports, error) {
	namespace, err := f.findNamespace(cmd, p.client)
	if err != nil {
		return nil, err
	}
	return fleet.ReadReports(cmd.Context(), p.client, namespace, p.nodes)
}
