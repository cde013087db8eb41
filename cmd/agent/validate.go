package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/facts"
)

func newValidate() *cobra.Command {
	var f nodeFlags
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a config, with no cluster",
		Long: `List every error in a config, the files that it names and the flags, each with
its file and line. It needs no cluster and runs no probe.`,
		Example: `  muster validate muster.yaml
  muster validate --config muster.yaml --node-labels rack=r12`,
		Args: cobra.MaximumNArgs(1),
	}
	f.bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 1 && f.Config != "":
			return errors.New("name the config once: as FILE or with --config")
		case len(args) == 1:
			f.Config = args[0]
		case cmd.Flags().NFlag() == 0:
			return errors.New("name the config to validate")
		}
		opts, err := f.open(cmd.Context(), cmd)
		if err != nil {
			return err
		}
		// The machine that validates is seldom the one that will run it.
		snapshot := opts.Sources.Snapshot().Trusted()
		maps.DeleteFunc(snapshot.Facts, func(name string, source facts.Source) bool {
			family, _, _ := strings.Cut(name, "/")
			return family != facts.Attribute && family != facts.Inventory && family != facts.Feature || errors.Is(source.Err, facts.ErrNoRow)
		})
		columnErr := opts.Sources.Snapshot().MissingColumns()
		// An inventory that is kept with the config should be here too.
		inventory := snapshot.Facts[facts.Inventory]
		if path, err := filepath.Rel(filepath.Dir(f.Config), snapshot.Config.Inventory.File); err == nil && filepath.IsLocal(path) && inventory.Err != nil {
			inventory.Invalid = true
			snapshot.Facts[facts.Inventory] = inventory
		}
		warnOfSources(cmd, snapshot)
		if err := errors.Join(snapshot.Invalid(), columnErr); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "valid")
		return nil
	}
	return cmd
}
