package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/internal/admin/edits"
	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/install"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
)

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
