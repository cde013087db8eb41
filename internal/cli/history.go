package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster/muster/internal/admin/fleet"
)

func newHistory() *cobra.Command {
	var (
		f     = fleetFlags{onlyNodes: true}
		since time.Duration
		by    string
	)
	cmd := &cobra.Command{
		Use:   "history [NODE...]",
		Short: "List past and open faults, or count them by Node, check or label",
		Long: `List faults, newest first. A Node keeps its last 20 ended ones, for 90 days. With
--by, count them and the hours that they lasted, with the most faults first.`,
		Example: `  muster history gpu-07
  muster history --since 30d --by node`,
	}
	f.bindSnapshot(cmd)
	cmd.ValidArgsFunction = f.completeNodes
	cmd.Flags().Func("since", "only the last `duration`, such as 12h or 7d", func(text string) (err error) {
		since, err = parseSpan(text)
		return err
	})
	bindBy(cmd, &by, "count by node, by check or by a `label`")
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		history, unresolved, err := fromSnapshot(cmd, &f, names, func(s fleet.Snapshot) (*fleet.History, error) { return s.History(since, by) })
		if err != nil {
			return err
		}
		if by != "" && by != "node" && by != "check" && !history.Labelled {
			return fmt.Errorf("--by: no Node has the label %s; give node, check or a label's key", by)
		}
		return errors.Join(printHistory(cmd, history), unresolved)
	}
	return cmd
}

func printHistory(cmd *cobra.Command, history *fleet.History) error {
	const minute = "2006-01-02T15:04Z"
	faults := history.Faults()
	switch {
	case wantsJSON(cmd) && history.By == "":
		return printJSON(cmd, faults)
	case wantsJSON(cmd):
		return printJSON(cmd, history.Tolls())
	case len(faults) == 0:
		cmd.PrintErrln("No faults.")
		return nil
	case history.By != "":
		_, name, _ := strings.Cut(history.By, "/")
		rows := [][]cell{cells(strings.ToUpper(cmp.Or(name, history.By)), "FAULTS", "OPEN", "NODES", "HOURS", "LATEST")}
		for _, t := range history.Tolls() {
			rows = append(rows, cells(orDash(t.Group), strconv.Itoa(t.Faults), strconv.Itoa(t.Open), strconv.Itoa(t.Nodes),
				fmt.Sprintf("%.1f", t.Hours), t.Latest.UTC().Format(minute)))
		}
		return printTable(cmd, rows)
	}
	rows := [][]cell{cells("NODE", "CHECK", "BEGAN", "LASTED", "ENDED", "OUTPUT")}
	for _, f := range faults {
		output, _, _ := strings.Cut(f.Output, "\n")
		row := cells(f.Node, f.Check, f.Began.UTC().Format(minute), duration.HumanDuration(time.Duration(f.Seconds)*time.Second))
		rows = append(rows, append(row, endingOf(f), cell{text: orDash(output)}))
	}
	return printTable(cmd, rows)
}

func endingOf(f fleet.Fault) cell {
	c := cell{text: string(f.How)}
	if f.Ended.IsZero() {
		c = cell{"open", red}
	}
	if f.By != "" {
		c.text += " by " + f.By
	}
	if f.Silenced {
		c.text += ", silenced"
	}
	if f.Held {
		c = cell{c.text + ", held", red}
	}
	return c
}

// parseSpan reads a duration that may be given in days.
func parseSpan(text string) (time.Duration, error) {
	span, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		span = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || span <= 0 {
		return 0, errors.New("it is not a time such as 12h or 7d")
	}
	return span, nil
}
