package facts

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/pkg/plan"
)

// InventoryPrefix starts the fact for each column of an inventory.
const InventoryPrefix = Inventory + "-"

// ErrNoRow means that the inventory is sound and does not list this host.
var ErrNoRow = errors.New("no row for host")

// An InventoryFile is a CSV or TSV file with a row for each host.
type InventoryFile struct {
	Path, HostColumn string
	// Required are the columns in which an empty cell is a mistake, not an answer.
	Required []string
	// LabelColumns are those whose cells go into labels or taints.
	LabelColumns []string
	// IgnoreMissingRow gives a host without a row no facts, in place of [ErrNoRow].
	IgnoreMissingRow bool
}

// MissingColumn returns an error for an inventory fact that the header has no
// column for. That is a mistake, where an empty cell is an answer.
func (s Set) MissingColumn(fact string) error {
	name, ok := strings.CutPrefix(fact, InventoryPrefix)
	if !ok {
		return nil
	}
	return CheckColumn(name, s[Inventory].Columns)
}

// CheckColumn returns an error if a header has columns, and name is not among them.
func CheckColumn(name string, columns []string) error {
	if len(columns) == 0 || slices.Contains(columns, name) {
		return nil
	}
	return fmt.Errorf("the inventory has no column %q; %s", name, suggest.Hint(name, columns))
}

// ColumnName returns the name that a header cell has in facts.
func ColumnName(cell string) string { return plan.LabelSafe(strings.ToLower(cell)) }
