package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/validate"
)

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
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files := slices.Concat(f.configs, args)
		if len(files) == 0 && cmd.Flags().NFlag() == 0 {
			return errors.New("name the config to validate")
		}
		var results []validate.Result
		for _, file := range files {
			f.configs = []string{file}
			results = append(results, f.validate(cmd, strict))
		}
		if len(files) == 0 {
			results = append(results, f.validate(cmd, strict))
		}
		return printValidations(cmd, results)
	}
	return cmd
}

func (f *nodeFlags) validate(cmd *cobra.Command, strict bool) validate.Result {
	opts, err := f.open(cmd.Context(), cmd)
	v := validate.Result{File: f.Config, Errors: []string{}, Warnings: []string{}}
	if err != nil {
		v.Fail(err)
		return v
	}
	if warning := nameWarning(opts); warning != "" && f.name != "" {
		v.Warnings = append(v.Warnings, warning)
	}
	snapshot := opts.Sources.Snapshot()
	v.Check(snapshot.Config, snapshot.Facts, strict)
	return v
}

func printValidations(cmd *cobra.Command, results []validate.Result) error {
	var errs []error
	var rows [][]cell
	for _, v := range results {
		warn(cmd, v.Warnings...)
		errs = append(errs, v.Err())
		if v.File != "" {
			rows = append(rows, cells("config", v.ConfigHash, v.File))
		}
		if v.InventoryHash != "" {
			rows = append(rows, cells("inventory", v.InventoryHash))
		}
	}
	if wantsJSON(cmd) {
		return errors.Join(append(errs, printJSON(cmd, results))...)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "valid")
	return printTable(cmd, rows)
}
