package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/inventory"
)

// A validation is what `validate` finds in one config.
type validation struct {
	File          string   `json:"file,omitempty"`
	ConfigHash    string   `json:"configHash,omitempty"`
	InventoryHash string   `json:"inventoryHash,omitempty"`
	Errors        []string `json:"errors"`
	Warnings      []string `json:"warnings"`
}

func (v *validation) fail(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		v.Errors = append(v.Errors, strings.Split(err.Error(), "\n")...)
	}
}

func newValidate() *cobra.Command {
	var (
		f      nodeFlags
		strict bool
	)
	cmd := &cobra.Command{
		Use:   "validate [FILE...]",
		Short: "Check a config, with no cluster",
		Long: `List every error and warning in a config, the files that it names and the flags,
each with its file and line. It needs no cluster and runs no probe. It prints the
hashes that agents with these files report; see "muster nodes -o wide".`,
		Example: `  muster validate --strict muster.yaml
  muster validate --config muster.yaml --node-labels rack=r12`,
	}
	f.bind(cmd)
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on a warning too")
	output := bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files := slices.Concat(f.configs, args)
		if len(files) == 0 && cmd.Flags().NFlag() == 0 {
			return errors.New("name the config to validate")
		}
		var results []validation
		for _, file := range files {
			f.configs = []string{file}
			results = append(results, f.validate(cmd, strict))
		}
		if len(files) == 0 {
			results = append(results, f.validate(cmd, strict))
		}
		return printValidations(cmd, results, output.json())
	}
	return cmd
}

func (f *nodeFlags) validate(cmd *cobra.Command, strict bool) validation {
	v := validation{Errors: []string{}, Warnings: []string{}}
	opts, err := f.open(cmd.Context(), cmd)
	v.File = f.Config
	if err != nil {
		v.fail(err)
		return v
	}
	snapshot := opts.Sources.Snapshot()
	v.ConfigHash = snapshot.Config.Hash()
	v.Warnings = append(v.Warnings, snapshot.Config.Warnings...)

	if warning := nameWarning(opts); warning != "" && f.name != "" {
		v.Warnings = append(v.Warnings, warning)
	}

	// The machine that validates is seldom the one that will run it, so that a file
	// is not here is no flaw in the config, even to --strict.
	var elsewhere []string
	for _, source := range append(snapshot.Facts.Features(), snapshot.Facts[facts.Attribute]) {
		v.Warnings = append(v.Warnings, source.Notes...)
		if source.Invalid {
			v.fail(source.Err)
		} else if source.Err != nil {
			elsewhere = append(elsewhere, unreadable(source.Name, source.Err))
		}
	}
	if _, err := v.inventory(snapshot.Config); err != nil {
		elsewhere = append(elsewhere, unreadable(facts.Inventory, err))
	}
	if strict {
		v.Errors, v.Warnings = append(v.Errors, v.Warnings...), []string{}
	}
	v.Warnings = append(v.Warnings, elsewhere...)
	return v
}

// inventory checks every row. It returns an error only for a file that belongs
// to another machine and is not on this one.
func (v *validation) inventory(c *config.Config) (table *inventory.Table, elsewhere error) {
	if c.Inventory.Path == "" {
		return nil, nil
	}
	table, err := inventory.Load(hostfs.OS, c.Inventory)
	if err != nil {
		below, relErr := filepath.Rel(filepath.Dir(v.File), c.Inventory.Path)
		keptWithConfig := relErr == nil && filepath.IsLocal(below)
		if !keptWithConfig && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			return nil, err
		}
		v.fail(err)
		return nil, nil
	}
	anyHost := facts.Set{facts.Inventory: table.Source("")}
	v.InventoryHash = anyHost[facts.Inventory].Version.Hash()
	for _, use := range c.Uses {
		if err := anyHost.MissingColumn(use.Fact); err != nil {
			v.fail(fmt.Errorf("%s: %s: %w", use.Where, use.By, err))
		}
	}
	errs, warnings := table.Problems(c.LabelColumns())
	v.fail(errs...)
	for _, warning := range warnings {
		v.Warnings = append(v.Warnings, warning.Error())
	}
	return table, nil
}

func printValidations(cmd *cobra.Command, results []validation, asJSON bool) error {
	var errs []error
	var rows [][]cell
	for _, v := range results {
		for _, warning := range v.Warnings {
			warn(cmd, warning)
		}
		for _, text := range v.Errors {
			errs = append(errs, errors.New(text))
		}
		if v.File != "" {
			rows = append(rows, cells("config", v.ConfigHash, v.File))
		}
		if v.InventoryHash != "" {
			rows = append(rows, cells("inventory", v.InventoryHash))
		}
	}
	if asJSON {
		return errors.Join(append(errs, printJSON(cmd, results))...)
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	fmt.Fprintln(cmd.OutOrStdout(), "valid")
	return printTable(cmd, rows)
}
