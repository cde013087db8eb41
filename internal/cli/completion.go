package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"}) // just added
	cmd.Example = `  source <(muster completion bash)
  muster completion zsh > "${fpath[1]}/_muster"`
	// Cobra checks the arguments only of a command that runs. Otherwise an
	// unknown shell prints the help, for a script to source, and exits 0.
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var shells []string
		for _, shell := range cmd.Commands() {
			shells = append(shells, shell.Name())
		}
		return fmt.Errorf("unknown shell %q; it is one of %s", args[0], strings.Join(shells, ", "))
	}
}

func (f *fleetFlags) completeNodes(cmd *cobra.Command, given []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	client, err := f.client()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	nodes, err := fleet.Select(ctx, client, fleet.Selection{})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, node := range nodes {
		if strings.HasPrefix(node.Name, prefix) && !slices.Contains(given, node.Name) {
			names = append(names, node.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
