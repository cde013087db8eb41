// Package validate finds what is wrong with a config and the files that it names,
// for any host that it may be given to.
package validate

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/inventory"
)

// A Result is what was found in one config.
type Result struct {
	File          string   `json:"file,omitempty"`
	ConfigHash    string   `json:"configHash,omitempty"`
	InventoryHash string   `json:"inventoryHash,omitempty"`
	Errors        []string `json:"errors"`
	Warnings      []string `json:"warnings"`
}

// Fail adds each line of some errors.
func (v *Result) Fail(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		v.Errors = append(v.Errors, strings.Split(err.Error(), "\n")...)
	}
}

// Err returns the errors as one, or nil.
func (v *Result) Err() error {
	if len(v.Errors) == 0 {
		return nil
	}
	return errors.New(strings.Join(v.Errors, "\n"))
}

// Check adds the flaws of a config that has loaded, and of its sources. With
// strict, a warning is an error.
func (v *Result) Check(c *config.Config, set facts.Set, strict bool) {
	v.ConfigHash = c.Hash()
	v.Warnings = append(v.Warnings, c.Warnings...)

	// The machine that validates is seldom the one that will run it, so that a file
	// is not here is no flaw in the config, even when strict.
	var elsewhere []string
	for _, source := range append(set.Features(), set[facts.Attribute]) {
		v.Warnings = append(v.Warnings, source.Notes...)
		if source.Invalid {
			v.Fail(source.Err)
		} else if source.Err != nil {
			elsewhere = append(elsewhere, Unreadable(source.Name, source.Err))
		}
	}
	if _, err := v.Inventory(c); err != nil {
		elsewhere = append(elsewhere, Unreadable(facts.Inventory, err))
	}
	if strict {
		v.Errors, v.Warnings = append(v.Errors, v.Warnings...), []string{}
	}
	v.Warnings = append(v.Warnings, elsewhere...)
}

// Inventory checks every row. It returns an error only for a file that belongs
// to another machine and is not on this one.
func (v *Result) Inventory(c *config.Config) (table *inventory.Table, elsewhere error) {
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
		v.Fail(err)
		return nil, nil
	}
	anyHost := facts.Set{facts.Inventory: table.Source("")}
	v.InventoryHash = anyHost[facts.Inventory].Version.Hash()
	for _, use := range c.Uses {
		if err := anyHost.MissingColumn(use.Fact); err != nil {
			v.Fail(fmt.Errorf("%s: %s: %w", use.Where, use.By, err))
		}
	}
	errs, warnings := table.Problems()
	v.Fail(errs...)
	for _, warning := range warnings {
		v.Warnings = append(v.Warnings, warning.Error())
	}
	return table, nil
}

// Unreadable is the warning for a source that cannot be read.
func Unreadable(source string, err error) string {
	return fmt.Sprintf("source %s cannot be read, so its keys are held: %v", source, err)
}
