package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fit"
)

// answerRows has the Nodes that fit, those that may, and then a row for each blocker.
func answerRows(a fit.Answer) [][]cell {
	var fitting, doubtful, blocked [][]cell
	for _, v := range a.Nodes {
		if len(v.Doubts) > 0 {
			doubtful = append(doubtful, []cell{{text: v.Node}, {"maybe", yellow}, {text: strings.Join(v.Doubts, "; ")}})
		} else if v.Fits {
			fitting = append(fitting, []cell{{text: v.Node}, {"yes", green}})
		}
		row := []cell{{text: v.Node}, {"no", red}}
		for _, b := range v.Blockers {
			blocked = append(blocked, append(row, cell{text: b.Detail}))
			row = cells("", "")
		}
	}
	return slices.Concat(fitting, doubtful, blocked)
}

func printAnswers(cmd *cobra.Command, answers []fit.Answer) error {
	titles := answerTitles(answers)
	for i, a := range answers {
		for _, warning := range a.Warnings {
			warn(cmd, titles[i]+": "+warning)
		}
	}
	switch only := answers[0]; {
	case len(answers) == 1 && only.Error != "":
		return nil
	case !wantsJSON(cmd):
		return printAnswerTable(cmd, answers, titles)
	case len(answers) == 1:
		return printJSON(cmd, struct {
			Nodes        []fit.Verdict `json:"nodes"`
			NotEvaluated []string      `json:"notEvaluated"`
			Warnings     []string      `json:"warnings,omitempty"`
		}{only.Nodes, fit.NotEvaluated, only.Warnings})
	}
	return printJSON(cmd, struct {
		Workloads    []fit.Answer `json:"workloads"`
		NotEvaluated []string     `json:"notEvaluated"`
	}{answers, fit.NotEvaluated})
}

// answerTitles adds the namespace where a kind and a name are not enough.
func answerTitles(answers []fit.Answer) []string {
	count := map[string]int{}
	for _, a := range answers {
		count[a.Workload]++
	}
	titles := make([]string, len(answers))
	for i, a := range answers {
		titles[i] = a.Workload
		if count[a.Workload] > 1 && a.Namespace != "" {
			titles[i] = a.Namespace + "/" + a.Workload
		}
	}
	return titles
}

func printAnswerTable(cmd *cobra.Command, answers []fit.Answer, titles []string) error {
	rows := [][]cell{cells("WORKLOAD", "NODE", "FITS", "BLOCKERS")}
	var summary []string
	for i, a := range answers {
		if a.Error != "" {
			continue
		}
		for _, row := range answerRows(a) {
			title := titles[i]
			if row[0].text == "" {
				title = "" // a further blocker on the same Node
			}
			rows = append(rows, slices.Concat(cells(title), row))
		}
		surely, perhaps := a.Accepting()
		line := fmt.Sprintf("%d of %d Nodes accept %s", surely, len(a.Nodes), titles[i])
		if perhaps > 0 {
			line += fmt.Sprintf(", and %d may", perhaps)
		}
		summary = append(summary, line+".")
	}
	summary = append(summary, "Not evaluated: "+strings.Join(fit.NotEvaluated, ", ")+".")

	separator := "\n"
	if len(answers) == 1 { // which needs no column for its name
		separator = " "
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	err := printTable(cmd, rows)
	printLines(cmd.ErrOrStderr(), "", strings.Join(summary, separator))
	return err
}
