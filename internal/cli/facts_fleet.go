package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
)

// countFacts is `facts` for a fleet.
func (f *fleetFlags) countFacts(cmd *cobra.Command, names []string) error {
	for _, name := range names {
		if err := fleet.CheckReported(name); err != nil {
			return err
		}
	}
	spreads, unread, err := fromSnapshot(cmd, f, nil, func(s fleet.Snapshot) ([]fleet.Spread, error) { return s.Facts(names) })
	if err := cmp.Or(unread, err); err != nil {
		return err
	}
	rows := [][]cell{cells("FACT", "VALUE", "NODES", "SUCH AS")}
	for _, spread := range spreads {
		rows = append(rows, spreadRows(spread, len(names) > 0)...)
	}
	return showTable(cmd, spreads, fitTable(rows, screenWidth(cmd)))
}

// spreadRows has only the commonest values, unless the fact was asked for by name.
func spreadRows(s fleet.Spread, named bool) (rows [][]cell) {
	const most = 5
	values := s.Values
	if !named && len(values) > most {
		values = values[:most-1]
	}
	for _, v := range values {
		rows = append(rows, cells(s.Fact, orNone(v.Value), strconv.Itoa(v.Count), strings.Join(v.Examples, ",")))
	}
	if rest := s.Values[len(values):]; len(rest) > 0 {
		nodes := 0
		for _, v := range rest {
			nodes += v.Count
		}
		rows = append(rows, cells(s.Fact, fmt.Sprintf("(%d more values)", len(rest)), strconv.Itoa(nodes), ""))
	}
	if s.Unknown > 0 && (named || len(values) > 1) {
		rows = append(rows, []cell{{text: s.Fact}, {"(unknown)", yellow}, {text: strconv.Itoa(s.Unknown)}, {}})
	}
	return rows
}
