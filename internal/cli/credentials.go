package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/cluster/credential"
)

// agentCredentials are the flags that say who the agent is to the API server.
type agentCredentials struct{ kubeconfig, join string }

func (f *agentCredentials) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, else the pod's credentials; never ~/.kube/config)")
	flags.StringVar(&f.join, "join", "", "a join credential's `file`, to trade for this host's own if there is no --kubeconfig file yet")
}

// joinCluster makes sure that the kubeconfig file has node's own credential.
func (f *agentCredentials) joinCluster(ctx context.Context, node string, dryRun bool) error {
	switch {
	case f.kubeconfig == "":
		return errors.New("--join needs --kubeconfig, the file to keep this host's own credential in")
	case filepath.Clean(f.join) == filepath.Clean(f.kubeconfig):
		return errors.New("--join and --kubeconfig name one file; this host's own credential needs another")
	case !dryRun:
		return credential.Join(ctx, f.join, f.kubeconfig, node)
	}
	if _, err := os.Stat(f.kubeconfig); err != nil {
		return fmt.Errorf("this host has not joined, and a dry run does not join: %w", err)
	}
	return nil
}
